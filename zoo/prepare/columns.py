"""The parts that a log is split into, and the share of its labels that are 1."""

import warnings
from collections.abc import Sequence

import numpy as np
import pandas as pd

from zoo.core.errors import InputError
from zoo.data.times import parse_times

PART_NAMES = {0: [""], 1: ["train", "test"], 2: ["train", "valid", "test"]}  # By number of cuts.


def label_rate(positives: float, samples: int) -> float:
    if positives in (0, samples):
        warnings.warn(f"all {samples:,} labels are {int(positives > 0)}", stacklevel=2)
    return round(float(positives) / samples, 6)


def part_of(times: np.ndarray, split_at: Sequence[str]) -> np.ndarray:
    """For each time, how many of the cuts it has reached."""
    cuts = parse_times(pd.Series(split_at, range(1, len(split_at) + 1), object, "--split_at"))
    if (cuts.dtype.kind == "M") != (times.dtype.kind == "M"):
        raise InputError(f"write --split_at as the times are written, such as {times[0]}")
    if len(cuts) == 2 and cuts[0] >= cuts[1]:
        raise InputError("the times of --split_at must rise")
    return np.sum(times[:, None] >= cuts, axis=1)
