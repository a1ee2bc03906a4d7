"""Gradient steps on a large Transformer: AdamW on a plan, small batches, and mixed precision."""

import math
from collections.abc import Callable, Sequence

import tensorflow as tf
import tf_keras as keras

from zoo.data.batch import Batch
from zoo.engine.step import StepResult
from zoo.ops.mixed_product import mixed_precision
from zoo.solvers.adamw import AdamW
from zoo.solvers.batches import Network, Samples
from zoo.solvers.compiled import Compiled
from zoo.solvers.descent import Gradient
from zoo.solvers.gradient import GradientSolver

_RATE_OF_NEW_WEIGHTS = 1e-3  # At least. A head starts from noise, so it has much further to go.


class FineTuning(GradientSolver):
    bursts_pay_from = math.inf  # A step dwarfs the Python around it.

    def __init__(
        self,
        model: Network,
        new_weights: Callable[[], Sequence[tf.Variable]],
        epochs: Callable[[int | None], int],
    ) -> None:
        """`new_weights` gives those that stand beside a pretrained network. `epochs` gives the
        default for a number of samples."""
        super().__init__(model)
        self._new_weights, self._epochs = new_weights, epochs

    def compile(self, given: Compiled) -> tuple[Compiled, keras.optimizers.Optimizer]:
        chosen = self.model.settings
        if (chosen.optimizer if given.optimizer is None else given.optimizer) != "adam":
            return super().compile(given)
        rate = chosen.dense_rate("adam")
        factor = max(_RATE_OF_NEW_WEIGHTS / rate, 1) if rate else 1
        factors = {weight.ref(): factor for weight in self._new_weights()}
        options = chosen.schedule, chosen.weight_decay, chosen.accumulate, factors
        return given, AdamW(rate, *options)

    def plan(self, data: Samples | None, epochs: int, steps_per_epoch: int | None) -> None:
        if isinstance(self.model.optimizer, AdamW):
            batches = (data.source.estimate_samples() or 0) / data.batch_size if data else 0
            self.model.optimizer.plan(epochs * (steps_per_epoch or math.ceil(batches)))

    def default_batch_size(self, samples: int | None, workers: int) -> int:
        return 16 if (samples or math.inf) < 5000 else 32

    def default_epochs(self, samples: int | None) -> int:
        return self._epochs(samples)

    def _note_data(self) -> None:
        """It neither forgets nor repeats."""

    def monitors(self, may_repeat: bool) -> list[keras.callbacks.Callback]:
        return super().monitors(may_repeat or not self.model.schema.features)

    def _gradient(self, batch: Batch) -> tuple[StepResult, Gradient]:
        with mixed_precision(self.model.settings.mixed_precision):
            return super()._gradient(batch)
