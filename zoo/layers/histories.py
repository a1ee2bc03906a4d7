"""What a retrieval model's `call` gets, and the layer that makes users' and items' vectors."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import tensorflow as tf
import tf_keras as keras

from zoo.layers.dense import SharedDense
from zoo.layers.features import Features
from zoo.ops.library import using_twins
from zoo.ops.lists import IdLists
from zoo.ops.pool import Combiner, pool


class Recent(NamedTuple):
    """The items of each sample's history, end to end."""

    rows: tf.Tensor  # Of `Histories.items`.
    ages: tf.Tensor  # The latest is 0.
    sample: tf.Tensor
    offsets: tf.Tensor  # [samples + 1]

    def sums(self, vectors: tf.Tensor, weights: Sequence[tf.Tensor]) -> tf.Tensor:
        """[samples, len(weights), dim]: of each history's vectors, under each weighting."""
        samples = tf.size(self.offsets) - 1
        if using_twins():  # That of `pool` is for any combiner, and slow.
            terms = tf.stack(weights, axis=1)[:, :, None] * tf.gather(vectors, self.rows)[:, None]
            return tf.math.unsorted_segment_sum(terms, self.sample, samples)
        lists = (IdLists(self.rows, self.offsets, one) for one in weights)
        return tf.stack([pool(vectors, one, [Combiner("sum")], samples) for one in lists], axis=1)

    def pooled(self, vectors: tf.Tensor, decays: Sequence[float]) -> tf.Tensor:
        """An item weighs `decay` times the one after it. The squares of the weights add up to 1."""
        ages, samples = tf.cast(self.ages, tf.float32), tf.size(self.offsets) - 1
        weights = [decay**ages for decay in decays]
        squares = tf.math.unsorted_segment_sum(tf.stack(weights, 1) ** 2, self.sample, samples)
        return self.sums(vectors, weights) * tf.math.rsqrt(tf.maximum(squares, 1))[:, :, None]


@dataclass(frozen=True)
class Histories:
    """Each sample asks what follows the first items of one user's sequence. In training there is
    a sample for every length, from 0 on, and otherwise one for the whole sequence."""

    items: tf.Tensor  # [items, dim]: their vectors, sequence by sequence
    ids: tf.Tensor  # [items]
    offsets: tf.Tensor  # [users + 1]
    users: tf.Tensor  # [users, dim]: the vector of each one's own features
    user_of: tf.Tensor  # [samples]
    lengths: tf.Tensor  # [samples]

    def recent(self) -> Recent:
        starts = tf.gather(self.offsets, self.user_of)
        rows = tf.ragged.range(starts, starts + self.lengths, row_splits_dtype=tf.int32)
        sample = tf.searchsorted(rows.row_splits[1:], tf.range(tf.size(rows.values)), "right")
        ages = tf.gather(starts + self.lengths - 1, sample) - rows.values
        return Recent(rows.values, ages, sample, rows.row_splits)


class ItemTower(keras.layers.Layer):
    """An item's vector is its id's embedding, plus a projection of its features.

    Training hides some of the ids, so that the features alone can stand for an item that is new.
    """

    def __init__(self, key: str, dim: int, id_dropout: float, **kwargs: object) -> None:
        super().__init__(**kwargs)
        self.key, self.id_dropout = key, id_dropout
        self.project, self.hide = SharedDense(dim), keras.layers.Dropout(id_dropout, (None, 1))

    def call(self, features: Features, training: bool = False) -> tf.Tensor:
        own, others = features[self.key], features.without(self.key)
        if not others.width:
            return own
        own = self.hide(own, training=True) * (1 - self.id_dropout) if training else own
        return own + self.project(others)
