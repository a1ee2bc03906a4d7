"""Evaluates a model on labelled data: once, or after the epochs of `fit`."""

import functools
import warnings
from collections.abc import Container
from typing import Protocol

import tensorflow as tf
import tf_keras as keras

from zoo.core.internals import step_counter
from zoo.data.batch import Batch
from zoo.data.units import Order
from zoo.engine.executors import Executor
from zoo.engine.scoring import Evaluated, evaluate_loop
from zoo.models.arguments import Labelled, evaluated_schema
from zoo.models.unseen import Knowing, WatchedReader
from zoo.solvers.batches import Network
from zoo.tasks.diagnosis import diagnose_metrics
from zoo.tasks.metrics import needs_groups
from zoo.tasks.scored import Logs


class Evaluable(Network, Knowing, Protocol):
    executor: Executor

    def build_weights(self) -> None: ...
    def score_logits(self, batch: Batch) -> tf.Tensor: ...


class Evaluation:
    def __init__(
        self,
        model: Evaluable,
        data: Labelled,
        batch_size: int | None = None,
        steps: int | None = None,
        frequency: int | Container[int] = 1,
    ) -> None:
        self._model, self._source = model, data.source
        self._steps, self._frequency = steps, frequency
        self._batch_size = batch_size or model.task.scoring_batch_size
        self._roles, self._warns = evaluated_schema(model.task, data), True
        self._reader: WatchedReader | None = None
        self.samples = 0  # In its last run.

    def checked(self) -> "Evaluation":
        """A missing column should not wait for the first epoch to end."""
        self._source.units(self._roles, Order(), self._roles.texts)
        self._source.check_rows(self._roles, Order(scoring=True), ())
        return self

    def __call__(self, epochs_done: int, callbacks: keras.callbacks.CallbackList) -> Logs:
        every = self._frequency
        is_due = epochs_done in every if isinstance(every, Container) else epochs_done % every == 0
        return self.run(callbacks)[0] if is_due else {}

    def run(self, callbacks: keras.callbacks.CallbackList) -> tuple[Logs, int]:
        """The metrics, and the number of samples. Only the first run warns."""
        model, (warns, self._warns) = self._model, (self._warns, False)
        model.build_weights()
        batching = model.task.batching
        by_group = batching.whole_groups or any(map(needs_groups, model.exact_metrics))
        schema = model.schema.replace(
            weight=self._roles.weight, group=self._roles.group if by_group else None
        )
        watched = model if warns and model.steps else None
        reader = self._reader
        if not reader or reader.schema != schema or self._steps:  # Then its pass has no end.
            reader = WatchedReader(watched, self._source, schema, self._batch_size, (), batching)
        self._reader = reader
        step = functools.partial(evaluation_step, model)
        batches = model.traced.scoring(step, "test", reader, self._steps, model.executor.cluster)
        logs, samples = evaluate_loop(model, reader, batches, callbacks)
        self.samples = samples
        if warns and (problem := diagnose_metrics(logs)):
            warnings.warn(f"{self._source.name}: {problem}", stacklevel=2)
        return logs, samples


def evaluation_step(model: Evaluable, batch: Batch) -> Evaluated:
    step_counter(model, "test").assign_add(1)
    logits = model.score_logits(batch)
    with tf.device(model.dense_device):
        observed = model.task.observe(batch, logits)
        return Evaluated(
            model.mean_loss(batch, logits), observed, model.keras_metrics(batch, logits)
        )
