"""What the exact metrics are computed from."""

from typing import NamedTuple

import numpy as np


class Scored(NamedTuple):
    """A vector of each, with an entry per sample."""

    logits: np.ndarray
    labels: np.ndarray
    weights: np.ndarray
    groups: np.ndarray

    @classmethod
    def of_columns(cls, columns: np.ndarray, groups: np.ndarray | None = None) -> "Scored":
        """From the logits, the labels and the weights side by side."""
        logits, labels, weights = columns.T
        return cls(
            logits, labels, weights, np.zeros(len(logits), "i1") if groups is None else groups
        )

    def take(self, chosen: np.ndarray | slice) -> "Scored":
        return Scored(*(column[chosen] for column in self))

    @classmethod
    def join(cls, parts: list["Scored"]) -> "Scored":
        logits, labels, weights, groups = map(np.concatenate, zip(*parts, strict=True))
        return cls(logits.astype(np.float64), labels, weights.astype(np.float64), groups)
