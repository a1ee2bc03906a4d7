"""The twin of a Table's pull: a read-only copy that stock TensorFlow ops can search."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np
import tensorflow as tf

Rows = tuple[np.ndarray, np.ndarray]  # Keys, and their weights as float32.
LAST_KEY = np.iinfo(np.int64).max
_INT8_TOP = np.float32(127)


class RowFormat(NamedTuple):
    """How an export stores a row. In int8, each part has a scale of its own."""

    widths: list[int]
    precision: str

    @property
    def dtype(self) -> type:
        """Of a row that is not packed. In `int64` it holds no weights, but words."""
        return np.int64 if self.precision == "int64" else np.float32

    def pack(self, weights: np.ndarray) -> dict[str, np.ndarray]:
        if self.precision == "int64":
            return {"weights": weights}
        if self.precision != "int8":
            limit = np.finfo(self.precision).max
            if self.precision == "float32" and np.isfinite(weights).all():
                return {"weights": weights}
            return {"weights": np.clip(weights, -limit, limit).astype(self.precision, copy=False)}
        starts = np.cumsum([0, *self.widths[:-1]])
        scales = np.maximum.reduceat(np.abs(weights), starts, axis=1) / _INT8_TOP
        steps = np.repeat(np.where(scales > 0, scales, 1), self.widths, axis=1)
        whole = np.clip(np.rint(weights / steps), -_INT8_TOP, _INT8_TOP)
        return {"weights": whole.astype(np.int8), "scales": scales}

    def unpack(self, packed: Mapping[str, np.ndarray]) -> np.ndarray:
        weights: np.ndarray = packed["weights"].astype(self.dtype, copy=False)
        if self.precision != "int8":
            return weights
        return weights * np.repeat(packed["scales"], self.widths, axis=1)

    def arrays(self, chunks: Iterable[Rows]) -> dict[str, np.ndarray]:
        """Sorted by key, and without the rows of zeros, as an absent key reads so anyway."""
        found = []
        for keys, weights in chunks:
            if not (kept := weights.any(axis=1)).all():
                keys, weights = keys[kept], weights[kept]
            found.append({"keys": keys, **self.pack(weights)})
        keys, weights = self.last_row()
        found.append({"keys": keys, **self.pack(weights)})
        keys = np.concatenate([some["keys"] for some in found])
        is_sorted = (keys[1:] >= keys[:-1]).all()  # As a catalogue is. It saves a copy.
        order = slice(None) if is_sorted else np.argsort(keys, kind="stable")
        return {n: np.concatenate([some.pop(n) for some in found])[order] for n in list(found[0])}

    def last_row(self) -> Rows:
        """It ends every search inside the arrays. A real row with its key sorts before it."""
        return np.array([LAST_KEY]), np.zeros([1, sum(self.widths)], self.dtype)


def resizable(array: np.ndarray) -> tf.Variable:
    return tf.Variable(array, trainable=False, shape=[None, *array.shape[1:]])


def search(known: tf.Tensor, keys: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Where the keys are, or else the last row; and whether they were found."""
    last = tf.size(known, tf.int64) - 1
    at = tf.searchsorted(known[None], keys[None], out_type=tf.int64)[0]
    found = (tf.gather(known, at) == keys) & (at < last)
    return tf.where(found, at, last), found


class FrozenTable(tf.Module):
    """Sorted keys and their weights, in variables, which keeps them out of the 2 GB graph limit.

    A server puts the rows of deltas in `new_keys` and `new_weights`, which are searched first.
    """

    def __init__(self, chunks: Iterable[Rows], format: RowFormat) -> None:
        super().__init__()
        self._widths, arrays = tuple(format.widths), format.arrays(chunks)
        self.keys, self.weights = resizable(arrays["keys"]), resizable(arrays.pop("weights"))
        self.scales = resizable(arrays["scales"]) if "scales" in arrays else None
        self.new_keys, self.new_weights = map(resizable, format.last_row())

    @property
    def widths(self) -> list[int]:
        return list(self._widths)

    def pull(self, keys: tf.Tensor, training: bool = False) -> list[tf.Tensor]:
        # Gathering from the variable as well as reading it would copy it on every request.
        at, _ = search(self.keys.read_value(), keys)
        weights = tf.cast(tf.gather(self.weights.read_value(), at), self.new_weights.dtype)
        if self.scales is not None:
            part_of = np.repeat(np.arange(len(self._widths)), self._widths)
            weights *= tf.gather(tf.gather(self.scales.read_value(), at), part_of, axis=1)
        at, is_new = search(self.new_keys.read_value(), keys)
        weights = tf.where(is_new[:, None], tf.gather(self.new_weights.read_value(), at), weights)
        return tf.split(weights, self.widths, axis=1)
