"""A hash of each sample's features, by which to find the samples that repeat another."""

import numpy as np
from pandas.util import hash_array

from zoo.data.batch import Batch


def fingerprints(window: Batch) -> np.ndarray:
    """[samples], of a flat window. The order of a list's items does not count."""
    (table,), size = window.tables, len(window.weights)
    values, offsets, weights = map(np.asarray, table.lists)
    items = hash_array(values.view(np.uint64) + (_hashed(weights) if weights.size else 0))
    rows = [_sums(items, offsets), _hashed(np.asarray(table.numbers).T)]
    if window.pieces:
        rows.append(_sums(_hashed(window.pieces.ids), np.asarray(window.pieces.offsets)))
    cells = np.concatenate(rows)
    features = len(cells) // max(size, 1)
    # Hashed again with its feature's number, so that two features cannot trade their values.
    cells += np.repeat(_hashed(np.arange(features)), size)
    return hash_array(cells).reshape(features, size).sum(axis=0)


def _hashed(numbers: np.ndarray) -> np.ndarray:
    return hash_array(np.ravel(numbers))


def _sums(hashes: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Of each list, modulo 2^64."""
    return np.diff(np.insert(hashes.cumsum(), 0, 0)[offsets])
