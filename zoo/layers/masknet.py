"""MaskNet (Wang et al., 2021), in its serial form. A block for each of the tower's layers:

all the features ─ a small net ─ mask ─┐
the last block's output ────────────── * ─ dense ─ layer norm ─ relu
"""

from collections.abc import Callable, Sequence

import tensorflow as tf
import tf_keras as keras

from zoo.layers.dense import MLP
from zoo.layers.features import Features, name_axis
from zoo.layers.transformer import LayerNorm

_MASK_UNITS = 64
_EPSILON = 0.1  # New embeddings are small noise, which must not be scaled up to 1.


class Mask(keras.layers.Layer):
    """From Features, a factor for each of `width` columns. They start near 1."""

    def __init__(self, width: int, mlp: Callable[..., MLP]) -> None:
        super().__init__()
        self.hidden = mlp([_MASK_UNITS])
        self.factors = keras.layers.Dense(width, kernel_initializer="zeros")

    def call(self, features: Features) -> tf.Tensor:
        return 1 + self.factors(self.hidden(features))

    def name_columns(self, names: Sequence[str]) -> None:
        name_axis(self.factors.kernel, 1, names)
        name_axis(self.factors.bias, 0, names)


class MaskNet(keras.layers.Layer):
    """It takes Features, and gives [samples, units[-1]]."""

    def __init__(self, units: Sequence[int], mlp: Callable[..., MLP] = MLP) -> None:
        super().__init__()
        self.units, self._mlp = tuple(units), mlp
        self.masks: list[Mask] = []
        self.dense = [keras.layers.Dense(size, use_bias=False) for size in units]
        self.norms = [LayerNorm(_EPSILON) for _ in units]

    def call(self, features: Features) -> tf.Tensor:
        if not self.masks:
            self.masks.extend(Mask(one, self._mlp) for one in (features.width, *self.units[:-1]))
        hidden = features.concat()
        for mask, dense, norm in zip(self.masks, self.dense, self.norms, strict=True):
            hidden = tf.nn.relu(norm(dense(mask(features) * hidden)))
        self.masks[0].name_columns(features.column_names)
        name_axis(self.dense[0].kernel, 0, features.column_names)
        return hidden
