"""DIN's local activation unit, over ragged histories that samples share."""

from collections.abc import Sequence
from typing import NamedTuple

import tensorflow as tf

from zoo.ops.library import kernels, using_twins

_LANES = 8  # The kernel works on widths that are multiples of this.
_MOST_KEPT = 1 << 26  # Activations. Of more, the gradient works them out again.


class UnitLayer(NamedTuple):
    kernel: tf.Tensor  # [inputs, units]; in the first layer, the key's part
    bias: tf.Tensor  # [units]
    slopes: tf.Tensor  # [units], for PReLU


class Unit(NamedTuple):
    """The weight of a key k for a query q, with f a sigmoid or PReLU:

    h = f(q @ query_kernel + k @ kernel + (q * k) @ product_kernel + bias), then
    h = f(h @ kernel + bias) for each further layer, and the weight is h · head + head_bias.
    """

    layers: Sequence[UnitLayer]
    query_kernel: tf.Tensor
    product_kernel: tf.Tensor
    head: tf.Tensor
    head_bias: tf.Tensor
    prelu: bool
    softmax: bool  # Over each history.


def attend(
    queries: tf.Tensor,
    keys: tf.Tensor,
    offsets: tf.Tensor,
    row_of: tf.Tensor,
    unit: Unit,
    *,
    training: bool = False,
) -> tuple[tf.Tensor, tf.Tensor]:
    """Sample s has the query `queries[s]` and, with r = row_of[s], keys[offsets[r]:offsets[r + 1]].

    Returns each sample's weighted sum of keys, [samples, dim], and all the weights in one vector,
    sample by sample. No gradient flows back from the weights. `training` makes the gradient faster.
    """
    if using_twins():
        return _attend_twin(queries, keys, offsets, row_of, unit)
    floats = [_padded(queries, 1), _padded(keys, 1), _padded(unit.product_kernel, 0, 1)]
    floats += [_padded(unit.head, 0), unit.head_bias]
    first = unit.layers[0]._replace(bias=_query_terms(queries, unit))
    for kernel, bias, slopes in (first, *unit.layers[1:]):
        floats += [_padded(kernel, 0, 1), _padded(bias, bias.shape.rank - 1), _padded(slopes, 0)]
    options = unit.prelu, unit.softmax, _MOST_KEPT * training
    pooled, weights, _ = kernels().zoo_attend(floats, offsets, row_of, *options)
    pooled.set_shape(floats[0].shape)
    weights.set_shape([None])
    return pooled[:, : queries.shape[1]], tf.stop_gradient(weights)


def _query_terms(queries: tf.Tensor, unit: Unit) -> tf.Tensor:
    return tf.matmul(queries, unit.query_kernel) + unit.layers[0].bias


def _padded(values: tf.Tensor, *axes: int) -> tf.Tensor:
    widths = [[0, -size % _LANES if axis in axes else 0] for axis, size in enumerate(values.shape)]
    return tf.pad(values, widths) if any(map(any, widths)) else tf.convert_to_tensor(values)


@tf.RegisterGradient("ZooAttend")
def _attend_gradient(
    op: tf.Operation, gradient: tf.Tensor, *_: tf.Tensor
) -> list[tf.Tensor | None]:
    *floats, offsets, row_of = op.inputs
    options = op.get_attr("prelu"), op.get_attr("softmax")
    gradients = kernels().zoo_attend_grad(
        floats, offsets, row_of, op.outputs[2], gradient, *options
    )
    for one, of in zip(gradients, floats, strict=True):
        one.set_shape(of.shape)
    return [*gradients, None, None]


def _attend_twin(
    queries: tf.Tensor, keys: tf.Tensor, offsets: tf.Tensor, row_of: tf.Tensor, unit: Unit
) -> tuple[tf.Tensor, tf.Tensor]:
    pooled, weights = tf.cond(
        (tf.size(offsets) == 2) & (tf.size(keys) > 0),  # oneDNN aborts on a product of no columns.
        lambda: _attend_to_one(queries, keys, unit),
        lambda: _attend_to_many(queries, keys, offsets, row_of, unit),
    )
    pooled.set_shape(queries.shape)
    return pooled, tf.stop_gradient(weights)


def _attend_to_many(
    queries: tf.Tensor, keys: tf.Tensor, offsets: tf.Tensor, row_of: tf.Tensor, unit: Unit
) -> tuple[tf.Tensor, tf.Tensor]:
    samples, starts = tf.size(row_of), tf.gather(offsets, row_of)
    lengths = tf.gather(offsets, row_of + 1) - starts
    ends = tf.cumsum(lengths)
    pair = tf.range(tf.reduce_sum(lengths))
    sample = tf.searchsorted(ends, pair, side="right")
    item = pair + tf.gather(starts + lengths - ends, sample)
    key, first = tf.gather(keys, item), unit.layers[0]
    sums = tf.matmul(tf.gather(queries, sample) * key, unit.product_kernel)
    sums += tf.gather(tf.matmul(keys, first.kernel), item)
    sums += tf.gather(_query_terms(queries, unit), sample)
    weights = _scores(sums, unit)
    if unit.softmax:
        largest = tf.math.unsorted_segment_max(tf.stop_gradient(weights), sample, samples)
        weights = tf.exp(weights - tf.gather(largest, sample))
        weights /= tf.gather(tf.math.unsorted_segment_sum(weights, sample, samples), sample)
    return tf.math.unsorted_segment_sum(weights[:, None] * key, sample, samples), weights


def _attend_to_one(queries: tf.Tensor, keys: tf.Tensor, unit: Unit) -> tuple[tf.Tensor, tf.Tensor]:
    """One user's candidates all have the same keys, so one product gives all the first sums."""
    first, (dim, units) = unit.layers[0], unit.product_kernel.shape
    samples, length = tf.shape(queries)[0], tf.shape(keys)[0]
    of_query = tf.transpose(keys)[:, :, None] * unit.product_kernel[:, None]
    of_query += unit.query_kernel[:, None]
    sums = tf.matmul(queries, tf.reshape(of_query, [dim, length * units]))
    sums = tf.nn.bias_add(sums, tf.reshape(tf.matmul(keys, first.kernel) + first.bias, [-1]))
    weights = tf.reshape(_scores(tf.reshape(sums, [-1, units]), unit), [samples, length])
    weights = tf.nn.softmax(weights) if unit.softmax else weights
    return tf.matmul(weights, keys), tf.reshape(weights, [-1])


def _scores(sums: tf.Tensor, unit: Unit) -> tf.Tensor:
    """From the first layer's sums, [pairs, units], to the weights before any softmax."""
    for number, (kernel, bias, slopes) in enumerate(unit.layers):
        sums = tf.nn.bias_add(tf.matmul(sums, kernel), bias) if number else sums
        sums = (
            tf.maximum(sums, 0) + slopes * tf.minimum(sums, 0) if unit.prelu else tf.sigmoid(sums)
        )
    return tf.linalg.matvec(sums, unit.head) + unit.head_bias
