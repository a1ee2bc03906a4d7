"""Past a limit, evaluation keeps sums and a share of the samples. scikit-learn has them all."""

import re

import numpy as np
import pytest
from sklearn import metrics

import zoo
from tests.support import labelled_log, small_model
from zoo.analysis.comparing import compare
from zoo.tasks import collected
from zoo.tasks.choice import task_for
from zoo.tasks.metrics import group_auc
from zoo.tasks.scored import Scored


@pytest.fixture(autouse=True)
def low_limit(monkeypatch):
    monkeypatch.setattr(collected, "MOST_KEPT", 4000)


def evaluated(schema, names, scored):
    """The metrics, and the errors that are stated."""
    kept = task_for(schema).new_collection(names)
    for start in range(0, len(scored.labels), 700):
        kept.add([scored.take(slice(start, start + 700))])
        assert len(kept._draws) + kept._waiting <= 5700
    with pytest.warns(UserWarning, match="95% confidence") as caught:
        found = kept.metrics()
    errors = re.findall(r"(\w+) ([\d.e-]+)", str(caught[0].message).rpartition(":")[2])
    return found, {name: float(error) for name, error in errors}


def test_click_metrics_stay_exact_and_gauc_is_within_its_stated_error():
    schema, misses = zoo.Schema([zoo.Feature("a")], ["y"], group="a"), []
    for seed in range(20):
        random = np.random.RandomState(seed)
        logits, weights = random.normal(size=30_000), random.randint(1, 4, 30_000)
        labels = random.binomial(1, chances := 1 / (1 + np.exp(-logits)))
        scored = Scored(logits, labels, weights, random.randint(2000, size=30_000))
        found, errors = evaluated(schema, ["auc", "log_loss", "gauc"], scored)
        assert [*errors] == ["gauc"]
        misses.append(abs(found["gauc"] - group_auc(scored)) / errors["gauc"])
    assert np.mean(np.array(misses) < 1) >= 0.85 and np.mean(misses) > 0.2
    auc, loss = (
        one(labels, chances, sample_weight=weights)
        for one in (metrics.roc_auc_score, metrics.log_loss)
    )
    assert (found["auc"], found["log_loss"]) == (pytest.approx(auc, abs=1e-5), pytest.approx(loss))


def test_one_wild_label_counts_in_rmse():
    schema = zoo.Schema([zoo.Feature("a")], ["y"]).with_tasks("regression")
    guesses, labels = np.random.RandomState(0).normal(size=[2, 30_000])
    labels[-5] = 1e4
    scored = Scored(guesses, labels, np.ones(30_000), np.arange(30_000))
    found, errors = evaluated(schema, ["rmse", "mae", "spearman"], scored)
    assert found["rmse"] == pytest.approx(metrics.root_mean_squared_error(labels, guesses))
    assert found["mae"] == pytest.approx(metrics.mean_absolute_error(labels, guesses))
    assert [*errors] == ["spearman"]


def test_a_model_is_evaluated_and_sliced_past_the_limit():
    log = labelled_log(20_000)
    model = small_model(zoo.Schema.infer(log, "click", features=["item"]))
    model.fit(log[:2000], epochs=1, verbose=0)
    auc = metrics.roc_auc_score(log["click"], model.predict(log))
    assert model.evaluate(log, verbose=0, return_dict=True)["auc"] == pytest.approx(auc, abs=1e-3)
    with pytest.warns(UserWarning, match="of the 20,000 samples"):
        found = compare([model], log, ["auc"], "user")
    assert found["auc"] == pytest.approx(auc, abs=0.03)
    assert 3500 < found["samples"] == sum(one["samples"] for one in found["slices"].values()) < 4500
