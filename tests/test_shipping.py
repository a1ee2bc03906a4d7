import functools
import io
import json

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss, roc_auc_score

import zoo
from tests.support import every_kind, small_model, write_csv
from zoo.analysis.comparing import _figures
from zoo.tasks.jackknife import folds_of
from zoo.tasks.metrics import exact_metrics
from zoo.tasks.scored import Scored


@pytest.mark.slow
def test_two_models_by_slice_equal_scikit_learn(cli, clicks, clicks_csv, schema, tmp_path):
    new = small_model(schema, learning_rate=0.01)
    old = zoo.models.LogisticRegression(schema.with_only([schema["site"]]))
    for model in (new, old):
        model.fit(clicks, verbose=0)
    new.save(tmp_path / "new"), old.export(tmp_path / "old")
    flags = {"model_dir": tmp_path / "new", "baseline": tmp_path / "old", "slice": "site"}
    found = json.loads(cli("deepctr eval", data=clicks_csv, **flags).out)
    assert found["difference"]["auc"]["low"] > 0 > found["difference"]["log_loss"]["high"]
    assert sum(one["samples"] for one in found["slices"].values()) == len(clicks)
    for part, figures in (
        (clicks, found),
        (clicks[clicks["site"] == "news"], found["slices"]["news"]),
    ):
        for name, metric in (("auc", roc_auc_score), ("log_loss", log_loss)):
            ours, theirs = (metric(part["click"], one.predict(part)[:, 0]) for one in (new, old))
            assert (figures[name], figures["baseline"][name]) == pytest.approx(
                (ours, theirs), abs=1e-5
            )
            assert figures["difference"][name]["value"] == pytest.approx(ours - theirs, abs=1e-5)


def test_the_intervals_hold_the_truth_95_times_in_100():
    """Two equally good models, whose errors are alike within a group."""
    random, groups, held = np.random.RandomState(0), np.arange(600) // 6, []
    measure = functools.partial(exact_metrics, names=["auc", "log_loss"])
    for _ in range(300):
        truth = random.normal(size=100)[groups]
        labels = random.random_sample(600) < 1 / (1 + np.exp(-truth))
        noisy = truth + random.normal(size=[2, 100])[:, groups]
        each = [Scored(logits, labels, np.ones(600), groups) for logits in noisy]
        gaps = _figures(each, folds_of(groups), measure)["difference"].values()
        held.append([gap["low"] < 0 < gap["high"] for gap in gaps])
    assert np.mean(held, axis=0) == pytest.approx([0.95, 0.95], abs=0.03)


@pytest.mark.slow
def test_a_trace_is_the_same_from_a_run_and_from_its_export(cli, tmp_path):
    frame, schema = every_kind()
    model = small_model(schema.replace(crosses=[["user", "item"]]))
    model.fit(frame, verbose=0)
    model.save(tmp_path / "run"), model.export(tmp_path / "export")
    asked = frame[:3].assign(user=["7", "=new", "a"], seen=[[1, 99], [], [2]], price=[0, None, 500])
    data = write_csv(asked, tmp_path / "asked.csv")
    printed = [
        cli("deepctr predict --trace", model_dir=tmp_path / one, data=data).out
        for one in ("run", "export")
    ]
    run, export = (pd.read_csv(io.StringIO(one), dtype=str).fillna("") for one in printed)
    np.testing.assert_allclose(
        export.pop("score").astype(float), run.pop("score").astype(float), atol=1e-6
    )
    pd.testing.assert_frame_equal(run, export)
    assert run["user.value"].tolist() == ["7", "'=new", "a"]
    assert run["user.seen"].tolist() == run["user:item.seen"].tolist() == ["1", "0", ""]
    assert (run["seen.key"].tolist(), run["seen.seen"].tolist()) == (
        ["1|99", "", "2"],
        ["1|0", "", "1"],
    )
    assert run["price.bucket"].tolist() == ["0", "-1", "3"]
