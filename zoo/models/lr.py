"""Logistic regression: a weight for each id, bucket, cross and number.

ftrl, adagrad, adam   one update for each sample    McMahan et al., 2013
lbfgs, owlqn          passes over all the samples   Andrew and Gao, 2007
"""

from typing import Any

from zoo.data.schema import Schema
from zoo.embedding.embedder import Embedder
from zoo.embedding.linear import LinearEmbedder
from zoo.models.linear import LinearModel
from zoo.solvers.batches import BatchSolver
from zoo.solvers.full_batch import FullBatchSolver
from zoo.solvers.online import OnlineSolver
from zoo.solvers.settings import QUASI_NEWTON, LRSettings


class LogisticRegression(LinearModel):
    """The probability of a binary label, from a sum of weights.

    Args:
        schema: With one label.
        device: Where the dense part runs: `auto`, `cpu` or `gpu`.
        **settings: The model's flags, which `zoo lr train --help` lists.

    Example:
        LogisticRegression(schema, solver="owlqn", l1=2).fit("train.csv")
    """

    Settings = LRSettings

    def __init__(self, schema: Schema, *, device: str = "auto", **settings: Any) -> None:
        super().__init__(schema, device=device, **settings)
        self.keeps_all_ids = not (self.settings.solver == "owlqn" and self.settings.penalties[0])

    def make_embedder(self, schema: Schema, wide: bool) -> Embedder:
        chosen = self.settings
        return LinearEmbedder(schema, chosen.for_rows(), chosen, intercept=chosen.fit_intercept)

    def make_solver(self) -> BatchSolver:
        return FullBatchSolver(self) if self.settings.solver in QUASI_NEWTON else OnlineSolver(self)
