import io

import numpy as np
import pandas as pd
import pytest

import zoo
from tests.support import every_kind, labelled_log, small_model, write_shards


@pytest.fixture(scope="module")
def known():
    """price = 3a + b, with a and b each 1 or -1."""
    random = np.random.RandomState(0)
    frame = pd.DataFrame(random.choice([-1, 1], [4000, 3]), columns=["a", "b", "noise"])
    frame["price"] = 3 * frame["a"] + frame["b"]
    model = small_model(zoo.Schema.infer(frame, "price", task="regression"), learning_rate=0.01)
    model.fit(frame, epochs=3, verbose=0)
    return model, frame


def test_it_is_the_rise_in_the_error_that_one_can_work_out(known):
    model, frame = known
    found = model.importance(frame).set_index("feature")
    assert list(found.index) == ["a", "b", "noise"] and set(found["metric"]) == {"rmse"}
    # Half of the samples get the other sign, and are then off by twice the weight.
    expected = np.sqrt(0.5 * np.array([6, 2, 0]) ** 2)
    np.testing.assert_allclose(found["importance"], expected, atol=0.1)
    # That half is binomial: its root has a standard error of 1 / sqrt(8 n), for a step of 6.
    margin = found.loc["a", "high"] - found.loc["a", "importance"]
    assert margin == pytest.approx(1.96 * 6 / np.sqrt(8 * 4000), rel=0.5)


def test_a_metric_that_falls_counts_as_a_loss_too(known):
    model, frame = known
    found = model.importance(frame, "r2", samples=2000)
    np.testing.assert_allclose(found["importance"], [1.8, 0.2, 0], atol=0.15)
    with pytest.raises(zoo.InputError, match="metric"):
        model.importance(frame, "auc")


def test_a_metric_of_ones_own_gets_its_direction_from_the_data(known):
    class Squares(zoo.Task):
        def loss(self, labels, logits):
            return (labels - logits[:, 0]) ** 2

        def scores(self, logits):
            return {"score": logits[:, 0]}

        def metrics(self, labels, scores, weights):
            return {"mse": np.mean((labels - scores["score"]) ** 2)}

    model = small_model(zoo.Schema.infer(known[1], "price", task=Squares()), learning_rate=0.01)
    model.fit(known[1], epochs=1, verbose=0)
    np.testing.assert_allclose(model.importance(known[1], "mse")["importance"], [18, 2, 0], atol=1)


def test_too_few_samples_get_no_interval(known):
    model, frame = known
    assert model.importance(frame[:10])["low"].isna().all()


def test_every_kind_of_feature_is_shuffled():
    frame, schema = every_kind(1000)
    model = zoo.models.LogisticRegression(schema.with_feature("seen", combiner="sum", length=None))
    model.fit(frame, verbose=0)
    found = model.importance(frame)
    assert sorted(found["feature"]) == sorted(f.name for f in schema.features)
    assert found["feature"][0] == "item" and found["low"][0] > 0.2 > found["high"][1:].max()


def test_parallel_histories_are_shuffled_together():
    frame, schema = every_kind()
    frame = frame.assign(kinds=frame["seen"], kind=frame["item"])
    features = [zoo.Feature("item"), zoo.Feature("seen", "sequence", vocabulary="item")]
    features += [zoo.Feature("kind"), zoo.Feature("kinds", "sequence", vocabulary="kind")]
    model = zoo.models.DIN(schema.replace(features=features), hidden_units=4, attention_units=4)
    assert set(model.importance(frame)["feature"]) == {"item", "kind", "seen, kinds"}


@pytest.mark.slow
def test_a_ranker_keeps_its_groups():
    frame, _ = every_kind(1000)
    frame = frame.assign(query=np.arange(1000) // 10)
    schema = zoo.Schema([zoo.Feature("item"), zoo.Feature("user")], ["click"], group="query")
    (model := zoo.models.Ranker(schema)).fit(frame, verbose=0)
    first = model.importance(frame).iloc[0]
    assert (first["feature"], first["metric"]) == ("item", "ndcg@10") and first["low"] > 0.1


@pytest.mark.slow
def test_the_command_and_the_report_cover_each_label_on_shards(cli, tmp_path):
    frame = labelled_log(3000)[["item", "user", "click", "price"]]
    schema = zoo.Schema.infer(frame, ["click", "price"], task={"price": "regression"})
    files = {"model_dir": tmp_path / "run"}
    shards = write_shards(frame, schema, tmp_path / "shards")
    cli("mmoe train", train=shards, epochs=2, experts=1, **files)
    found = pd.read_csv(io.StringIO(cli("mmoe importance", data=shards, **files).out))
    assert found[["feature", "metric"]].values.tolist() == [
        ["item", "click/auc"],
        ["user", "click/auc"],
        ["item", "price/rmse"],
        ["user", "price/rmse"],
    ]
    cli("report", data=shards, output=tmp_path / "report.html", **files)
    page = (tmp_path / "report.html").read_text()
    assert f"{found['importance'][0]:.4f}" in page.partition("Feature importance")[2]
    sliced = page.partition("Metrics by slice")[2].partition("<h2>")[0]
    assert f'>4</td><td style="text-align:right">{(frame["user"] == 4).sum()}<' in sliced
