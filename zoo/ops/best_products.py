"""For each user, the items with the largest dot products, exactly."""

from typing import NamedTuple

import tensorflow as tf

from zoo.ops.library import kernels, using_twins

NO_SCORE = float("-inf")


class Best(NamedTuple):
    """Each is [users, top], with the best first. Where too few items are left: -1 and -inf."""

    places: tf.Tensor
    scores: tf.Tensor

    def first(self, top: tf.Tensor) -> "Best":
        """The best of candidates that are in any order. Of equal ones, the earlier wins."""
        room = [[0, 0], [0, tf.maximum(top - tf.shape(self.places)[1], 0)]]
        scores, at = tf.math.top_k(tf.pad(self.scores, room, constant_values=NO_SCORE), top)
        places = tf.gather(tf.pad(self.places, room), at, batch_dims=1)
        return Best(tf.where(scores > NO_SCORE, places, -1), scores)


def best_products(
    queries: tf.Tensor,
    items: tf.Tensor,
    allowed: tf.Tensor,
    barred: tf.RaggedTensor,
    top: tf.Tensor,
) -> Best:
    """`queries` is [users, interests, dim], and an item's score is its best over the interests.

    `allowed`, [items], holds for all users. `barred` lists the places that each may not get, and
    may also list numbers that are no places.
    """
    if using_twins():
        return _twin(queries, items, allowed, barred, top)
    found = kernels().zoo_best_items(queries, items, allowed, barred.values, barred.row_splits, top)
    return Best(*(tf.ensure_shape(one, [None, None]) for one in found))


def _twin(
    queries: tf.Tensor,
    items: tf.Tensor,
    allowed: tf.Tensor,
    barred: tf.RaggedTensor,
    top: tf.Tensor,
) -> Best:
    (interests, dim), size = queries.shape[1:], tf.size(allowed)
    scores = tf.matmul(tf.reshape(queries, [-1, dim]), items, transpose_b=True)
    if interests > 1:
        scores = tf.reduce_max(tf.reshape(scores, [-1, interests, size]), axis=1)
    pairs = tf.stack([barred.value_rowids(), barred.values], axis=1)
    pairs = tf.boolean_mask(pairs, (barred.values >= 0) & (barred.values < size))
    scores = tf.tensor_scatter_nd_update(
        tf.where(allowed, scores, NO_SCORE), pairs, tf.fill(tf.shape(pairs)[:1], NO_SCORE)
    )
    scores, places = tf.math.top_k(scores, tf.minimum(top, size))
    return Best(places, scores).first(top)
