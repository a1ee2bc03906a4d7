"""Exact metrics over a whole data set, in float64. Nothing is averaged over batches."""

import functools
import math
import re
from collections.abc import Callable, Sequence

import numpy as np

from zoo.data.cells import missing_id
from zoo.tasks.ranking_metrics import mean_average_precision, mean_reciprocal_rank, ndcg
from zoo.tasks.scored import Scored


def auc(scored: Scored) -> float:
    """The chance that a positive outscores a negative; a tie counts half."""
    return group_auc(scored._replace(groups=np.zeros(len(scored.predictions), np.int8)))


def group_auc(scored: Scored) -> float:
    """The mean AUC of the groups that have both classes, weighted by their samples."""
    order = np.lexsort((scored.predictions, scored.groups))
    logits, grades, weights, groups = (column[order] for column in scored)
    labels = np.minimum(grades, 1.0)  # A soft label is partly of each class.
    new_group = np.r_[True, groups[1:] != groups[:-1]]
    ties = np.flatnonzero(new_group | np.r_[True, logits[1:] != logits[:-1]])
    positives = np.add.reduceat(weights * labels, ties)
    negatives = np.add.reduceat(weights * (1 - labels), ties)

    starts = np.flatnonzero(new_group[ties])
    below = np.cumsum(negatives) - negatives
    below -= below[starts][np.cumsum(new_group[ties]) - 1]
    wins = np.add.reduceat(positives * (below + negatives / 2), starts)
    positives, negatives = np.add.reduceat(positives, starts), np.add.reduceat(negatives, starts)
    mixed = (positives > 0) & (negatives > 0)
    if not mixed.any():
        return math.nan
    each = wins[mixed] / (positives * negatives)[mixed]
    return float(np.average(each, weights=(positives + negatives)[mixed]))


def log_loss(scored: Scored) -> float:
    losses = np.logaddexp(0, scored.predictions) - scored.labels * scored.predictions
    return _ratio(np.sum(scored.weights * losses), scored.weights.sum())


def calibration(scored: Scored) -> float:
    """Predicted positives over observed ones: 1 is right."""
    scores = np.exp(-np.logaddexp(0, -scored.predictions))
    return _ratio(np.sum(scored.weights * scores), np.sum(scored.weights * scored.labels))


def _decisions(scored: Scored) -> np.ndarray:
    """The weights, by label and by whether the score is over a half. Soft labels count in part."""
    said, labels = scored.predictions > 0, np.minimum(scored.labels, 1.0)
    return np.array([np.bincount(said, scored.weights * part, 2) for part in (1 - labels, labels)])


def accuracy(scored: Scored) -> float:
    return _ratio(np.trace(counts := _decisions(scored)), counts.sum())


def f1(scored: Scored) -> float:
    counts = _decisions(scored)
    return _ratio(2 * counts[1, 1], counts[1].sum() + counts[:, 1].sum())


def matthews(true: np.ndarray, found: np.ndarray, right: float) -> float:
    """From the weight of each class among the labels and the predictions. One answer gets 0."""
    total = true.sum()
    spread = math.sqrt(max((total**2 - true @ true) * (total**2 - found @ found), 0))
    return float((right * total - true @ found) / spread) if spread else 0.0


def mcc(scored: Scored) -> float:
    counts = _decisions(scored)
    return matthews(counts.sum(axis=1), counts.sum(axis=0), np.trace(counts))


def _ratio(above: float, below: float) -> float:
    return float(above / below) if below else math.nan


Metric = Callable[[Scored], float]
OF_SAMPLES: dict[str, Metric] = {"auc": auc, "log_loss": log_loss, "calibration": calibration}
OF_DECISIONS: dict[str, Metric] = {"accuracy": accuracy, "f1": f1, "mcc": mcc}
_OF_GROUPS: dict[str, Metric] = {
    "gauc": group_auc,
    "map": mean_average_precision,
    "mrr": mean_reciprocal_rank,
}
METRIC_NAMES = (*OF_SAMPLES, "f1", "mcc", *_OF_GROUPS, "ndcg@10")


def exact_metric(name: str) -> Metric | None:
    if cut := re.fullmatch(r"ndcg@([1-9]\d*)", name):
        return functools.partial(ndcg, k=int(cut[1]))
    return (OF_SAMPLES | OF_DECISIONS | _OF_GROUPS).get(name)


def needs_groups(name: str) -> bool:
    return name not in OF_SAMPLES | OF_DECISIONS and bool(exact_metric(name))


def exact_metrics(scored: Scored, names: Sequence[str]) -> dict[str, float]:
    logs = {}
    for name in names:
        counted = scored
        if needs_groups(name):  # Samples without a group key are not one large group.
            counted = scored._replace(
                weights=np.where(scored.groups == missing_id(), 0, scored.weights)
            )
        metric = exact_metric(name)
        assert metric
        logs[name] = metric(counted)
    return logs
