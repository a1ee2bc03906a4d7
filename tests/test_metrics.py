import numpy as np
import pytest
from sklearn.metrics import log_loss, roc_auc_score

from tests.support import small_model
from zoo.engine.state import MeanLoss
from zoo.tasks.metrics import auc, group_auc
from zoo.tasks.scored import Scored
from zoo.tasks.tallies import ScoreHistogram


@pytest.fixture(scope="module")
def model(clicks, schema):
    model = small_model(schema.replace(group="visit"))
    model.fit(clicks.assign(visit=0), verbose=0)
    return model


@pytest.mark.parametrize("batch_size", [7, 500, 10_000])
def test_metrics_equal_scikit_learns_at_any_batch_size(model, clicks, batch_size):
    random = np.random.RandomState(0)
    # Samples that tie may part in the last bit at another batch size, which moves the AUC.
    distinct = clicks.drop_duplicates(["user_id", "ad", "site"])
    data = distinct[:1000].assign(visit=random.randint(150, size=1000))
    data["score"], weights = model.predict(data)[:, 0].astype(float), random.uniform(0, 3, 1000)
    data["weight"] = weights
    groups = [group for _, group in data.groupby("visit") if group["click"].nunique() == 2]
    by_group = [roc_auc_score(g["click"], g["score"], sample_weight=g["weight"]) for g in groups]
    losses = log_loss(data["click"], data["score"], sample_weight=weights)
    expected = {
        "samples": 1000,
        "loss": losses * weights.mean(),
        "auc": roc_auc_score(data["click"], data["score"], sample_weight=weights),
        "log_loss": losses,
        "calibration": data["score"] @ weights / (data["click"] @ weights),
        "gauc": np.average(by_group, weights=[group["weight"].sum() for group in groups]),
    }
    for _ in range(2):
        found = model.evaluate(data, None, batch_size, 0, weights, return_dict=True)
        assert found == pytest.approx(expected, abs=1e-5)


def test_ties_count_half_and_groups_may_interleave():
    logits, labels = np.float64([1, 5, 1, 3, 0, 9]), np.float64([1, 0, 0, 1, 0, 1])
    scored = Scored(logits, labels, np.ones(6), np.int64([7, 2, 7, 2, 7, 4]))
    assert auc(scored) == pytest.approx(6.5 / 9)
    assert group_auc(scored) == pytest.approx((3 * 0.75 + 2 * 0) / 5)
    assert np.isnan(auc(scored._replace(labels=np.ones(6))))


def test_the_training_histogram_is_close_to_exact():
    random, histogram = np.random.RandomState(0), ScoreHistogram()
    labels = random.randint(2, size=100_000)
    logits = random.normal(labels)
    histogram.add(np.column_stack([logits, labels, np.ones(len(labels))]))
    assert auc(histogram.scored()) == pytest.approx(roc_auc_score(labels, logits), abs=1e-5)


def test_small_losses_still_count_after_a_large_sum():
    loss = MeanLoss()
    loss.add(np.float32(1), 2**27)
    for _ in range(1000):
        loss.add(np.float32(0.5), 1)
    assert loss.total == 2**27 + 500
