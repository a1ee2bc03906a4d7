"""GELU of a matrix, by the error function."""

import tensorflow as tf

from zoo.ops.library import kernels, using_twins


def gelu(inputs: tf.Tensor) -> tf.Tensor:
    if using_twins():
        return tf.nn.gelu(inputs)
    outputs = kernels().zoo_apply_gelu(inputs)
    outputs.set_shape(inputs.shape)
    return outputs


@tf.RegisterGradient("ZooApplyGelu")
def _gelu_gradient(op: tf.Operation, gradient: tf.Tensor) -> tf.Tensor:
    of_inputs = kernels().zoo_apply_gelu_grad(op.inputs[0], gradient)
    of_inputs.set_shape(op.inputs[0].shape)
    return of_inputs
