"""One gradient step on each batch of labelled samples."""

import functools
import itertools
from collections.abc import Callable, Iterator, Mapping

import numpy as np
import tensorflow as tf
import tf_keras as keras

from zoo.data.batch import Batch
from zoo.data.units import Order, Position
from zoo.embedding.forgetting import forget_rare_ids
from zoo.embedding.table import HOST
from zoo.engine.cluster.coordinator import Cluster
from zoo.engine.health import HealthCheck
from zoo.engine.step import Burst, StepResult
from zoo.layers.features import Objective
from zoo.solvers import adapting
from zoo.solvers.averaging import WeightAverage
from zoo.solvers.batches import BatchSolver, Network, Samples
from zoo.solvers.compiled import Compiled
from zoo.solvers.descent import OPTIMIZERS, Gradient, dense_optimizer, descend, differentiate

_LARGE = 2_000_000  # Samples. A larger set gets one pass.
_MOST_EPOCHS, _MOST_SAMPLES = 20, 20_000_000


class GradientSolver(BatchSolver):
    can_sync = True
    bursts_pay_from: float = 32  # Steps in a pass. Their graph takes longer to make.

    def __init__(self, model: Network) -> None:
        super().__init__(model)
        self._average, self._is_usual = WeightAverage(model), False

    def compile(self, given: Compiled) -> tuple[Compiled, keras.optimizers.Optimizer]:
        chosen = self.model.settings
        optimizer = chosen.optimizer if given.optimizer is None else given.optimizer
        # An optimizer or a schedule of the user's own is left to do as Keras defines it.
        self._is_usual = optimizer == chosen.optimizer == "adam" and not chosen.schedule
        if isinstance(optimizer, str) and (name := optimizer.lower()) in OPTIMIZERS:
            rate = chosen.dense_rate(name, self.model.task.dense_rate_factor)
            optimizer = dense_optimizer(name, rate, chosen.schedule)
        return given, optimizer

    def epochs_to_try(self, samples: int | None) -> int:
        model = self.model
        may_repeat = model.settings.is_adaptive and not (model.steps or model.schema.has_statistics)
        if not (may_repeat and model.trainable and samples and samples <= _LARGE):
            return 0
        return min(_MOST_EPOCHS, _MOST_SAMPLES // samples)

    def begin(self, data: Samples, cluster: Cluster | None) -> None:
        super().begin(data, cluster)
        if not cluster:
            self.reader.finish = lambda batch: self.model.embedder.with_keys(
                batch, self.model.schema
            )

    def _note_data(self) -> None:
        model = self.model
        is_new = not (model.steps or model.embedder.num_rows)
        if is_new or model.only_data is not None:
            found = adapting.checksum(self.data.source, model.schema)
            model.only_data = found if is_new or found == model.only_data else None
            model.repeats *= not is_new and model.only_data is not None

    @property
    def _forgetting(self) -> float:
        """What it has learned elsewhere could not be learned again."""
        model = self.model
        return model.settings.forgetting if model.only_data is not None and model.trainable else 0

    def begin_pass(self) -> None:
        is_repeat = self.model.steps and self.model.only_data is not None and self.model.trainable
        self.model.repeats += bool(is_repeat)
        if is_repeat and self._forgetting:
            features = self.model.schema.features
            given = {
                f.vocabulary_name for f in features if f.frozen or (f.init_from and not f.project)
            }
            forget_rare_ids(self.model.embedder, self._forgetting, given)
            self.model.is_relearning = True

    def _shared_step(self) -> Callable[[Batch], StepResult]:
        whole = self._traced(self.learn)
        if not (self.cluster and self.cluster.is_synchronous):
            return whole
        in_parts = self._traced(self.learn, parts := len(self.cluster.workers))
        by_groups = self.reader.batching.whole_groups

        def step(batch: Batch) -> StepResult:
            """A batch norm would learn NaN from an empty part."""
            units = len(np.unique(batch.groups) if by_groups else batch.weights)
            return (in_parts if units >= parts else whole)(batch)

        return step

    @property
    def _steps_per_pass(self) -> float:
        return (self.data.source.estimate_samples() or 0) / self.data.batch_size

    def _prepare_average(self) -> int:
        """Returns the steps from one snapshot to the next, or 0 if it is not to average."""
        model = self.model
        may_average = self._is_usual and model.settings.is_adaptive and model.trainable
        stride = (
            WeightAverage.stride(self._steps_per_pass) if may_average and not self.upkeep else 0
        )
        if stride:
            self._average.build()
        return stride

    def traced_step(self) -> Callable[[Batch], StepResult]:
        model, step, stride = self.model, self._shared_step(), self._prepare_average()
        numbers = itertools.count(model.steps + 1)
        average = model.traced.get(self._average.add, ("average", *self._trained), self.reader)

        def step_and_average(batch: Batch) -> StepResult:
            result = step(batch)
            if next(numbers) % stride == 0:
                average(batch)
            return result

        return step_and_average if stride else step

    def bursts(self, order: Order, start: Position) -> Iterator[Burst] | None:
        is_plain = not (self.cluster or self.upkeep) and self.model.dense_device == HOST
        if not is_plain or self._steps_per_pass < self.bursts_pay_from:
            return None
        step, key = self._keyed(self._learn_and_average, self._prepare_average())
        self.reader.position = start
        return self.model.traced.bursts(step, key, self.reader, order)

    def _learn_and_average(self, batch: Batch, stride: int) -> StepResult:
        result = self.learn(batch)
        if stride:
            is_due = self.model.embedder.steps % stride == 0
            tf.cond(is_due, lambda: self._average.add(batch), lambda: None)
        return result

    @property
    def is_averaging(self) -> bool:
        return self._average.has_begun

    def end_pass(self) -> None:
        self._average.assign()
        self.model.is_relearning = False

    def end(self) -> None:
        super().end()
        self._average.restore({})

    def state(self) -> Mapping[str, np.ndarray]:
        return self._average.state

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        self._average.restore(state)

    def monitors(self, may_repeat: bool) -> list[keras.callbacks.Callback]:
        return [HealthCheck(lambda: may_repeat or bool(self._forgetting), lambda: self._unscaled)]

    def start_at(self, logits: np.ndarray) -> None:
        for bias in (one for one in self.model.output_biases() if not np.any(one)):
            bias.assign(logits)

    def learn(self, batch: Batch, parts: int = 1) -> StepResult:
        each = batch.split(parts, self.reader.schema, self.reader.batching.whole_groups)
        return descend(self.model, self.cluster, each, self._gradient)

    def _gradient(self, batch: Batch) -> tuple[StepResult, Gradient]:
        model = self.model
        with tf.device(HOST):
            pulled = model.embedder.pull(batch, model.schema, training=True)

        def mean_loss(share: tf.Tensor) -> tuple[tf.Tensor, tuple[tf.Tensor, tf.Tensor]]:
            objective = Objective(functools.partial(model.task.summed_loss, batch), batch.weights)
            logits = model.pulled_logits(batch, pulled, objective)
            loss = model.mean_loss(batch, logits)
            return sum((share * one for one in objective.added), loss), (logits, loss)

        (logits, loss), gradient = differentiate(model, pulled, batch.size, mean_loss)
        return self.result(batch, logits, loss, tf.constant(0.0)), gradient
