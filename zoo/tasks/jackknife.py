"""95% intervals for any metric, by leaving out each of some folds of the samples in turn."""

import math

import numpy as np
import pandas as pd

from zoo.data.cells import missing_id

FOLDS, _STUDENT_T = 20, 2.093  # For 95%, with 19 degrees of freedom.


def folds_of(groups: np.ndarray) -> np.ndarray:
    """A group's samples are alike, so they stay together; apart, they would seem too sure."""
    units = np.where(groups == missing_id(), -1 - np.arange(len(groups)), pd.factorize(groups)[0])
    places, distinct = pd.factorize(units)
    return (np.random.RandomState(0).permutation(len(distinct)) % FOLDS)[places]


def margins(left_out: np.ndarray) -> np.ndarray:
    """Half an interval's width, from a figure without each fold. NaN if a fold had no samples."""
    if len(left_out) < FOLDS:
        return np.full(left_out.shape[1:], math.nan)
    return _STUDENT_T * math.sqrt(FOLDS - 1) * np.std(left_out, axis=0)
