"""The pairwise losses of ranking."""

import tensorflow as tf

from zoo.ops.library import kernels, using_twins


def rank_loss(
    scores: tf.Tensor, grades: tf.Tensor, weights: tf.Tensor, groups: tf.Tensor, loss: str
) -> tf.Tensor:
    """Over the pairs of a group in which i has the higher grade:

        ranknet     Σ √(wi wj) log(1 + exp(sj - si))
        lambdarank  the same, each term times the change in NDCG if the two swapped places

    All are vectors, in which a group is a run of one key. The gradient goes to `scores`.
    """
    if using_twins():
        return _rank_loss_twin(scores, grades, weights, groups, loss)
    summed, _ = kernels().zoo_rank_loss(scores, grades, weights, groups, loss)
    return tf.reshape(summed, [])


@tf.RegisterGradient("ZooRankLoss")
def _rank_loss_gradient(op: tf.Operation, gradient: tf.Tensor, _: None) -> list[tf.Tensor | None]:
    return [gradient * tf.reshape(op.outputs[1], [-1]), None, None, None]


def _rank_loss_twin(
    scores: tf.Tensor, grades: tf.Tensor, weights: tf.Tensor, groups: tf.Tensor, loss: str
) -> tf.Tensor:
    group = tf.cumsum(tf.cast(groups != tf.concat([groups[:1], groups[:-1]], 0), tf.int32))
    begin, end = (tf.searchsorted(group, group, side) for side in ("left", "right"))
    pairs = tf.ragged.range(begin, end, row_splits_dtype=tf.int32)
    i, j = pairs.value_rowids(), pairs.values

    def difference(values: tf.Tensor) -> tf.Tensor:
        return tf.gather(values, i) - tf.gather(values, j)

    def discounts(by: tf.Tensor) -> tf.Tensor:
        ahead = (difference(by) < 0) | ((difference(by) == 0) & (j < i))
        place = tf.math.unsorted_segment_sum(tf.cast(ahead, tf.float32), i, tf.size(by))
        return tf.math.log(2.0) / tf.math.log(place + 2)

    stakes = tf.sqrt(tf.gather(weights, i) * tf.gather(weights, j))
    stakes *= tf.cast(difference(grades) > 0, tf.float32)
    if loss == "lambdarank":
        gains = 2**grades - 1
        ideal = tf.math.unsorted_segment_sum(gains * discounts(grades), group, tf.size(group))
        change = difference(gains) * tf.abs(difference(discounts(tf.stop_gradient(scores))))
        stakes *= tf.math.divide_no_nan(change, tf.gather(ideal, tf.gather(group, i)))
    return tf.reduce_sum(stakes * tf.nn.softplus(-difference(scores)))
