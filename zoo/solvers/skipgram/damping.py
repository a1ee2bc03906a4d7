"""How much of a block's changes to keep, when other workers train the same rows at the same time.

Along a direction in which the loss is steep, a few uses bring a vector to its optimum. Each worker
has then made the whole correction, and their sum would overshoot. Along a flat one, their steps
simply add up. So each direction keeps (1 + own) / (1 + own + others) of its change, where `own` and
`others` are the rate times the curvature that the row has met here, and will have met elsewhere.
"""

from typing import NamedTuple

import tensorflow as tf

_STEEP_DIRECTIONS = 16  # All the others are taken to be as steep as the next.
_SAMPLED = 2048
_CURVATURE = 0.25  # Of log loss, at most.


class Pace(NamedTuple):
    """For each row: the learning rate times its number of terms in the loss."""

    own: tf.Tensor
    others: tf.Tensor


def damped(changes: tf.Tensor, partners: tf.Tensor, uses: tf.Tensor, pace: Pace) -> tf.Tensor:
    """`partners` are the vectors that these are multiplied with, each as often as its `uses`."""
    ends = tf.cumsum(tf.cast(uses, tf.float64))
    spread = tf.searchsorted(
        ends,
        tf.cast(tf.linspace(0.0, 0.9999, _SAMPLED), tf.float64) * tf.reduce_sum(ends[-1:]),
        "right",
    )
    sampled = tf.gather(tf.pad(partners, [(0, 1), (0, 0)]), spread)
    sampled = tf.where(tf.math.is_finite(sampled), sampled, 0.0)  # The loss will report those.
    sizes, directions = tf.linalg.eigh(tf.matmul(sampled, sampled, transpose_a=True) / _SAMPLED)
    sizes, directions = (one[..., -1 - _STEEP_DIRECTIONS :] for one in (sizes, directions))
    curvatures = _CURVATURE * tf.maximum(sizes, 0)
    own, others = (one[:, None] * curvatures for one in pace)
    shares = (1 + own) / (1 + own + others)
    along = tf.matmul(changes, directions) * (shares - shares[:, :1])
    return changes * shares[:, :1] + tf.matmul(along, directions, transpose_b=True)
