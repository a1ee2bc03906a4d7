"""The Deep Interest Evolution Network (Zhou et al., 2019): DIN, with this for its attention.

history ─ GRU ─ interests ─┬─────────────── attention-gated GRU ─ its last state
           │               └─ attention ───┘
   auxiliary loss             candidate
"""

import tensorflow as tf
import tf_keras as keras

from zoo.layers import GRU
from zoo.layers.features import History
from zoo.layers.recurrent import last_of
from zoo.models.din import DIN
from zoo.models.settings import DIENSettings


class DIEN(DIN):
    """Follows how a user's interest in the candidate evolves over a history.

    Args:
        schema: As for `DIN`.
        device: Where the dense part runs: `auto`, `cpu` or `gpu`.
        **settings: The model's flags, which `zoo dien train --help` lists.

    Example:
        DIEN(schema, history="seen_items:item").fit("train.csv")
    """

    Settings = DIENSettings

    def make_attention(self) -> keras.layers.Layer:
        return InterestEvolution(self.settings.auxiliary_weight)


class InterestEvolution(keras.layers.Layer):
    """The first GRU runs once for a history, however many samples share it."""

    def __init__(self, auxiliary_weight: float, **kwargs: object) -> None:
        super().__init__(**kwargs)
        self.auxiliary_weight = auxiliary_weight

    def build(self, query_shape: tf.TensorShape) -> None:
        self.extractor, self.evolver = GRU(query_shape[1]), GRU(query_shape[1])
        self.match = keras.layers.Dense(query_shape[1], use_bias=False)

    def call(
        self, query: tf.Tensor, history: History, training: bool = False
    ) -> tuple[tf.Tensor, tf.RaggedTensor]:
        interests = self.extractor(history.keys, history.offsets)
        if training and self.auxiliary_weight:
            self.add_loss(self.auxiliary_weight * _next_item_loss(interests, history))
        pairs = history.sample_items()
        item, sample, samples = pairs.values, pairs.value_rowids(), pairs.nrows()
        scores = tf.reduce_sum(tf.gather(interests, item) * tf.gather(self.match(query), sample), 1)
        top = tf.math.unsorted_segment_max(tf.stop_gradient(scores), sample, samples)
        weights = tf.exp(scores - tf.gather(top, sample))
        weights /= tf.gather(tf.math.unsorted_segment_sum(weights, sample, samples), sample)
        evolved = self.evolver(interests, pairs.row_splits, gates=weights, shared=item)
        return last_of(evolved, pairs.row_splits), pairs.with_values(weights)


def _next_item_loss(interests: tf.Tensor, history: History) -> tf.Tensor:
    """An interest must tell its history's next item from an item of another history."""
    items = tf.range(tf.shape(interests)[0])
    owner = tf.searchsorted(history.offsets[1:], items, "right")
    following, other = (
        tf.gather(history.keys, (items + by) % tf.maximum(tf.size(items), 1))
        for by in (1, tf.size(items) // 2)
    )
    losses = tf.nn.softplus(-tf.reduce_sum(interests * following, 1)) + tf.nn.softplus(
        tf.reduce_sum(interests * other, 1)
    )
    users = tf.math.unsorted_segment_sum(
        tf.ones_like(history.row_of, tf.float32), history.row_of, tf.size(history.offsets) - 1
    )
    weights = tf.where(
        items + 1 < tf.gather(history.offsets, owner + 1), tf.gather(users, owner), 0.0
    )
    return tf.math.divide_no_nan(tf.reduce_sum(weights * losses), tf.reduce_sum(weights))
