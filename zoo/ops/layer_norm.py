"""Layer normalisation over the last axis."""

import tensorflow as tf

from zoo.ops.library import kernels, using_twins


def layer_norm(
    inputs: tf.Tensor, gamma: tf.Tensor, beta: tf.Tensor | None, epsilon: float
) -> tf.Tensor:
    """Without a `beta` it is T5's, which subtracts no mean either."""
    if using_twins() or inputs.shape.rank != 2:
        if beta is not None:
            return tf.nn.bias_add(standardised(inputs, epsilon) * gamma, beta)
        return _by_root_mean_square(inputs, epsilon) * gamma
    shift = tf.zeros(gamma.shape) if beta is None else beta
    outputs = kernels().zoo_normalise(inputs, gamma, shift, epsilon, beta is not None)
    outputs.set_shape(inputs.shape)
    return outputs


@tf.RegisterGradient("ZooNormalise")
def _layer_norm_gradient(op: tf.Operation, gradient: tf.Tensor) -> list[tf.Tensor]:
    (inputs, gamma, _), options = op.inputs, map(op.get_attr, ("epsilon", "centered"))
    of_inputs, of_weights = kernels().zoo_normalise_grad(inputs, gamma, gradient, *options)
    of_inputs.set_shape(inputs.shape)
    of_weights.set_shape([2, *gamma.shape])
    return [of_inputs, *tf.unstack(of_weights)]


def standardised(inputs: tf.Tensor, epsilon: float) -> tf.Tensor:
    return _by_root_mean_square(inputs - tf.reduce_mean(inputs, -1, keepdims=True), epsilon)


def _by_root_mean_square(inputs: tf.Tensor, epsilon: float) -> tf.Tensor:
    return inputs * tf.math.rsqrt(tf.reduce_mean(tf.square(inputs), -1, keepdims=True) + epsilon)
