"""For each of several labels, a small tower on embeddings that it has to itself.

A common label's gradients decide what shared embeddings hold, and their optimizer's step sizes too.
A rare label, such as a conversion, then learns little about any one id.
"""

from collections.abc import Sequence

import tensorflow as tf
import tf_keras as keras

from zoo.layers.dense import MLP
from zoo.layers.features import Features

_UNITS = (64, 32)


def own_part(label: int) -> str:
    return f"own_{label}"


class OwnTowers(keras.layers.Layer):
    """It takes Features whose rows have each `own_part`, and gives [samples, sum(widths)]."""

    def __init__(self, widths: Sequence[int]) -> None:
        super().__init__()
        self.towers = [MLP(_UNITS) for _ in widths]
        self.heads = [keras.layers.Dense(width) for width in widths]

    def call(self, features: Features) -> tf.Tensor:
        ends = enumerate(zip(self.towers, self.heads, strict=True))
        return tf.concat([head(mlp(features.of_part(own_part(i)))) for i, (mlp, head) in ends], 1)
