"""Several features' id lists, packed into one values tensor and one offsets tensor."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import tensorflow as tf

from zoo.ops.library import is_ahead, kernels, using_twins


class IdLists(NamedTuple):
    """One list per feature and row, feature by feature. With 2 features and 2 rows:

                 item   tags
        row 0    7      1, 2         values   7 9 1 2
        row 1    9      (none)       offsets  0 1 2 4 4

    `weights` is parallel to `values`, or of size 0 where no feature has weights.
    """

    values: tf.Tensor
    offsets: tf.Tensor
    weights: tf.Tensor

    @classmethod
    def of(cls, values: tf.Tensor, lengths: tf.Tensor, weights: tf.Tensor = None) -> "IdLists":
        offsets = tf.concat([[0], tf.cumsum(tf.cast(lengths, tf.int32))], 0)
        return cls(values, offsets, tf.zeros([0]) if weights is None else weights)

    @property
    def weighted(self) -> bool:
        return self.weights.shape != [0]

    @property
    def lengths(self) -> tf.Tensor:
        return self.offsets[1:] - self.offsets[:-1]

    def list_of_value(self) -> tf.Tensor:
        """For each value, the number of the list that holds it."""
        return tf.searchsorted(self.offsets[1:], tf.range(tf.size(self.values)), side="right")

    def places(self, num_rows: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """For each value, its feature and its row."""
        owner, rows = self.list_of_value(), tf.maximum(num_rows, 1)
        return owner // rows, owner % rows

    def select(self, features: Sequence[int], num_features: int, num_rows: tf.Tensor) -> "IdLists":
        """The lists of some of the features."""
        if list(features) == list(range(num_features)):
            return self
        parts = []
        for first, end in runs(features) or [(0, 0)]:
            offsets = self.offsets[first * num_rows : end * num_rows + 1]
            span = slice(offsets[0], offsets[-1])
            weights = self.weights[span] if self.weighted else self.weights
            parts.append(IdLists(self.values[span], offsets - offsets[0], weights))
        return concat_lists(parts)

    def keep(self, mask: tf.Tensor) -> "IdLists":
        """Drops the values whose `mask` is false."""
        kept_before = tf.concat([[0], tf.cumsum(tf.cast(mask, tf.int32))], 0)
        weights = tf.boolean_mask(self.weights, mask) if self.weighted else self.weights
        values = tf.boolean_mask(self.values, mask)
        return IdLists(values, tf.gather(kept_before, self.offsets), weights)


def runs(numbers: Sequence[int]) -> list[tuple[int, int]]:
    """[0, 1, 2, 5] -> [(0, 3), (5, 6)]"""
    groups = itertools.groupby(enumerate(numbers), lambda pair: pair[1] - pair[0])
    stretches = [[number for _, number in group] for _, group in groups]
    return [(stretch[0], stretch[-1] + 1) for stretch in stretches]


def concat_lists(parts: Sequence[IdLists]) -> IdLists:
    """The features of all the parts, which have the same rows."""
    if not parts:
        return IdLists.of(tf.zeros([0], tf.int64), tf.zeros([0], tf.int32))
    if len(parts) == 1:
        return parts[0]
    weights = None
    if any(part.weighted for part in parts):
        weights = tf.concat(
            [part.weights if part.weighted else tf.ones_like(part.values, tf.float32)
             for part in parts], 0,
        )  # fmt: skip
    values = tf.concat([part.values for part in parts], 0)
    return IdLists.of(values, tf.concat([part.lengths for part in parts], 0), weights)


def append_rows(
    top: IdLists, bottom: IdLists, num_features: int, top_rows: tf.Tensor, bottom_rows: tf.Tensor
) -> IdLists:
    """The rows of both, which have the same features."""
    both = concat_lists([top, bottom])  # As if of one feature, whose rows are then reordered.
    if num_features <= 1:
        return both
    places = tf.range(num_features * (top_rows + bottom_rows))
    above, below = tf.split(places, num_features * tf.stack([top_rows, bottom_rows]), num=2)
    order = [
        tf.reshape(above, [num_features, top_rows]),
        tf.reshape(below, [num_features, bottom_rows]),
    ]
    return take_lists(both, tf.reshape(tf.concat(order, 1), [-1]), 1, tf.size(places))


def take_lists(
    lists: IdLists,
    rows: tf.Tensor,
    num_features: int,
    num_rows: tf.Tensor,
    single: Sequence[int] = (),
) -> IdLists:
    """The chosen rows of every feature. The `single` features have at most one id in a row."""
    if using_twins():
        return _take_lists_twin(lists, rows, num_features, num_rows)
    taken = kernels().zoo_take_lists(
        *lists, num_rows, rows, features=num_features, single=single, ahead=is_ahead()
    )
    return shaped_lists(*taken, weighted=lists.weighted)


def take_columns(columns: Sequence[tf.Tensor], rows: tf.Tensor) -> list[tf.Tensor]:
    """The chosen rows of tensors of numbers."""
    if using_twins():
        return [tf.gather(one, rows) for one in columns]
    taken = kernels().zoo_take_columns(rows, columns, ahead=is_ahead())
    for one, column in zip(taken, columns, strict=True):
        one.set_shape([None, *column.shape[1:]])
    return taken


def _take_lists_twin(
    lists: IdLists, rows: tf.Tensor, num_features: int, num_rows: tf.Tensor
) -> IdLists:
    chosen = tf.reshape(tf.range(num_features)[:, None] * num_rows + rows, [-1])
    at = tf.ragged.range(tf.gather(lists.offsets, chosen), tf.gather(lists.offsets, chosen + 1))
    weights = tf.gather(lists.weights, at.values) if lists.weighted else None
    return IdLists.of(tf.gather(lists.values, at.values), at.row_lengths(), weights)


def shaped_lists(
    values: tf.Tensor, offsets: tf.Tensor, weights: tf.Tensor, *, weighted: bool
) -> IdLists:
    """IdLists from an op's outputs, with the static shapes that tell whether it has weights."""
    values.set_shape([None])
    offsets.set_shape([None])
    weights.set_shape([None if weighted else 0])
    return IdLists(values, offsets, weights)
