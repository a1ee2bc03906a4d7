"""What the exact metrics are computed from."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

Logs = dict[str, float]  # Metrics by their names.


class Scored(NamedTuple):
    """Each has an entry per sample."""

    predictions: np.ndarray  # Logits, or what else a task's metrics need: one column or more.
    labels: np.ndarray
    weights: np.ndarray
    groups: np.ndarray

    @classmethod
    def of_columns(cls, columns: np.ndarray, groups: np.ndarray | None = None) -> "Scored":
        """From the predictions, the labels and the weights side by side."""
        predictions = columns[:, 0] if columns.shape[1] == 3 else columns[:, :-2]
        groups = np.zeros(len(columns), "i1") if groups is None else groups
        return cls(predictions, columns[:, -2], columns[:, -1], groups)

    def take(self, chosen: np.ndarray | slice) -> "Scored":
        return Scored(*(column[chosen] for column in self))

    @classmethod
    def join(cls, parts: Sequence["Scored"]) -> "Scored":
        predictions, labels, weights, groups = map(np.concatenate, zip(*parts, strict=True))
        return cls(predictions.astype(np.float64), labels, weights.astype(np.float64), groups)
