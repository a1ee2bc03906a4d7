import numpy as np
import pandas as pd
import pytest

import zoo
from tests.support import embeddings, small_model

ITEMS = np.arange(6)
VECTORS = np.random.RandomState(0).normal(size=[6, 4]).astype(np.float32)
CLICKS = pd.DataFrame({"item": np.arange(400) % 8, "user": np.arange(400) % 7})
CLICKS["click"] = CLICKS["item"] % 2


def started(origin, settings=None, **options):
    features = [zoo.Feature("user"), zoo.Feature("item", init_from=origin, **options)]
    model = small_model(zoo.Schema(features, ["click"]), l2=0.1, **settings or {})
    model.fit(CLICKS, verbose=0)
    return model


@pytest.mark.parametrize("form", ["frame", "text", "binary", "glove"])
def test_frozen_vectors_stay_while_the_rest_trains(form, tmp_path):
    origin = pd.DataFrame(VECTORS, ITEMS)
    if form != "frame":
        theirs, origin = pytest.importorskip("gensim.models").KeyedVectors(4), tmp_path / "vectors"
        theirs.add_vectors(list(map(str, ITEMS)), VECTORS)
        theirs.save_word2vec_format(origin, binary=form == "binary", write_header=form != "glove")
    model = started(origin, frozen=True)
    np.testing.assert_array_equal(embeddings(model, "item", ITEMS), VECTORS)
    assert model.coverage == {"item": 0.75}
    assert abs(embeddings(model, "user", range(7))).max() > 0.02

    model.save(tmp_path / "saved")
    (tmp_path / "vectors").unlink(missing_ok=True)
    loaded = zoo.load_model(tmp_path / "saved")
    loaded.fit(CLICKS, verbose=0)
    np.testing.assert_array_equal(embeddings(loaded, "item", ITEMS), VECTORS)


@pytest.mark.parametrize("optimizer", ["adagrad", "ftrl"])
def test_trainable_vectors_go_on_from_a_skipgram(optimizer, tmp_path):
    trained = zoo.models.SkipGram(embed_size=4, subsample=0)
    trained.fit([[f"user:{i % 8}", f"item:{i % 8}"] for i in range(4000)], verbose=0)
    trained.save(tmp_path / "run")
    settings = {"sparse_optimizer": optimizer, "sparse_learning_rate": 0.005}
    model = started(tmp_path / "run", settings, init_type="item")
    moved = embeddings(model, "item", ITEMS) - trained.vectors([f"item:{i}" for i in ITEMS])
    assert 0 < abs(moved).min(axis=None) < abs(moved).max(axis=None) < 0.05
    with pytest.raises(zoo.InputError, match=r"none of the 8 ids .* an `init_type` such as"):
        started(tmp_path / "run")


@pytest.mark.parametrize(
    ("origin", "message"),
    [
        (pd.DataFrame(VECTORS[:, :3]), "3 wide and the feature 4; give it `dim: 3`"),
        (pd.DataFrame(VECTORS, ITEMS + 100), "none of the 8 ids"),
        (pd.DataFrame(VECTORS * np.nan), "not finite"),
        (pd.DataFrame(VECTORS, [0, 1, 2, 3, 4, "4.0"]), "'4.0' has two vectors"),
        (b"2 4\n1 0 0 0 0\n2 0 0 0\n", "line 3: expected a token and 4 numbers"),
        (b"2 4\n1 0 0 0 0\n", "promises 2 vectors, not 1"),
        (b"2 4\n1 " + bytes(16) + b"2 " + bytes(9), "vector 2 is cut short"),
    ],
)
def test_vectors_that_do_not_fit_are_refused(origin, message, tmp_path):
    if isinstance(origin, bytes):
        (tmp_path / "vectors").write_bytes(origin)
        origin = tmp_path / "vectors"
    with pytest.raises(zoo.InputError, match=f"init_from of 'item': .*{message}"):
        started(origin)
