"""Two towers (Covington et al., 2016; Yi et al., 2019), with MIND's interests (Li et al., 2019).

history ─ pooled, the latest items counting most ─┬─ user tower ─ query ─┐
the user's features ──────────────────────────────┘                      ├─ dot product
an item's id and features ─────────────────────────── item tower ────────┘
"""

from typing import Any

import tensorflow as tf
import tf_keras as keras

from zoo.data.schema import Schema
from zoo.layers import MLP
from zoo.layers.histories import Histories
from zoo.layers.interests import Interests
from zoo.models.retriever import Retriever
from zoo.models.settings import PoolingSettings, TwoTowerSettings
from zoo.ops.pool import take_rows

_DECAYS = (1.0, 0.6)  # An item's weight in each pool, against that of the one after it.


class TwoTower(Retriever):
    """Gives each user and each item a vector. Their dot product is the score.

    Args:
        schema: The `schema` of a `zoo.Events`.
        device: Where the dense part runs: `auto`, `cpu` or `gpu`.
        **settings: The model's flags, which `zoo twotower train --help` lists.

    Example:
        model = TwoTower(events.schema, interests=4)
        model.fit(events)
    """

    Settings: type[PoolingSettings] = TwoTowerSettings

    def __init__(self, schema: Schema, *, device: str = "auto", **settings: Any) -> None:
        super().__init__(schema, device=device, **settings)
        chosen = self.settings
        self.dropout = keras.layers.Dropout(chosen.dropout)
        self.tower = MLP(chosen.hidden_units, dropout=chosen.dropout)
        self.head = keras.layers.Dense(chosen.embed_size, bias_initializer="glorot_uniform")
        self.interests = Interests(count) if (count := chosen.queries_per_user) > 1 else None

    def call(self, histories: Histories) -> tf.Tensor:
        recent, items = histories.recent(), self.dropout(histories.items * self.input_scale)
        pools = recent.pooled(items, _DECAYS)
        users = take_rows(histories.users, histories.user_of)
        hidden = self.tower(tf.concat([*tf.unstack(pools, axis=1), users], axis=1))
        queries = (tf.reduce_mean(pools, axis=1) + self.head(hidden))[:, None]
        if self.interests:
            queries += self.interests(items, recent) * self.input_scale
        return self.as_queries(queries)
