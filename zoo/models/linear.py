"""What `lr` and `rank`'s linear scorer share: a sum of weights, trained sample by sample."""

import math
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import tensorflow as tf
import tf_keras as keras

from zoo.data.batch import Batch
from zoo.data.reader import Batching
from zoo.embedding.exchange import Vocabulary
from zoo.embedding.table import HOST
from zoo.errors import InputError
from zoo.layers.features import Features
from zoo.layers.wide import wide_terms
from zoo.linear.terms import INTERCEPT, LinearEmbedder
from zoo.linear.weights import weight_frames
from zoo.loop.loops import Logs
from zoo.models.adapting import RARE_WITHOUT_TOWER, Adaptations
from zoo.models.base import Model
from zoo.models.compiled import Compiled
from zoo.models.rows import BLOCKS_PER_WORKER

BLOCK_SAMPLES = 32768
_SAMPLES_WANTED = 100_000


class LinearModel(Model):
    """A batch is only a block of work: the updates are those of one sample, or group, at a time."""

    batching = Batching(longest_run=16)
    loss_name = "logistic"
    fit_state: Any
    most_epochs = 3

    @property
    def is_linear(self) -> bool:
        return isinstance(self.embedder, LinearEmbedder)

    def call(self, features: Features) -> tf.Tensor:
        return features.total(wide_terms(features), 1)

    def compile(self, optimizer: Any = None, loss: Any = None, *args: Any, **kwargs: Any) -> None:
        if loss is not None or kwargs.get("loss_weights") is not None:
            raise InputError(f"{type(self).__name__} has a loss of its own, and takes no other")
        if self.is_linear:
            if optimizer not in (None, self.settings.solver):
                message = (
                    f"the optimizer is not used: the model's `solver` is {self.settings.solver}"
                )
                warnings.warn(message, stacklevel=2)
            # It has no weights to train, and holds the rate where Keras's callbacks look for it.
            optimizer = keras.optimizers.legacy.SGD(self.embedder.optimizer.learning_rate)
        super().compile(optimizer, None, *args, **kwargs)
        if self.is_linear:
            self.compiled = Compiled()

    def default_batch_size(self, samples: int | None) -> int:
        if not self.is_linear:
            return super().default_batch_size(samples)
        if self.num_workers == 1:
            return BLOCK_SAMPLES
        blocks = BLOCKS_PER_WORKER * self.num_workers
        return min(max((samples or _SAMPLES_WANTED) // blocks, 32), BLOCK_SAMPLES)

    def default_epochs(self, samples: int | None) -> int:
        """One pass over a small set leaves the weights well short of their optimum."""
        if any(feature.statistics for feature in self.schema.features):
            return 1
        return min(math.ceil(_SAMPLES_WANTED / (samples or _SAMPLES_WANTED)), self.most_epochs)

    def train_step(self, batch: Batch) -> dict[str, Any]:
        if not self.is_linear:
            return super().train_step(batch)
        if not self.trainable:
            return self.test_step(batch) | {"moved": tf.constant(0.0)}
        with tf.device(HOST):
            rate = tf.convert_to_tensor(self.optimizer.learning_rate)
            learned = self.embedder.learn(batch, self.schema, self.loss_name, rate)
        return learned | self.observe(batch, learned["logits"])

    @property
    def adapts(self) -> Adaptations:
        """A linear model's weights are read as they stand, so its values stay as given."""
        if not self.is_linear:
            return Adaptations(rare=0)
        return Adaptations(values="warn", rare=RARE_WITHOUT_TOWER if self.embedder.intercept else 0)

    def start_at(self, logits: np.ndarray) -> None:
        intercept = Vocabulary(self.embedder, INTERCEPT.name)
        intercept.write(np.zeros(1, np.int64), logits[None], penalised=False)

    def named_weights(self) -> dict[str, tf.Variable]:
        own = {"updates": self.embedder.updates} if self.is_linear else {}
        return super().named_weights() | own

    def reported(self, logs: Logs) -> Logs:
        if not self.is_linear:
            return {}
        # From the second epoch on, a sample has been trained on before it is scored.
        first = {"progressive_loss": logs["loss"]} if self.fit_state.epoch == 1 else {}
        return first | {"nonzeros": self.embedder.table.count_nonzeros()}

    def coefficients(self, data: Any = None) -> pd.DataFrame:
        """The weights other than 0, as `feature`, `id` and `weight`, the largest first.

        An id that came as text is kept as its hash. It is spelled out if it occurs in `data`.
        """
        return pd.concat(self.coefficient_chunks(data), ignore_index=True)

    def coefficient_chunks(self, data: Any = None) -> Iterator[pd.DataFrame]:
        if not self.is_linear:
            raise InputError("only a linear scorer has a weight for each id")
        self.build_weights()
        return weight_frames(self.embedder, self.schema, data)
