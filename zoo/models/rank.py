"""Learning to rank: a score for each sample, trained on the pairs within its group.

RankNet (Burges et al., 2005) and LambdaRank (Burges et al., 2006); ops/rank_loss.py has both.
"""

from typing import Any

import tensorflow as tf
import tf_keras as keras

from zoo.core.errors import InputError
from zoo.data.schema import Schema
from zoo.data.targets import Tasks
from zoo.embedding.embedder import Embedder
from zoo.embedding.linear import LinearEmbedder
from zoo.layers import MLP
from zoo.layers.features import Features
from zoo.models.linear import LinearModel
from zoo.models.settings import RankSettings
from zoo.solvers.batches import BatchSolver
from zoo.solvers.online import OnlineSolver
from zoo.solvers.settings import CoreSettings
from zoo.tasks.ranking import Ranking


class Ranker(LinearModel):
    """Orders each group's samples by their grades, from 0 to 30.

    Args:
        schema: With one label, and the query as its `group`.
        device: Where the dense part runs: `auto`, `cpu` or `gpu`.
        **settings: The model's flags, which `zoo rank train --help` lists.

    Example:
        Ranker(schema, loss="ranknet", scorer="deep").fit("train.txt")
    """

    Settings = RankSettings

    def __init__(self, schema: Schema, *, device: str = "auto", **settings: Any) -> None:
        if RankSettings.from_dict(settings).scorer == "linear" and isinstance(schema, Schema):
            schema = _without_query(schema)
        super().__init__(schema, device=device, **settings)
        if (chosen := self.settings).scorer == "deep":
            self.tower = MLP(
                chosen.hidden_units, dropout=chosen.dropout, batch_norm=chosen.batch_norm
            )
            self.head = keras.layers.Dense(1, use_bias=False)

    @classmethod
    def checked_schema(cls, schema: Schema, settings: CoreSettings, tasks: Tasks = None) -> Schema:
        schema = super().checked_schema(schema, settings, tasks)
        if not schema.group:
            raise InputError(
                "ranking needs each sample's query: name its column with --group. In LIBSVM text "
                "it is `qid:N`, or comes from a FILE.query beside the file"
            )
        return schema.replace(graded=True)

    def make_task(self) -> Ranking:
        return Ranking(self.schema, self.settings.loss)

    def make_embedder(self, schema: Schema, wide: bool) -> Embedder:
        if self.settings.scorer == "deep":
            return super().make_embedder(schema, wide)
        return LinearEmbedder(schema, self.settings.for_rows(), self.settings, intercept=False)

    def make_solver(self) -> BatchSolver:
        if self.settings.scorer == "deep":
            return super().make_solver()
        return OnlineSolver(self, self.settings.loss, most_epochs=10)

    def call(self, features: Features) -> tf.Tensor:
        return self.head(self.tower(features)) if self.tower else super().call(features)


def _without_query(schema: Schema) -> Schema:
    """In a sum, the query's own weight cannot change the order of its samples."""
    others = [feature for feature in schema.features if feature.name != schema.group]
    is_crossed = any(schema.group in names for names in schema.crosses)
    return schema.replace(features=others) if others and not is_crossed else schema
