"""What the solvers of labelled samples share: how they begin, and how they read batches."""

import abc
import functools
import logging
import math
from collections.abc import Callable, Hashable, Iterator
from typing import NamedTuple, Protocol

import numpy as np
import tensorflow as tf
import tf_keras as keras

from zoo.core.errors import InputError
from zoo.core.internals import step_counter
from zoo.data.batch import Batch
from zoo.data.infer.labels import measure
from zoo.data.reader import Batching, BatchReader
from zoo.data.schema import Schema
from zoo.data.source import Source
from zoo.data.units import Order, Position
from zoo.embedding import sizing
from zoo.embedding.embedder import Pulled
from zoo.engine.cluster.batches import BatchJobs
from zoo.engine.cluster.coordinator import Cluster
from zoo.engine.cluster.jobs import Job
from zoo.engine.health import HealthCheck
from zoo.engine.solver import Solver
from zoo.engine.step import Step, StepResult
from zoo.engine.tracing import TracedSteps
from zoo.engine.trainable import Trainable
from zoo.layers.features import Objective
from zoo.solvers import adapting
from zoo.solvers.compiled import Compiled
from zoo.solvers.descent import as_on_workers

log = logging.getLogger(__name__)


class Samples(NamedTuple):
    source: Source
    batch_size: int
    weight: str | None = None  # The column of the sample weights, if it is not the schema's.
    class_factors: tuple[float, ...] = ()


class Network(Trainable, Protocol):
    """A model with a `call` from features to logits."""

    dense_device: str
    weight_scale: float
    trains_flat: bool
    only_data: int | None
    repeats: int
    traced: TracedSteps

    def use_schema(self, schema: Schema) -> None: ...
    def start_rows(self, source: Source) -> None: ...
    def output_biases(self) -> list[tf.Variable]: ...
    def pulled_logits(
        self, batch: Batch, pulled: Pulled, objective: Objective | None
    ) -> tf.Tensor: ...
    def mean_loss(self, batch: Batch, logits: tf.Tensor) -> tf.Tensor: ...
    def keras_metrics(self, batch: Batch, logits: tf.Tensor) -> dict[str, tf.Tensor]: ...


