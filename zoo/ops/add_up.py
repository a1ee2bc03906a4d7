"""Each row's sum of embeddings over all its features, as the wide and FM terms need it."""

from collections.abc import Sequence

import tensorflow as tf

from zoo.ops.library import kernels, using_twins
from zoo.ops.lists import IdLists
from zoo.ops.pool import take_rows


def add_up(
    table: tf.Tensor,
    lists: Sequence[IdLists],
    features: Sequence[int],
    num_rows: tf.Tensor,
    *,
    squares: bool = False,
) -> list[tf.Tensor]:
    """Σwx over the rows x of `table` that the lists point at, and Σ(wx)² too if asked for.

    `features` says how many each IdLists has. The results are [num_rows, dim].
    """
    if using_twins():
        return _add_up_twin(table, lists, num_rows, squares)
    found = kernels().zoo_sum_rows(
        table, *zip(*lists, strict=True), num_rows, features, 1 + squares
    )
    return [tf.ensure_shape(one, [None, table.shape[1]]) for one in found]


@tf.RegisterGradient("ZooSumRows")
def _gradient(op: tf.Operation, *gradients: tf.Tensor) -> list[tf.Tensor | None]:
    (table, *rest, num_rows), count = op.inputs, op.get_attr("N")
    lists = [rest[start : start + count] for start in range(0, len(rest), count)]
    found = kernels().zoo_sum_rows_grad(table, *lists, num_rows, gradients, op.get_attr("features"))
    found.set_shape(table.shape)
    return [found, *[None] * (len(rest) + 1)]


def _add_up_twin(
    table: tf.Tensor, lists: Sequence[IdLists], num_rows: tf.Tensor, squares: bool
) -> list[tf.Tensor]:
    sums = []
    for some in lists:
        terms, (_, row) = take_rows(table, some.values, some.weights), some.places(num_rows)
        powers = [terms, tf.square(terms)] if squares else [terms]
        sums.append([tf.math.unsorted_segment_sum(one, row, num_rows) for one in powers])
    return [tf.add_n(each) for each in zip(*sums, strict=True)]
