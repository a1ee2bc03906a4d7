"""DLRM (Naumov et al., 2019).

numbers ─ bottom MLP ─┬───────────────────────────┬─ top MLP
embeddings ───────────┴─ each pair's dot product ─┘
"""

import itertools
from collections.abc import Callable, Sequence

import tensorflow as tf
import tf_keras as keras

from zoo.layers.dense import MLP
from zoo.layers.features import Features, name_axis

_BOTTOM_UNITS = 64


class DLRM(keras.layers.Layer):
    """It takes Features whose embeddings have one width, and gives [samples, units[-1]]."""

    def __init__(self, units: Sequence[int], mlp: Callable[..., MLP] = MLP) -> None:
        super().__init__()
        self.top = mlp(units)

    def call(self, features: Features) -> tf.Tensor:
        fields, names, dim = features.stacked(), features.field_names, features.dim
        if not hasattr(self, "bottom"):
            self.bottom = MLP([_BOTTOM_UNITS, dim])
        # The 1 lets it start even where there are no numbers.
        numbers = tf.pad(features.concat()[:, len(names) * dim :], [[0, 0], [0, 1]], "constant", 1)
        bottom = self.bottom(numbers)
        fields, names = tf.concat([fields, bottom[:, None]], 1), [*names, ""]
        pairs = list(itertools.combinations(range(len(names)), 2))
        dots = tf.reshape(tf.matmul(fields, fields, transpose_b=True), [-1, len(names) ** 2])
        dots = tf.gather(dots, [i * len(names) + j for i, j in pairs], axis=1)
        # Without numbers it is the same in every sample, and would only switch the top's units off.
        hidden = self.top(tf.concat([dots, bottom * float(bool(features.number_names))], 1))

        columns = [repr(sorted([names[i], names[j]])) for i, j in pairs]
        name_axis(self.top.stack[0].kernel, 0, [*columns, *map(str, range(dim))])
        name_axis(self.bottom.stack[0].kernel, 0, [*features.number_names, ""])
        return hidden
