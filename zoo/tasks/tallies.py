"""Stand-ins for the scored samples of a training epoch, which may be too many to keep."""

from collections.abc import Mapping

import numpy as np

from zoo.tasks.scored import Scored

Arrays = Mapping[str, np.ndarray]


class ScoreSample:
    """Evenly spaced samples: all of a short epoch, and 16,000 to 32,000 of a long one."""

    _MOST = 1 << 15

    def __init__(self) -> None:
        self._kept: list[np.ndarray] = []
        self._seen, self._stride = 0, 1

    def add(self, columns: np.ndarray) -> None:
        """As `Scored.of_columns` takes them."""
        self._kept.append(columns[-self._seen % self._stride :: self._stride].copy())
        self._seen += len(columns)
        if self._seen > self._MOST * self._stride:
            self._kept, self._stride = [np.concatenate(self._kept)[::2]], 2 * self._stride

    def scored(self) -> Scored | None:
        return Scored.join([Scored.of_columns(np.concatenate(self._kept))]) if self._kept else None

    def coarse(self) -> list[list[float]]:
        return []

    def state(self) -> Arrays:
        place = np.array([self._seen, self._stride])
        return {"kept": np.concatenate(self._kept), "place": place} if self._kept else {}

    def restore(self, state: Arrays) -> None:
        if "kept" in state:
            self._kept, (self._seen, self._stride) = [state["kept"]], state["place"].tolist()


class ScoreHistogram:
    """For binary labels. Logits are rounded to 1/1024, which moves the metrics by about 1e-6."""

    _STEP, _HALF = 2.0**-10, 1 << 14
    _BUFFERED_SAMPLES = 1 << 16

    def __init__(self) -> None:
        self._weights = np.zeros(2 * (2 * self._HALF + 1))  # By logit, then by label.
        self._pending: list[np.ndarray] = []
        self._pending_samples, self._is_used = 0, False

    def add(self, columns: np.ndarray) -> None:
        self._is_used = True
        self._pending.append(columns)
        self._pending_samples += len(columns)
        if self._pending_samples >= self._BUFFERED_SAMPLES:
            self._counts()

    def _counts(self) -> np.ndarray:
        if self._pending:
            logits, labels, weights = np.concatenate(self._pending, dtype=np.float64).T
            bins = np.clip(np.rint(logits / self._STEP), -self._HALF, self._HALF) + self._HALF
            bins, positive = bins.astype(np.intp), weights * np.minimum(labels, 1)
            for label, own in enumerate((weights - positive, positive)):
                self._weights[label::2] += np.bincount(bins, own, len(self._weights) // 2)
        self._pending, self._pending_samples = [], 0
        return self._weights

    def scored(self) -> Scored | None:
        if not (self._is_used or self._weights.any()):
            return None
        cells = np.arange(len(self._weights))
        logits = (cells // 2 - self._HALF) * self._STEP
        return Scored(logits, cells % 2, self._counts().copy(), np.zeros_like(cells))

    def coarse(self) -> list[list[float]]:
        """[logit, negatives, positives] for each bin of 1/32 that has samples."""
        bins = self._counts()[:-2].reshape(-1, 32, 2).sum(axis=1)
        bins[-1] += self._weights[-2:]
        logits = (32 * np.arange(len(bins)) + 15.5 - self._HALF) * self._STEP
        return np.column_stack([logits, bins])[bins.any(axis=1)].tolist()

    def state(self) -> Arrays:
        used = np.flatnonzero(self._counts())
        return {"cells": used, "counts": self._weights[used]}

    def restore(self, state: Arrays) -> None:
        self._weights[state["cells"]] = state["counts"]


ScoreTally = ScoreSample | ScoreHistogram
