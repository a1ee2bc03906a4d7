"""Activations with weights of their own."""

import tensorflow as tf
import tf_keras as keras

from zoo.ops.dice import dice
from zoo.ops.library import using_twins


class Dice(keras.layers.Layer):
    """p * x + (1 - p) * slope * x, with p = sigmoid((x - mean) / deviation) (Zhou et al., 2018).

    Training uses the batch's statistics; evaluation uses their moving averages.

    It takes and gives [samples, width].

    Example:
        hidden = zoo.layers.Dice()(zoo.layers.SharedDense(64)(features))
    """

    def __init__(self, **kwargs: object) -> None:
        super().__init__(**kwargs)
        self.normalize = keras.layers.BatchNormalization(
            momentum=0.9, epsilon=1e-8, center=False, scale=False
        )

    def build(self, shape: tf.TensorShape) -> None:
        self.slopes = self.add_weight("slopes", [shape[-1]], initializer="zeros")

    def call(self, inputs: tf.Tensor, training: bool = False) -> tf.Tensor:
        normalize = self.normalize
        fits = inputs.shape.rank == 2 and inputs.dtype == tf.float32
        if not (training and fits and normalize.trainable and normalize.built) or using_twins():
            gate = tf.sigmoid(normalize(inputs, training=training))
            return inputs * (self.slopes + gate * (1 - self.slopes))
        outputs, *found = dice(inputs, self.slopes, normalize.epsilon)
        for average, now in zip(
            (normalize.moving_mean, normalize.moving_variance), found, strict=True
        ):
            average.assign_sub((average - now) * (1 - normalize.momentum))
        return outputs


def activation_layer(name: str) -> keras.layers.Layer:
    """`dice`, `prelu`, or any activation that Keras knows."""
    if name == "dice":
        return Dice()
    return keras.layers.PReLU() if name == "prelu" else keras.layers.Activation(name)
