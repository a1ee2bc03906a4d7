"""FinalMLP (Mao et al., 2023).

          ┌─ * its gate ─ MLP ─ a ─┐
features ─┤                        ├─ a, b and the terms of a @ W @ b
          └─ * its gate ─ MLP ─ b ─┘
"""

from collections.abc import Callable, Sequence

import tensorflow as tf
import tf_keras as keras

from zoo.layers.dense import MLP
from zoo.layers.features import Features, name_axis
from zoo.layers.masknet import Mask


class FinalMLP(keras.layers.Layer):
    """It takes Features, and gives [samples, 3 * units[-1]], for a head to add up."""

    def __init__(self, units: Sequence[int], mlp: Callable[..., MLP] = MLP) -> None:
        super().__init__()
        self._mlp, self.streams = mlp, [mlp(units), mlp(units)]
        self.gates: list[Mask] = []
        self.bilinear = keras.layers.Dense(units[-1], use_bias=False)

    def call(self, features: Features) -> tf.Tensor:
        if not self.gates:
            self.gates.extend(Mask(features.width, self._mlp) for _ in self.streams)
        inputs, outputs = features.concat(), []
        for gate, stream in zip(self.gates, self.streams, strict=True):
            outputs.append(stream(inputs * (2 * tf.sigmoid(gate(features) - 1))))
            gate.name_columns(features.column_names)
            name_axis(stream.stack[0].kernel, 0, features.column_names)
        one, other = outputs
        return tf.concat([one, other, self.bilinear(one) * other], 1)
