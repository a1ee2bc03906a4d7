"""Logistic regression: a weight for each id, bucket, cross and number.

ftrl, adagrad, adam   one update for each sample    McMahan et al., 2013
lbfgs, owlqn          passes over all the samples   Andrew and Gao, 2007
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from zoo.data.batch import Batch
from zoo.data.schema import Schema
from zoo.embedding.embedder import Embedder
from zoo.errors import InputError
from zoo.linear.full_batch import FullBatchSolver
from zoo.linear.terms import LinearEmbedder
from zoo.loop.loops import Logs
from zoo.loop.progress import PassProgress
from zoo.models.adapting import Adaptations
from zoo.models.fitting import Plan
from zoo.models.linear import LinearModel
from zoo.models.settings import LRSettings

_MOST_PASSES = 2000


class LogisticRegression(LinearModel):
    """`LogisticRegression(schema, solver="owlqn", l1=2)`; the settings are `zoo lr`'s flags."""

    Settings = LRSettings

    def __init__(self, schema: Schema, *, device: str = "auto", **settings: Any) -> None:
        super().__init__(schema, device=device, **settings)
        self.full_batch = None
        if self.settings.is_full_batch:
            if self.embedder.upkeep.is_active or len(self.embedder.tables) > 1:
                raise InputError("admission, expiry and statistics need a solver such as ftrl")
            self.full_batch = FullBatchSolver(self.embedder, self.settings)

    def make_embedder(self, schema: Schema, wide: bool) -> Embedder:
        chosen = self.settings
        return LinearEmbedder(schema, chosen.for_rows(), chosen, intercept=chosen.fit_intercept)

    def default_epochs(self, samples: int | None) -> int:
        return _MOST_PASSES if self.full_batch else super().default_epochs(samples)

    def run_fit(self, plan: Plan) -> None:
        if not self.full_batch:
            return super().run_fit(plan)
        if plan.steps_per_epoch or not self.trainable:
            raise InputError(f"{self.settings.solver} takes all the data, and a trainable model")
        self.use_schema(self.schema)  # Steps that were traced earlier hold an earlier cache.
        hooks = plan.hooks([PassProgress()] if plan.verbose else [])
        cache = self.traced_step("train", plan.reader, plan.by_class)
        self.full_batch.fit(self, plan.reader, cache, hooks, plan.validator(hooks), plan.epochs)

    def train_step(self, batch: Batch) -> dict[str, Any]:
        if not self.full_batch:
            return super().train_step(batch)
        if not self.fit_state:
            raise InputError(f"{self.settings.solver} needs all the samples at once: use `fit`")
        return self.full_batch.cache_step(batch, self.schema)

    @property
    def adapts(self) -> Adaptations:
        """The full-batch solvers take any scale, and a given penalty fixes their objective."""
        if not self.full_batch:
            return super().adapts
        has_penalty = self.settings.l1 is not None or self.settings.l2 is not None
        return Adaptations(values="keep", weights=not has_penalty, rare=0)

    def build_weights(self) -> None:
        super().build_weights()
        if self.full_batch:
            self.full_batch.store_weights()

    def solver_state(self) -> Mapping[str, np.ndarray]:
        is_solving = self.fit_state and self.fit_state.is_solving
        return self.full_batch.state() if self.full_batch and is_solving else {}

    def resume_solver(self, state: Mapping[str, np.ndarray]) -> None:
        if self.full_batch:
            self.full_batch.resumed_state = state

    def reported(self, logs: Logs) -> Logs:
        if not self.full_batch:
            return super().reported(logs)
        return {name: logs[name] for name in ("objective", "nonzeros")}
