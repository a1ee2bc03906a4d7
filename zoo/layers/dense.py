"""Dense layers whose first product is taken once per shared row."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import tensorflow as tf
import tf_keras as keras

from zoo.layers.activations import activation_layer
from zoo.layers.features import Features, name_axis, rows_of

Inputs: TypeAlias = Features | tf.Tensor | Sequence[Features | tf.Tensor]


class SharedDense(keras.layers.Layer):
    """`Dense(units)(features.concat())`, without making that concatenation:

        [user, ad] @ W + b  =  expand(user @ W_user) + ad @ W_ad + b

    It takes Features, a [samples, width] tensor, or a list of these to be set side by side.

    Args:
        units: It gives [samples, units].

    Example:
        hidden = zoo.layers.SharedDense(64)([features, interest])
    """

    def __init__(self, units: int, **kwargs: object) -> None:
        super().__init__(**kwargs)
        self.units = units
        self.kernel: tf.Variable | None = None

    def call(self, inputs: Inputs) -> tf.Tensor:
        parts: Any = inputs if isinstance(inputs, list | tuple) else [inputs]
        widths = [part.width if isinstance(part, Features) else part.shape[-1] for part in parts]
        if self.kernel is None:  # Keras cannot tell `build` the shape of Features.
            self.kernel = self.add_weight("kernel", [sum(widths), self.units])
            self.bias = self.add_weight("bias", [self.units], initializer="zeros")
            if any(isinstance(part, Features) for part in parts):
                each = [
                    getattr(p, "column_names", range(n)) for p, n in zip(parts, widths, strict=True)
                ]
                name_axis(
                    self.kernel, 0, [f"{at} {n}" for at, some in enumerate(each) for n in some]
                )
        kernels = tf.split(self.kernel, widths) if len(parts) > 1 else [self.kernel]
        products = [self._multiply(*pair) for pair in zip(parts, kernels, strict=True)]
        return tf.nn.bias_add(tf.add_n(products), self.bias)

    def _multiply(self, inputs: Features | tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
        if not isinstance(inputs, Features):
            return tf.matmul(inputs, kernel)
        pairs = zip(inputs.pieces, rows_of(kernel, inputs.pieces), strict=True)
        terms = [(piece.table, tf.matmul(piece.values, rows)) for piece, rows in pairs]
        return inputs.total(terms, self.units)


class MLP(keras.layers.Layer):
    """A stack of dense layers, each followed by batch norm, the activation and dropout.

    It takes Features, a [samples, width] tensor, or a list of these. It gives [samples, units[-1]].

    Args:
        units: Each layer's width.
        activation: `dice`, `prelu`, or any that Keras knows.
        dropout: The share of each layer's outputs that training drops.
        batch_norm: Whether to normalise before each activation.

    Example:
        hidden = zoo.layers.MLP([128, 64], dropout=0.1)(features)
    """

    def __init__(
        self,
        units: Sequence[int],
        activation: str = "relu",
        *,
        dropout: float = 0.0,
        batch_norm: bool = False,
        **kwargs: object,
    ) -> None:
        super().__init__(**kwargs)
        self.stack: list[keras.layers.Layer] = []
        for size in units:
            self.stack.append(keras.layers.Dense(size) if self.stack else SharedDense(size))
            if batch_norm:
                self.stack.append(keras.layers.BatchNormalization(momentum=0.9))
            self.stack.append(activation_layer(activation))
            if dropout:
                self.stack.append(keras.layers.Dropout(dropout))

    def call(self, inputs: Inputs) -> tf.Tensor:
        for layer in self.stack:
            inputs = layer(inputs)
        return inputs
