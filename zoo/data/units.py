"""Work units: an epoch is a seeded list of them, and a position is a place in that list."""

import math
from dataclasses import dataclass

import numpy as np

PIECES_PER_UNIT = 128
UNIT_BYTES = 16 << 20
_MIN_PIECES_PER_UNIT = 4


@dataclass(frozen=True)
class Order:
    """Which pass over the data this is. All shuffling is a pure function of it."""

    shuffle: bool = False
    seed: int = 0
    epoch: int = 0
    scoring: bool = False  # Then a feature that the schema lacks is no loss.


@dataclass(frozen=True)
class Position:
    """Within `epoch`, the units before `unit` are done, and so are `batch` batches of that one."""

    epoch: int = 0
    unit: int = 0
    batch: int = 0


def deal_units(sizes: np.ndarray, order: Order) -> np.ndarray:
    """Deals pieces of the input, of `sizes` bytes, to units. Returns [units, n], padded with -1.

    The pieces are cut, in file order, into as many stretches as a unit has pieces, and each unit
    gets one from every stretch. So even if the input is sorted, each unit looks like the whole.
    """
    pieces = len(sizes)
    if not order.shuffle:
        return np.arange(pieces)[:, None]
    by_size = min(math.ceil(sizes.sum() / UNIT_BYTES), pieces // _MIN_PIECES_PER_UNIT)
    units = max(math.ceil(pieces / PIECES_PER_UNIT), by_size, 1)
    stretches = np.full(math.ceil(pieces / units) * units, -1)
    stretches[:pieces] = np.arange(pieces)
    # RandomState, unlike Generator, promises the same stream in every NumPy release.
    random = np.random.RandomState([order.seed, order.epoch])
    return np.stack([random.permutation(some) for some in stretches.reshape(-1, units)], axis=1)
