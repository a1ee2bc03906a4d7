"""The twin of a Table's pull: a read-only copy that stock TensorFlow ops can search."""

import numpy as np
import tensorflow as tf

from zoo.embedding.table import Table


class FrozenTable(tf.Module):
    """Sorted keys and their weights, in variables, which keeps them out of the 2 GB graph limit."""

    def __init__(self, table: Table) -> None:
        super().__init__()
        self._widths = tuple(part.width for part in table.parts)
        found = []
        for keys, rows in table.scan():
            weights = np.concatenate(table.weights_in(rows), axis=1)
            kept = weights.any(axis=1)  # An absent key reads as zeros anyway.
            found.append((keys[kept], weights[kept]))
        # A last row of zeros, under the largest key, ends every search inside the arrays and
        # answers for absent keys. A real row with that key sorts before it.
        found.append(([np.iinfo(np.int64).max], np.zeros([1, sum(self._widths)], np.float32)))
        keys, weights = map(np.concatenate, zip(*found, strict=True))
        del found
        order = np.argsort(keys, kind="stable")
        weights = weights[order]
        self.keys = tf.Variable(keys[order], trainable=False, name="keys")
        self.weights = tf.Variable(weights, trainable=False, name="weights")

    def pull(self, keys: tf.Tensor, training: bool = False) -> list[tf.Tensor]:
        # Gathering from the variable as well as reading it would copy it on every request.
        known = self.keys.read_value()
        at = tf.searchsorted(known[None], keys[None], out_type=tf.int64)[0]
        at = tf.where(tf.gather(known, at) == keys, at, tf.size(known, tf.int64) - 1)
        return tf.split(tf.gather(self.weights.read_value(), at), list(self._widths), axis=1)
