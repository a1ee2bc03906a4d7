"""Dense layers whose input is never put together: it is read straight from the pulled rows.

Its twin is the Keras layers of `zoo.layers.MLP`, one after the other.
"""

from collections.abc import Sequence
from typing import NamedTuple

import tensorflow as tf

from zoo.ops.library import kernels

ACTIVATIONS = ("linear", "relu", "sigmoid", "tanh")


class Fields(NamedTuple):
    """Some columns of the input. There, sample s has:

    matrix[s]          without `rows`
    matrix[rows[s]]    without `offsets`
    or, side by side, the sum of the rows in each of its lists, as IdLists has them.
    """

    matrix: tf.Tensor
    columns: Sequence[int]  # Their rows of the first kernel.
    rows: tf.Tensor | None = None
    offsets: tf.Tensor | None = None
    is_constant: bool = False  # Then the matrix gets no gradient.


class Layer(NamedTuple):
    kernel: tf.Tensor
    bias: tf.Tensor
    mask: tf.Tensor | None = None  # Dropout's factors, [samples, units].


def run_tower(
    inputs: Sequence[Fields], samples: tf.Tensor, layers: Sequence[Layer], activation: str
) -> tf.Tensor:
    """h = activation(h @ kernel + bias) * mask for each layer. Returns [samples, last units]."""
    matrices = {id(one.matrix): one.matrix for one in inputs}  # Each gets one gradient.
    matrix_of = [list(matrices).index(id(one.matrix)) for one in inputs]
    nothing = tf.zeros([0], tf.int32)
    outputs, _ = kernels().zoo_run_tower(
        list(matrices.values()),
        [layer.kernel for layer in layers],
        [layer.bias for layer in layers],
        [tf.zeros([0, 0]) if layer.mask is None else layer.mask for layer in layers],
        [nothing if one.rows is None else one.rows for one in inputs],
        [nothing if one.offsets is None else one.offsets for one in inputs],
        samples,
        matrix_of=matrix_of,
        fields_of=[len(one.columns) // one.matrix.shape[1] for one in inputs],
        columns=[column for one in inputs for column in one.columns],
        constant=[at for at, one in zip(matrix_of, inputs, strict=True) if one.is_constant],
        activation=activation,
    )
    # An op, so that the graph optimizer knows the shape too. It warns of a softmax without one.
    return tf.ensure_shape(outputs, [None, layers[-1].kernel.shape[1]])


@tf.RegisterGradient("ZooRunTower")
def _tower_gradient(op: tf.Operation, gradient: tf.Tensor, _: tf.Tensor) -> list[tf.Tensor | None]:
    given = iter(op.inputs)
    lists = [[next(given) for _ in range(op.get_attr(size))] for size in "MLLLGG"]
    names = "matrix_of", "fields_of", "columns", "constant", "activation"
    found = kernels().zoo_run_tower_grad(
        *lists, next(given), op.outputs[1], gradient, **{name: op.get_attr(name) for name in names}
    )
    gradients: list[tf.Tensor | None] = [None] * len(op.inputs)
    for at, one in enumerate(tf.nest.flatten(found)):
        if at not in op.get_attr("constant"):
            one.set_shape(op.inputs[at].shape)
            gradients[at] = one
    return gradients
