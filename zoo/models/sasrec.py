"""SASRec (Kang and McAuley, 2018), trained at every position with a sampled softmax.

the user, then the history's items ─┬─ + positions ─ causal Transformer ─┬─ + ─ query
                                    └─ pooled, the latest counting most ─┘

The paper pads each sequence. Here none is padded.
"""

from typing import Any

import tensorflow as tf
import tf_keras as keras

from zoo.data.schema import Schema
from zoo.layers import Transformer
from zoo.layers.histories import Histories
from zoo.models.retriever import Retriever
from zoo.models.settings import SASRecSettings
from zoo.ops.pool import take_rows

_DECAY, _POOL_WEIGHT = 0.85, 1.5


class SASRec(Retriever):
    """Predicts a user's next item from the order of the earlier ones.

    Args:
        schema: The `schema` of a `zoo.Events`.
        device: Where the dense part runs: `auto`, `cpu` or `gpu`.
        **settings: The model's flags, which `zoo sasrec train --help` lists.

    Example:
        model = SASRec(events.schema)
        model.fit(events)
        model.recommend(events, top=10)
    """

    Settings = SASRecSettings

    def __init__(self, schema: Schema, *, device: str = "auto", **settings: Any) -> None:
        super().__init__(schema, device=device, **settings)
        chosen, dim = self.settings, self.settings.embed_size
        self.dropout = keras.layers.Dropout(chosen.dropout)
        self.blocks = [
            Transformer(chosen.heads, dim, dropout=chosen.dropout, causal=True, norm_first=True)
            for _ in range(chosen.blocks)
        ]

    def build_layers(self, histories: Histories) -> None:
        shape = self.settings.max_history + 1, self.settings.embed_size
        self.positions = self.add_weight("positions", shape, initializer="random_normal")
        super().build_layers(histories)

    def call(self, histories: Histories) -> tf.Tensor:
        users = tf.size(histories.offsets) - 1
        offsets = histories.offsets + tf.range(users + 1)  # Each sequence starts with its user.
        numbers = tf.range(offsets[-1])
        user = tf.searchsorted(offsets[1:], numbers, side="right")
        positions = numbers - tf.gather(offsets, user)
        rows = tf.where(positions > 0, users + numbers - user - 1, user)
        items = histories.items * self.input_scale
        states = take_rows(tf.concat([histories.users, items], 0), rows)
        states = self.dropout(states + take_rows(self.positions, positions))
        for block in self.blocks:
            states = block(states, offsets)
        last = take_rows(states, tf.gather(offsets, histories.user_of) + histories.lengths)
        pooled = histories.recent().pooled(self.dropout(items), [_DECAY])
        return self.as_queries(last[:, None] + _POOL_WEIGHT * pooled)
