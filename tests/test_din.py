import io

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

import zoo
from tests.support import embeddings, padded, stock_scores, write_csv
from zoo.generated import one_item_matters

SCHEMA = zoo.Schema(
    [
        zoo.Feature("item"),
        zoo.Feature("kind"),
        zoo.Feature("user", table="user"),
        zoo.Feature("items", "sequence", "user", vocabulary="item"),
        zoo.Feature("kinds", "sequence", "user", vocabulary="kind"),
    ],
    ["y"],
)


def samples(histories, items, labels=0):
    frame = pd.DataFrame({"items": histories, "item": items, "user": 1, "y": labels})
    kinds = [[item % 3 for item in history] for history in histories]
    return frame.assign(kind=frame["item"] % 3, kinds=kinds)


@pytest.fixture(scope="module")
def frame():
    random = np.random.RandomState(0)
    histories = [random.randint(9, size=random.randint(5)).tolist() for _ in range(300)]
    return samples(histories, random.randint(9, size=300), random.randint(2, size=300))


@pytest.fixture(scope="module", params=[False, True])
def model(request, frame):
    options = {"embed_size": 4, "hidden_units": [8], "init_scale": 1, "batch_norm": True}
    model = zoo.models.DIN(SCHEMA, softmax=request.param, **options)
    model.fit(frame, epochs=1, verbose=0)
    return model


def test_a_row_scores_the_same_alone_and_in_any_batch(model, frame):
    np.testing.assert_allclose(model.predict(frame[:40], 1), model.predict(frame)[:40], atol=1e-6)
    means = [weight.numpy() for weight in model.weights if "moving_mean" in weight.name]
    assert len(means) == 2 and all(mean.any() for mean in means)


def test_id_0_and_the_second_item_count_and_an_empty_history_scores(model):
    scores = model.predict(samples([[], [0], [4], [4, 0], [4, 5]], 2))[:, 0]
    assert np.isfinite(scores).all()
    assert np.diff(np.sort(scores)).min() > 1e-6


def test_histories_of_unequal_length_are_refused(model):
    with pytest.raises(zoo.InputError, match="`kinds`: a list is not as long as that of `items`"):
        model.predict(samples([[1, 2], [3]], 2).assign(kinds=[[1], [1, 2]]))


@pytest.mark.slow
def test_one_user_and_many_candidates_score_as_flat_samples_do(model, tmp_path):
    model.export(tmp_path / "1")
    data = samples([[3, 0, 7]] * 6 + [[]], range(7))
    columns = {name: data[name].astype(str).tolist() for name in ("item", "kind", "user")}
    for name in ("items", "kinds"):
        columns[name] = padded([list(map(str, one)) for one in data[name]], "")
    once = {
        name: cells[: 6 if SCHEMA[name].table == "main" else 1] for name, cells in columns.items()
    }
    expected = model.predict(data)[:, 0]
    for scores in stock_scores(tmp_path / "1", serving_default=columns, rank=once):
        assert len(scores) >= 6
        np.testing.assert_allclose(scores, expected[: len(scores)], atol=1e-5)
    rank = tf.saved_model.load(str(tmp_path / "1")).signatures["rank"]
    two_users = {
        name: cells[:2] if len(once[name]) == 1 else cells for name, cells in columns.items()
    }
    with pytest.raises(tf.errors.InvalidArgumentError, match="one row, or one for each"):
        rank(**{name: tf.constant(cells) for name, cells in two_users.items()})


def test_mini_batch_aware_l2_falls_with_an_ids_count():
    class Deaf(zoo.Model):
        def call(self, features):
            return 0 * features["id"][:, 0]

    schema = zoo.Schema([zoo.Feature("id")], ["y"])
    model = Deaf(schema, sparse_optimizer="sgd", sparse_learning_rate=1, mba=0.5, l2=0)
    model.train_on_batch({"id": [1, 2, 2, 2, 3], "y": [0] * 5})
    before = embeddings(model, "id", [1, 2, 3])
    model.train_on_batch({"id": [1, 2, 2], "y": [0] * 3})
    shrunk = np.float32([[1 - 0.5 / 2], [1 - 0.5 / 5], [1]])
    np.testing.assert_allclose(embeddings(model, "id", [1, 2, 3]), before * shrunk, rtol=1e-6)


@pytest.mark.slow
def test_attention_beats_pooling_where_one_item_matters():
    data = one_item_matters(110_000)
    train, test = data[:100_000], data[100_000:]
    schema = zoo.Schema.infer(train, "label", ignore=["decisive"])
    found = {}
    for attention in (False, True):
        model = zoo.models.DIN(schema, history="items:item,topics:topic", attention=attention)
        model.fit(train, epochs=1, verbose=0)
        found[attention] = model.evaluate(test, verbose=0, return_dict=True)["auc"]
    assert found[True] >= found[False] + 0.03
    top = model.explain(test, top=1)["attended_1"].astype(int).to_numpy()
    assert np.mean(top == test["decisive"]) > 0.5


def test_predict_spells_out_the_attended_items(cli, tmp_path):
    data = pd.DataFrame({"y": [0, 1] * 30, "item": "b c", "seen": [["=a", "b c", "07"], []] * 30})
    path, run = write_csv(data, tmp_path / "log.csv"), tmp_path / "run"
    assert "--history=" in cli("din train", train=path, model_dir=run, fails=True).err
    cli("din train", train=path, model_dir=run, history="seen:item", softmax="true")
    output = pd.read_csv(
        io.StringIO(cli("din predict", model_dir=run, data=path, explain=4).out), dtype=str
    )
    assert set(output.filter(like="attended").iloc[0].dropna()) == {"'=a", "b c", "07"}
    weights = output.filter(like="attention").iloc[0].dropna().astype(float)
    assert weights.sum() == pytest.approx(1, abs=1e-4) and weights.is_monotonic_decreasing
    assert output.iloc[1].count() == 1
