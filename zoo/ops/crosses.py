"""Crosses of id lists, in stock ops: each id of one list with each id of the other."""

import tensorflow as tf

from zoo.ops.lists import IdLists


def cross(left: IdLists, right: IdLists) -> IdLists:
    """Both hold one feature and the same rows. A pair's id is mix(left) + right, modulo 2^64."""
    sizes = left.lengths * right.lengths
    pairs = tf.ragged.range(sizes)
    row, place = pairs.value_rowids(), pairs.values
    across = tf.gather(right.lengths, row)
    at_left = tf.gather(left.offsets, row) + place // across
    at_right = tf.gather(right.offsets, row) + place % across
    ids = tf.gather(mix(left.values), at_left) + tf.gather(right.values, at_right)
    weights = None
    for side, at in ((left, at_left), (right, at_right)):
        if side.weighted:
            weights = tf.gather(side.weights, at) * (1 if weights is None else weights)
    return IdLists.of(ids, sizes, weights)


def mix(ids: tf.Tensor) -> tf.Tensor:
    """The finaliser of splitmix64. Stored rows depend on it."""

    def folded(x: tf.Tensor, bits: int) -> tf.Tensor:
        shifted = tf.bitwise.right_shift(x, bits)
        return tf.bitwise.bitwise_xor(x, tf.bitwise.bitwise_and(shifted, 2 ** (64 - bits) - 1))

    ids = folded(ids, 30) * (0xBF58476D1CE4E5B9 - 2**64)
    return folded(folded(ids, 27) * (0x94D049BB133111EB - 2**64), 31)
