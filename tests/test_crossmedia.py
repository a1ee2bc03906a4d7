"""`zoo data embed`, and features whose vectors pass through a trained net."""

import json

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from PIL import Image
from tokenizers import Tokenizer

import zoo
from tests.encoders import oracle, tiny
from tests.support import assert_same_model, padded, served_lists
from zoo.artifacts.loaded import LoadedExport
from zoo.core.errors import InputError
from zoo.layers.projections import Projection
from zoo.prepare import embed
from zoo.vectors.files import read_vectors, write_vectors

# An item's kind is its number's parity, which only its vector shows.
VECTORS = pd.DataFrame(np.random.RandomState(0).normal(size=[300, 10]) / 3)
VECTORS[0] += np.where(VECTORS.index % 2, 1, -1)


def impressions(items, samples=4000):
    """A user clicks the kind of item that is in the history."""
    random = np.random.RandomState(samples)
    item, kind = random.choice(items, samples), random.randint(2, size=samples)
    seen = [(2 * random.choice(items, 3) // 4 * 2 + one).tolist() for one in kind]
    return pd.DataFrame({"item": item, "seen": seen, "click": 1 * (item % 2 == kind)})


def din(**options):
    features = [
        zoo.Feature("item", init_from=VECTORS[:200], project=[16, 4], **options),
        zoo.Feature("seen", "sequence", vocabulary="item"),
    ]
    schema = zoo.Schema(features, ["click"])
    return zoo.models.DIN(schema, history="seen:item", hidden_units=[16], attention_units=[4])


@pytest.mark.slow
@pytest.mark.parametrize("frozen", [False, True])
def test_unseen_items_are_scored_by_their_vectors_and_new_ones_come_as_a_delta(
    frozen, cli, tmp_path
):
    model, unseen, new = (
        din(frozen=frozen),
        impressions(range(100, 200), 200),
        impressions(range(200, 298), 200),
    )
    model.fit(impressions(range(100)), epochs=2, verbose=0)
    assert model.evaluate(unseen, verbose=0, return_dict=True)["auc"] > 0.95
    model.save(tmp_path / "run")
    model.publish(tmp_path / "served")
    served = LoadedExport(tmp_path / "served/1")
    assert [*served.export.formats] == [4] and all(
        shape[:1] != [10] for _, shape in served.export.about["dense"]
    )

    write_vectors(
        tmp_path / "new", [b"%d" % one for one in range(200, 300)], VECTORS[200:].to_numpy("f4")
    )
    flags = {"model_dir": tmp_path / "run", "publish": tmp_path / "served", "delta": True}
    cli("din export", vectors=f"item={tmp_path}/new", **flags)
    delta = served.export.combined_deltas()
    assert 100 <= len(delta.rows[4][0]) < 200  # Some others round otherwise in new company.
    model.add_vectors("item", VECTORS[200:])
    assert model.evaluate(new, verbose=0, return_dict=True)["auc"] > 0.95
    frame = pd.concat([impressions(range(100), 20), unseen, new, impressions([999], 2)])
    request = {
        "item": frame["item"].astype(str).tolist(),
        "seen": padded([[*map(str, one)] for one in frame["seen"]], ""),
    }
    scores = served.with_delta(delta).call(
        "serving_default", {n: tf.constant(one) for n, one in request.items()}
    )
    np.testing.assert_allclose(scores["score"], model.predict(frame)[:, 0], atol=1e-5)
    with pytest.raises(InputError, match="the vectors are 3 wide and the feature 10"):
        model.add_vectors("item", VECTORS[[0, 1, 2]])


def test_the_net_runs_once_for_each_distinct_id_and_the_vectors_stay(monkeypatch, tmp_path):
    model, sizes, call = din(), [], Projection.call
    frame = pd.DataFrame({"item": [1, 1, 2], "seen": [[2, 3], [3], [1, 1]], "click": [0, 1, 1]})
    model.compile(run_eagerly=True)
    model.build_weights()
    before = [one.numpy() for one in model.vector_nets.weights]
    monkeypatch.setattr(Projection, "call", lambda net, x: sizes.append(x.numpy()) or call(net, x))
    for _ in range(2):
        model.train_on_batch(frame)
    assert len(sizes) == 2
    np.testing.assert_allclose(np.sort(sizes[1], 0), np.sort(VECTORS[1:4], 0), rtol=1e-6)
    assert all(
        (old != new.numpy()).any()
        for old, new in zip(before, model.vector_nets.weights, strict=True)
    )
    model.save(tmp_path)
    assert_same_model(zoo.load_model(tmp_path), model)


def test_a_warm_start_reads_the_grown_file_of_vectors(cli, tmp_path):
    feature = zoo.Feature("item", init_from=tmp_path / "vectors", project=[4])
    zoo.Schema([feature], ["click"]).save(tmp_path / "config")
    impressions(range(9), 50).to_csv(tmp_path / "log")
    flags = {"train": tmp_path / "log", "config": tmp_path / "config", "store": "flat"}
    for size, start in ((9, ""), (20, tmp_path / "9")):
        write_vectors(
            feature.init_from, [*map(b"%d".__mod__, range(size))], VECTORS[:size].to_numpy()
        )
        cli("deepctr train", model_dir=tmp_path / str(size), init_checkpoint=start, **flags)
    assert zoo.load_model(tmp_path / "20").has_rows("item", np.arange(30)).sum() == 20


@pytest.mark.slow
def test_retrieval_finds_a_new_item_by_its_vector(tmp_path):
    random, user = np.random.RandomState(0), np.repeat(np.arange(600), 6)
    views = pd.DataFrame({"user": user, "item": 2 * random.randint(100, size=len(user)) + user % 2})
    events = zoo.Events(views.assign(time=views.index), "user", "item", "time")
    schema = events.schema.with_feature(
        "item", init_from=VECTORS[:200], project=[16, 8], frozen=True
    )
    model = zoo.models.TwoTower(schema, embed_size=8, hidden_units=[8], negatives=32, store="flat")
    model.fit(events, epochs=2, verbose=0)
    model.publish(tmp_path)
    model.add_vectors("item", VECTORS[200:])
    model.publish(tmp_path, delta=True)
    some = views[:60].assign(time=views.index[:60])
    found = model.recommend(some, 60)
    new = found[found["item"] >= 200]
    assert len(new) > 100 and (new["item"] % 2 == new["user"] % 2).mean() > 0.95
    served = LoadedExport(tmp_path / "1")
    lists = served_lists(served.with_delta(served.export.combined_deltas()).call, some, 60)
    np.testing.assert_allclose(lists["score"], found["score"], atol=1e-4)


def test_texts_become_the_mean_of_their_states_and_a_stopped_command_goes_on(
    cli, monkeypatch, tmp_path
):
    table = pd.DataFrame(
        {
            "id": ["007", "a b", "7", "8", "9"],
            "title": ["good", "the bad plot", " ", "x, y", "film"],
        }
    )
    table.to_csv(tmp_path / "items.csv", index=False)
    flags = {
        "input": tmp_path / "items.csv",
        "id": "id",
        "text": "title",
        "encoder": tiny("distilbert"),
    }
    encoded, calls = embed._encoded, []

    def stopping(encoder, cells):
        calls.append(cells)
        if len(calls) == 2:
            raise OSError("the disk is full")
        return encoded(encoder, cells)

    monkeypatch.setattr(embed, "_encoded", stopping)
    monkeypatch.setattr(embed, "_BATCHES_PER_PART", 1)
    monkeypatch.setattr(embed.TextVectors, "batch_size", 2)
    cli("data embed", output=tmp_path / "vectors", fails=True, **flags)
    summary = json.loads(cli("data embed", output=tmp_path / "vectors", **flags).out)
    assert (
        len(calls) == 3
        and calls[1] == calls[2]
        and (summary["vectors"], summary["empty"]) == (4, 1)
    )
    assert {one.name for one in tmp_path.iterdir()} == {"items.csv", "vectors"}
    ids, vectors = read_vectors(tmp_path / "vectors")
    assert ids == [b"007", b"a b", b"8", b"9"]
    pieces = (
        Tokenizer.from_file(str(tiny("distilbert") / "tokenizer.json")).encode("the bad plot").ids
    )
    mean = oracle("TFDistilBertModel", tiny("distilbert"))(np.array([pieces]))[0].numpy()[0].mean(0)
    np.testing.assert_allclose(vectors[1], mean / np.linalg.norm(mean), atol=1e-5)


def test_pictures_become_vectors_and_unreadable_ones_are_named(cli, tmp_path):
    from transformers import ViTImageProcessor

    picture = Image.fromarray(np.random.RandomState(0).randint(256, size=[11, 20, 3], dtype="u1"))
    picture.save(tmp_path / "a.png")
    picture.convert("L").save(tmp_path / "grey.png")
    Image.fromarray(np.uint16(picture.convert("L")) * 257).save(tmp_path / "deep.png")
    (tmp_path / "cut.png").write_bytes((tmp_path / "a.png").read_bytes()[:200])
    (tmp_path / "items.csv").write_text(
        "id,file\n1,cut.png\n2,a.png\n3,=gone.png\n4,grey.png\n5,deep.png\n,a.png\n,a.png\n"
    )
    flags = {"input": tmp_path / "items.csv", "id": "id", "image": "file", "encoder": tiny("vit")}
    assert "2 files cannot be read" in cli("data embed", output=tmp_path / "v.txt", **flags).err
    assert pd.read_csv(tmp_path / "v.txt.unreadable.csv")["file"].tolist() == [
        "cut.png",
        "'=gone.png",
    ]
    ids, vectors = read_vectors(tmp_path / "v.txt")
    pixels = ViTImageProcessor(size=8)(picture, return_tensors="np")["pixel_values"]
    state = oracle("TFViTModel", tiny("vit"), add_pooling_layer=False)(pixels)[0].numpy()[0, 0]
    assert ids == [b"2", b"4", b"5"]
    np.testing.assert_allclose(vectors[1], vectors[2], atol=1e-6)
    np.testing.assert_allclose(vectors[0], state / np.linalg.norm(state), atol=1e-5)
