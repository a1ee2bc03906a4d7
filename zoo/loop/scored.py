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
    def of_columns(cls, columns: np.ndarray) -> "Scored":
        """From the logits, the labels and the weights side by side."""
        return cls(*columns.T, np.zeros(len(columns), np.int64))  # type: ignore[call-arg]

    @classmethod
    def join(cls, parts: list["Scored"]) -> "Scored":
        logits, labels, weights, groups = map(np.concatenate, zip(*parts, strict=True))
        return cls(logits.astype(np.float64), labels, weights.astype(np.float64), groups)
