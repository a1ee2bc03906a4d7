"""Turns each list of embedding rows into one fixed-size vector."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import tensorflow as tf

from zoo.ops.library import kernels, using_twins
from zoo.ops.lists import IdLists


class Combiner(NamedTuple):
    """For rows x with weights w (1 by default); an empty list gives zeros.

    sum: Σwx    mean: Σwx / Σw    sqrtn: Σwx / √Σw²
    concat: the first `length` of wx, side by side, padded with zeros
    """

    name: str
    length: int = 1


def pool(
    table: tf.Tensor, lists: IdLists, combiners: Sequence[Combiner], num_rows: tf.Tensor
) -> tf.Tensor:
    """Pools the rows of `table` [keys, dim] that `lists` points at, with a combiner per feature.

    Returns [num_rows, dim * Σlength]. The gradient goes to `table` alone.
    """
    if using_twins():
        pooled = _pool_twin(table, lists, combiners, num_rows)
    else:
        names, lengths = zip(*combiners, strict=True)
        pooled = kernels().zoo_pool(table, *lists, num_rows, combiners=names, lengths=lengths)
    pooled.set_shape([None, table.shape[1] * sum(combiner.length for combiner in combiners)])
    return pooled


@tf.RegisterGradient("ZooPool")
def _pool_gradient(op: tf.Operation, gradient: tf.Tensor) -> list[tf.Tensor | None]:
    attributes = {name: op.get_attr(name) for name in ("combiners", "lengths")}
    table_gradient = kernels().zoo_pool_grad(*op.inputs, gradient, **attributes)
    table_gradient.set_shape(op.inputs[0].shape)
    return [table_gradient, None, None, None, None]


def _pool_twin(
    table: tf.Tensor, lists: IdLists, combiners: Sequence[Combiner], num_rows: tf.Tensor
) -> tf.Tensor:
    """An export's latency is mostly its number of ops, so it has only those that it needs."""
    owner, names = lists.list_of_value(), {combiner.name for combiner in combiners}
    feature, row = lists.places(num_rows)
    weights = lists.weights if lists.weighted else tf.ones_like(owner, tf.float32)

    def where_it_is(name: str, values: tf.Tensor, otherwise: tf.Tensor) -> tf.Tensor:
        if names == {name}:
            return values
        uses = tf.gather([combiner.name == name for combiner in combiners], feature)
        return tf.where(uses, values, otherwise)

    def list_total(terms: tf.Tensor) -> tf.Tensor:
        return tf.gather(tf.math.unsorted_segment_sum(terms, owner, tf.size(lists.offsets)), owner)

    terms, divisor = tf.gather(table, lists.values), 1.0
    if "mean" in names:
        divisor = where_it_is("mean", list_total(weights), divisor)
    if "sqrtn" in names:
        divisor = where_it_is("sqrtn", tf.sqrt(list_total(tf.square(weights))), divisor)
    if lists.weighted or names & {"mean", "sqrtn"}:
        terms *= tf.math.divide_no_nan(weights, divisor)[:, None]

    lengths = [combiner.length for combiner in combiners]
    *starts, slots = itertools.accumulate(lengths, initial=0)
    slot = row * slots + tf.gather(starts, feature)
    if "concat" in names:
        place = where_it_is("concat", tf.range(tf.size(owner)) - tf.gather(lists.offsets, owner), 0)
        slot = tf.where(place < tf.gather(lengths, feature), slot + place, -1)  # -1 drops the term.
    pooled = tf.math.unsorted_segment_sum(terms, slot, num_rows * slots)
    return tf.reshape(pooled, [num_rows, slots * table.shape[1]])


def take_rows(table: tf.Tensor, rows: tf.Tensor, weights: tf.Tensor = None) -> tf.Tensor:
    """These rows of the table, each times its weight. `tf.gather` has a slow, sparse gradient."""
    count = tf.size(rows)
    lists = IdLists(rows, tf.range(count + 1), tf.zeros([0]) if weights is None else weights)
    if not using_twins():
        return pool(table, lists, [Combiner("sum")], count)
    found = tf.gather(table, rows)
    return found * lists.weights[:, None] if lists.weighted else found