class BatchSolver(Solver[Samples]):
    """A subclass says what it learns from one batch."""

    adapts = adapting.Adaptations()
    longest_run: int | None = None  # As `Batching` has it.
    cluster: Cluster | None = None
    flat_is_faster_from = math.inf  # Rows. It matters where a step does little but find them.

    def __init__(self, model: Network) -> None:
        self.model, self._unscaled = model, ""

    @abc.abstractmethod
    def learn(self, batch: Batch) -> StepResult:
        """In the graph. The batch has the weights that training uses."""

    @abc.abstractmethod
    def compile(self, given: Compiled) -> tuple[Compiled, keras.optimizers.Optimizer]:
        """What it takes of the arguments of `compile`, and the optimizer for Keras."""

    @abc.abstractmethod
    def start_at(self, logits: np.ndarray) -> None:
        """Sets the bias."""

    def default_batch_size(self, samples: int | None, workers: int) -> int:
        return self.model.task.default_batch_size(samples)

    def default_epochs(self, samples: int | None) -> int:
        return self.model.task.default_epochs(samples)

    def epochs_to_try(self, samples: int | None) -> int:
        """The most that validation is to choose from, or 0 if `default_epochs` holds."""
        return 0

    @property
    def takes_any_samples(self) -> bool:
        """Whether any samples make a batch, without their groups, text or times."""
        return self.model.task.batching == Batching() and not self.model.embedder.upkeep.needs_time

    def begin(self, data: Samples, cluster: Cluster | None) -> None:
        self.prepare(data)
        if not self.model.steps:
            self._start_at_base_rates()
        if self.adapts.values != "keep":
            self._unscaled = adapting.warn_of_large_values(self.model.schema, data.source)
        self.cluster, self._jobs = cluster, cluster and BatchJobs(self.reader, cluster)

    def prepare(self, data: Samples) -> None:
        """All that a single step needs. A model that has trained keeps its schema."""
        model, source = self.model, data.source
        self.data, self.data_name = data, source.name
        model.task.check_data(source)
        model.use_schema(measure(model.schema, source))
        if not model.steps:
            model.use_schema(adapting.adapted_schema(model.schema, source, self.adapts))
        upkeep = model.embedder.upkeep
        if upkeep.needs_time and not model.settings.time:
            raise InputError("expire_time needs --time, the column of the event time")
        self.upkeep = upkeep if model.trainable and upkeep.is_active else None
        batching = model.task.batching._replace(
            times=model.settings.time if upkeep.needs_time else None
        )
        batching = batching._replace(longest_run=self.longest_run or batching.longest_run)
        schema = model.schema.replace(weight=data.weight or model.schema.weight)
        if not model.steps and self.adapts.sharing and not batching.whole_groups:
            model.trains_flat = model.settings.compress and adapting.shares_little(schema, source)
        if model.trains_flat or not model.settings.compress:
            schema = schema.flattened()
        self.reader = BatchReader(source, schema, data.batch_size, (), batching)
        self._scale_weights()
        self._note_data()
        if not (model.steps or model.settings.expected_rows or upkeep.is_active):
            self._make_room(source)
        model.start_rows(source)

    def _note_data(self) -> None:
        """Before any row is made."""

    def _make_room(self, source: Source) -> None:
        embedder, chosen = self.model.embedder, self.model.settings
        table = next(iter(embedder.tables.values()), None)
        if table is None or table.store != "tfra" or table.is_sharded or embedder.num_rows:
            return
        rows = sizing.expected_rows(embedder, self.model.schema, source)
        sizing.make_room(embedder, rows)
        if not chosen.store and (total := sum(rows.values())) >= self.flat_is_faster_from:
            log.info("With about %s ids, --store=flat would train much faster.", f"{total:,}")

    def _sampled(self) -> tuple[np.ndarray, np.ndarray]:
        return adapting.sampled_labels(
            self.data.source, self.reader.schema, self.data.class_factors
        )

    def _start_at_base_rates(self) -> None:
        if self.adapts.rare and self.model.schema.labels:
            labels, weights = self._sampled()
            if (
                weights.any()
                and (
                    logits := self.model.task.start_logits(labels, weights, self.adapts.rare)
                ).any()
            ):
                self.start_at(logits.astype(np.float32))

    def _scale_weights(self) -> None:
        """A trained model that has not scaled them never begins to: its optimizer's state is in
        their unit."""
        model, data = self.model, self.data
        is_weighted = data.source.weight_column(self.reader.schema) or data.class_factors
        may_change = model.weight_scale != 1 or (is_weighted and not model.steps)
        if may_change and self.adapts.weights and model.schema.labels:
            model.weight_scale = adapting.weight_scale(self._sampled()[1], model.weight_scale)

    def weighted(self, batch: Batch) -> Batch:
        if self.data.class_factors:
            batch = self.model.task.with_class_factors(batch, self.data.class_factors)
        scale = self.model.weight_scale
        return batch if scale == 1 else batch._replace(weights=batch.weights * scale)

    def result(
        self, batch: Batch, logits: tf.Tensor, loss: tf.Tensor, moved: tf.Tensor
    ) -> StepResult:
        """The loss is shown under the given weights, as that of validation is."""
        model = self.model
        with tf.device(model.dense_device):
            scores = model.task.training_scores(batch, logits)
            metrics = model.keras_metrics(batch, logits)
        loss = loss if model.weight_scale == 1 else loss / model.weight_scale
        return StepResult(loss, batch.size, moved, scores, batch.times, metrics)

    def traced_step(self) -> Callable[[Batch], StepResult]:
        return self._traced(self.learn)

    def _traced(
        self, learn: Callable[..., StepResult], *arguments: Hashable
    ) -> Callable[[Batch], StepResult]:
        return self.model.traced.get(*self._keyed(learn, *arguments), self.reader)

    def _keyed(
        self, learn: Callable[..., StepResult], *arguments: Hashable
    ) -> tuple[Callable[[Batch], StepResult], Hashable]:
        """A whole step, and what its graph depends on."""
        model = self.model

        def step(batch: Batch) -> StepResult:
            step_counter(model, "train").assign_add(1)
            return learn(self.weighted(batch), *arguments)

        constants = model.weight_scale, model.trainable, self._trained, *arguments
        return step, (learn.__name__, self.data.class_factors, *constants)

    @property
    def _trained(self) -> tuple[Hashable, ...]:
        return tuple(one.ref() for one in self.model.trainable_weights)

    def steps(self, order: Order, start: Position) -> Iterator[Step]:
        step, self.reader.position = self.traced_step(), start
        for batch in self.reader.read(shuffle=order.shuffle, seed=order.seed):
            yield Step(functools.partial(step, batch), self.reader.position)

    def step_on(self, data: Samples) -> float:
        """Outside the loop. Returns the loss."""
        self.prepare(data)
        results = [step.run() for step in self.steps(Order(), Position())]
        if self.upkeep and results:
            self.upkeep.after_step(self.model.steps, np.asarray(results[-1].times))
        return float(np.mean([one.loss for one in results]))

    def jobs(self, cluster: Cluster, order: Order, start: Position) -> Iterator[Job] | None:
        def on_worker(batch: Batch) -> StepResult:
            with as_on_workers(self.model, cluster):
                return self.learn(self.weighted(batch))

        assert self._jobs
        return self._jobs.jobs(on_worker, self.model.embedder.steps, order, start)

    def end(self) -> None:
        """Lets go of the data, which may be a large DataFrame."""
        for name in ("data", "reader", "cluster", "_jobs"):
            vars(self).pop(name, None)

    def monitors(self, may_repeat: bool) -> list[keras.callbacks.Callback]:
        return [HealthCheck(lambda: may_repeat, lambda: self._unscaled)]
