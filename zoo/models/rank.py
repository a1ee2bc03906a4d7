"""Learning to rank: a score for each sample, trained on the pairs within its group.

RankNet (Burges et al., 2005) and LambdaRank (Burges et al., 2006); ops/rank_loss.py has both.
"""

from typing import Any

import tensorflow as tf
import tf_keras as keras

from zoo.data.batch import Batch
from zoo.data.schema import Schema
from zoo.embedding.embedder import Embedder
from zoo.embedding.table import HOST
from zoo.errors import InputError
from zoo.layers import MLP
from zoo.layers.features import Features
from zoo.linear.terms import LinearEmbedder
from zoo.loop.state import EpochTally
from zoo.models.linear import LinearModel
from zoo.models.settings import RankSettings
from zoo.ops.library import stock_ops
from zoo.ops.rank_loss import rank_loss


class Ranker(LinearModel):
    """`Ranker(schema, loss="ranknet", scorer="deep")`; the settings are `zoo rank`'s flags."""

    Settings = RankSettings
    batching = LinearModel.batching._replace(whole_groups=True)
    graded = True
    most_epochs = 10
    best_by = "val_ndcg@10"

    def __init__(self, schema: Schema, *, device: str = "auto", **settings: Any) -> None:
        if RankSettings.from_dict(settings).scorer == "linear" and isinstance(schema, Schema):
            schema = _without_query(schema)
        super().__init__(schema, device=device, **settings)
        if not schema.group:
            raise InputError(
                "ranking needs each sample's query: name its column with --group. In LIBSVM text "
                "it is `qid:N`, or comes from a FILE.query beside the file"
            )
        chosen = self.settings
        self.loss_name = chosen.loss
        if not self.is_linear:
            self.tower = MLP(
                chosen.hidden_units, dropout=chosen.dropout, batch_norm=chosen.batch_norm
            )
            self.head = keras.layers.Dense(1, use_bias=False)

    def make_embedder(self, schema: Schema, wide: bool) -> Embedder:
        if self.settings.scorer == "deep":
            return super().make_embedder(schema, wide)
        return LinearEmbedder(schema, self.settings.for_rows(), self.settings, intercept=False)

    def call(self, features: Features) -> tf.Tensor:
        return super().call(features) if self.is_linear else self.head(self.tower(features))

    def summed_loss(self, batch: Batch, logits: tf.Tensor) -> tf.Tensor:
        with stock_ops(self.dense_device != HOST):
            grades = batch.labels[:, 0]
            return rank_loss(logits[:, 0], grades, batch.weights, batch.groups, self.loss_name)

    def to_scores(self, logits: tf.Tensor) -> tf.Tensor:
        return logits

    def default_metrics(self) -> list[str]:
        return ["ndcg@10", "map", "mrr"]

    def diagnose(self, tally: EpochTally) -> str | None:
        if tally.loss.total:
            return None
        return (
            "no group has two samples of different grades, so there is no pair to learn from. "
            f"Is {self.schema.group!r} the query, and {self.schema.labels[0]!r} the grade?"
        )


def _without_query(schema: Schema) -> Schema:
    """In a sum, the query's own weight cannot change the order of its samples."""
    others = [feature for feature in schema.features if feature.name != schema.group]
    is_crossed = any(schema.group in names for names in schema.crosses)
    return schema.replace(features=others) if others and not is_crossed else schema
