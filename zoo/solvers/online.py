"""A linear model's update for each sample, or each group. A batch is only a block of work."""

import warnings

import numpy as np
import tensorflow as tf
import tf_keras as keras

from zoo.core.errors import InputError
from zoo.data.batch import Batch
from zoo.embedding.exchange import Vocabulary
from zoo.embedding.linear import INTERCEPT, Learned, LinearEmbedder
from zoo.embedding.table import HOST
from zoo.engine.solver import BLOCKS_PER_WORKER
from zoo.engine.step import StepResult
from zoo.solvers.adapting import RARE_WITHOUT_TOWER, Adaptations
from zoo.solvers.batches import BatchSolver, Network
from zoo.solvers.compiled import Compiled
from zoo.tasks.scored import Logs

BLOCK_SAMPLES = 32768
_SAMPLES_WANTED = 100_000


class OnlineSolver(BatchSolver):
    longest_run, flat_is_faster_from = 16, 10_000_000

    def __init__(self, model: Network, loss: str = "logistic", most_epochs: int = 3) -> None:
        super().__init__(model)
        assert isinstance(model.embedder, LinearEmbedder)
        self.embedder, self._loss, self._most_epochs = model.embedder, loss, most_epochs
        # A linear model's weights are read as they stand, so its values stay as given.
        self.adapts = Adaptations(
            "warn", rare=RARE_WITHOUT_TOWER * self.embedder.intercept, sharing=False
        )

    def compile(self, given: Compiled) -> tuple[Compiled, keras.optimizers.Optimizer]:
        if given.loss or given.loss_weights:
            raise InputError(
                f"{type(self.model).__name__} has a loss of its own, and takes no other"
            )
        if given.optimizer not in (None, own := self.model.settings.solver):
            warnings.warn(f"the optimizer is not used: the model's `solver` is {own}", stacklevel=3)
        # It has no weights to train, and holds the rate where Keras's callbacks look for it.
        return Compiled(), keras.optimizers.legacy.SGD(self.embedder.optimizer.learning_rate)

    def default_batch_size(self, samples: int | None, workers: int) -> int:
        share = (samples or _SAMPLES_WANTED) // (BLOCKS_PER_WORKER * workers)
        return BLOCK_SAMPLES if workers == 1 else min(max(share, 32), BLOCK_SAMPLES)

    def default_epochs(self, samples: int | None) -> int:
        """One pass over a small set leaves the weights well short of their optimum."""
        return self.model.task.epochs_to_see(_SAMPLES_WANTED, samples, self._most_epochs)

    def start_at(self, logits: np.ndarray) -> None:
        intercept = Vocabulary(self.embedder, INTERCEPT.name)
        intercept.write(np.zeros(1, np.int64), logits[None], penalised=False)

    def learn(self, batch: Batch) -> StepResult:
        model = self.model
        with tf.device(HOST):
            if model.trainable:
                rate = tf.convert_to_tensor(model.optimizer.learning_rate)
                learned = self.embedder.learn(batch, model.schema, self._loss, rate)
            else:
                logits = model.pulled_logits(
                    batch, self.embedder.pull(batch, model.schema, False), None
                )
                learned = Learned(logits, model.mean_loss(batch, logits), tf.constant(0.0))
        return self.result(batch, *learned)

    def summary(self, logs: Logs, epoch: int) -> Logs:
        # From the second epoch on, a sample has been trained on before it is scored.
        first = {"progressive_loss": logs["loss"]} if epoch == 0 else {}
        return first | {"nonzeros": self.embedder.table.count_nonzeros()}
