"""The local activation unit of DIN (Zhou et al., 2018)."""

from collections.abc import Sequence

import tensorflow as tf
import tf_keras as keras

from zoo.core.errors import unknown
from zoo.layers.features import History
from zoo.ops.attention import Unit, UnitLayer, attend


class LocalActivation(keras.layers.Layer):
    """DIN's attention: Σ_j a(q, k_j) k_j over a history's items k_j, for a query q.

    The weight a is a small net on [q, k, q * k]. Some versions also give it q - k, which adds
    nothing to a linear layer.

    It takes a query, [samples, dim], and a history. It gives the sum, [samples, dim], which is
    zeros for an empty history, and a ragged row of the weights for each sample.

    Args:
        units: The widths of the net's hidden layers.
        activation: `sigmoid` or `prelu`.
        softmax: Makes each history's weights add up to 1.

    Example:
        attention = zoo.layers.LocalActivation([32])
        interest, weights = attention(features["item"], features.history("seen"))
    """

    def __init__(
        self,
        units: Sequence[int] = (80, 40),
        activation: str = "sigmoid",
        *,
        softmax: bool = False,
        **kwargs: object,
    ) -> None:
        super().__init__(**kwargs)
        if activation not in ("sigmoid", "prelu"):
            raise unknown("attention activation", activation, ["sigmoid", "prelu"])
        self.units, self.prelu, self.softmax = tuple(units), activation == "prelu", softmax

    def build(self, query_shape: tf.TensorShape) -> None:
        sizes = list(enumerate(zip((3 * query_shape[1], *self.units), self.units, strict=False)))
        self.kernels = [self.add_weight(f"kernel_{i}", shape) for i, shape in sizes]
        self.biases = [
            self.add_weight(f"bias_{i}", [n], initializer="zeros") for i, (_, n) in sizes
        ]
        quarter = keras.initializers.Constant(0.25)
        self.slopes = [
            self.add_weight(f"slopes_{i}", [n], initializer=quarter, trainable=self.prelu)
            for i, (_, n) in sizes
        ]
        self.head = self.add_weight("head", [self.units[-1], 1])
        self.head_bias = self.add_weight("head_bias", [], initializer="zeros")

    def call(
        self, query: tf.Tensor, history: History, training: bool | None = None
    ) -> tuple[tf.Tensor, tf.RaggedTensor]:
        of_query, of_key, of_product = tf.split(self.kernels[0], 3)
        kernels = [of_key, *self.kernels[1:]]
        layers = list(map(UnitLayer, kernels, self.biases, self.slopes))
        head = self.head[:, 0], self.head_bias
        unit = Unit(layers, of_query, of_product, *head, self.prelu, self.softmax)
        pooled, weights = attend(
            query, history.keys, history.offsets, history.row_of, unit, training=bool(training)
        )
        return pooled, tf.RaggedTensor.from_row_lengths(weights, history.lengths, validate=False)
