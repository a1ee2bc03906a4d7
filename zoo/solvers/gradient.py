"""One gradient step on each batch of labelled samples."""

import functools
import itertools
from collections.abc import Callable, Mapping

import numpy as np
import tensorflow as tf
import tf_keras as keras

from zoo.data.batch import Batch
from zoo.embedding.forgetting import forget_rare_ids
from zoo.embedding.table import HOST
from zoo.engine.health import HealthCheck
from zoo.engine.step import StepResult
from zoo.layers.features import Objective
from zoo.solvers import adapting
from zoo.solvers.averaging import WeightAverage
from zoo.solvers.batches import BatchSolver, Network
from zoo.solvers.compiled import Compiled
from zoo.solvers.descent import OPTIMIZERS, Gradient, dense_optimizer, descend, differentiate

_LARGE = 2_000_000  # Samples. A larger set gets one pass.
_MOST_EPOCHS, _MOST_SAMPLES = 20, 20_000_000


class GradientSolver(BatchSolver):
    can_sync = True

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

    def traced_step(self) -> Callable[[Batch], StepResult]:
        model, step = self.model, self._shared_step()
        steps = (self.data.source.estimate_samples() or 0) / self.data.batch_size
        may_average = self._is_usual and model.settings.is_adaptive and not self.upkeep
        stride = WeightAverage.stride(steps) if may_average else 0
        numbers, weights = itertools.count(model.steps + 1), model.trainable_weights

        def step_and_average(batch: Batch) -> StepResult:
            result = step(batch)
            if next(numbers) % stride == 0:
                if not self._average.state:
                    self._average.choose_ids(batch)
                self._average.add(weights)
            return result

        return step_and_average if stride and model.trainable else step

    @property
    def is_averaging(self) -> bool:
        return bool(self._average.state)

    def end_pass(self) -> None:
        self._average.assign()
        self.model.is_relearning = False

    def end(self) -> None:
        super().end()
        self._average.state = {}

    def state(self) -> Mapping[str, np.ndarray]:
        return self._average.state

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        self._average.state = dict(state)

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
