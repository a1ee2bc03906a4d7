"""Dice in training, as one op each way. Its twin is in `zoo.layers.Dice`."""

import tensorflow as tf

from zoo.ops.library import kernels


def dice(inputs: tf.Tensor, slopes: tf.Tensor, epsilon: float) -> tuple[tf.Tensor, ...]:
    """The outputs, [rows, width], and each column's mean and variance, which take no gradient."""
    outputs, _, means, variances = kernels().zoo_dice(inputs, slopes, epsilon)
    outputs.set_shape(inputs.shape)
    return outputs, *(tf.stop_gradient(tf.reshape(one, slopes.shape)) for one in (means, variances))


@tf.RegisterGradient("ZooDice")
def _dice_gradient(op: tf.Operation, gradient: tf.Tensor, *_: tf.Tensor) -> list[tf.Tensor]:
    gradients = kernels().zoo_dice_grad(
        *op.inputs, *op.outputs[1:], gradient, op.get_attr("epsilon")
    )
    for one, of in zip(gradients, op.inputs, strict=True):
        one.set_shape(of.shape)
    return list(gradients)
