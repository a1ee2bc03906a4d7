"""Exact metrics over a whole data set, in float64. Nothing is averaged over batches."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np


class Scored(NamedTuple):
    """A vector of each, with an entry per sample."""

    logits: np.ndarray
    labels: np.ndarray
    weights: np.ndarray
    groups: np.ndarray

    @classmethod
    def join(cls, parts: list["Scored"]) -> "Scored":
        logits, labels, weights, groups = map(np.concatenate, zip(*parts, strict=True))
        return cls(logits.astype(np.float64), labels, weights.astype(np.float64), groups)


def auc(scored: Scored) -> float:
    """The chance that a positive outscores a negative; a tie counts half."""
    return group_auc(scored._replace(groups=np.zeros(len(scored.logits), np.int8)))


def group_auc(scored: Scored) -> float:
    """The mean AUC of the groups that have both classes, weighted by their samples."""
    order = np.lexsort((scored.logits, scored.groups))
    logits, labels, weights, groups = (column[order] for column in scored)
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
    losses = np.logaddexp(0, scored.logits) - scored.labels * scored.logits
    return _ratio(np.sum(scored.weights * losses), scored.weights.sum())


def calibration(scored: Scored) -> float:
    """Predicted positives over observed ones: 1 is right."""
    scores = np.exp(-np.logaddexp(0, -scored.logits))
    return _ratio(np.sum(scored.weights * scores), np.sum(scored.weights * scored.labels))


def _ratio(above: float, below: float) -> float:
    return float(above / below) if below else math.nan


METRICS: dict[str, Callable[[Scored], float]] = {
    "auc": auc,
    "log_loss": log_loss,
    "calibration": calibration,
    "gauc": group_auc,
}


class ScoreHistogram:
    """Stands in for the samples of a training epoch, which may be too many to keep.

    Logits are rounded to 1/1024, which moves the metrics by about 1e-6.
    """

    _STEP, _HALF = 2.0**-10, 1 << 14
    _BUFFERED_SAMPLES = 1 << 16

    def __init__(self) -> None:
        self._weights = np.zeros(2 * (2 * self._HALF + 1))  # By logit, then by label.
        self._pending: list[Scored] = []
        self._pending_samples = 0

    def add(self, scored: Scored) -> None:
        self._pending.append(scored)
        self._pending_samples += len(scored.logits)
        if self._pending_samples >= self._BUFFERED_SAMPLES:
            self._flush()

    def _flush(self) -> None:
        if self._pending:
            logits, labels, weights, _ = Scored.join(self._pending)
            bins = np.clip(np.rint(logits / self._STEP), -self._HALF, self._HALF) + self._HALF
            cells = (2 * bins + labels).astype(np.intp)
            self._weights += np.bincount(cells, weights, len(self._weights))
        self._pending, self._pending_samples = [], 0

    def scored(self) -> Scored:
        self._flush()
        cells = np.arange(len(self._weights))
        logits = (cells // 2 - self._HALF) * self._STEP
        return Scored(logits, cells % 2, self._weights.copy(), np.zeros_like(cells))
