"""One gradient step a batch: on the dense weights by Keras, and on the rows in their Table."""

import functools
from collections.abc import Callable

import numpy as np
import tensorflow as tf
import tf_keras as keras

from zoo.core.settings import Json
from zoo.data.batch import Batch
from zoo.embedding.optimizers import scheduled_rate
from zoo.embedding.table import HOST
from zoo.engine.step import StepResult
from zoo.layers.features import Objective
from zoo.solvers.batches import BatchSolver
from zoo.solvers.compiled import Compiled

_FUSED = keras.optimizers.legacy  # One op for each weight, where the newer ones take a dozen.
_OPTIMIZERS: dict[str, Callable[..., keras.optimizers.Optimizer]] = {
    "sgd": _FUSED.SGD,
    "momentum": functools.partial(_FUSED.SGD, momentum=0.9),
    "adagrad": _FUSED.Adagrad,
    "rmsprop": _FUSED.RMSprop,
    "adam": _FUSED.Adam,
    "ftrl": _FUSED.Ftrl,
}


class _Schedule(keras.optimizers.schedules.LearningRateSchedule):
    def __init__(self, learning_rate: float, schedule: str) -> None:
        self.learning_rate, self.schedule = learning_rate, schedule

    def __call__(self, step: tf.Tensor) -> tf.Tensor:
        return scheduled_rate(self.learning_rate, self.schedule, step)

    def get_config(self) -> Json:
        return {"learning_rate": self.learning_rate, "schedule": self.schedule}


class GradientSolver(BatchSolver):
    def compile(self, given: Compiled) -> tuple[Compiled, keras.optimizers.Optimizer]:
        chosen = self.model.settings
        optimizer = chosen.optimizer if given.optimizer is None else given.optimizer
        if isinstance(optimizer, str) and (name := optimizer.lower()) in _OPTIMIZERS:
            rate = chosen.dense_rate(name, self.model.task.dense_rate_factor)
            optimizer = _OPTIMIZERS[name](
                _Schedule(rate, chosen.schedule) if chosen.schedule else rate
            )
        return given, optimizer

    def start_at(self, logits: np.ndarray) -> None:
        for bias in (one for one in self.model.output_biases() if not np.any(one)):
            bias.assign(logits)

    def learn(self, batch: Batch) -> StepResult:
        model = self.model
        with tf.device(HOST):
            pulled = model.embedder.pull(batch, model.schema, training=True)
        with tf.device(model.dense_device):
            samples = tf.cast(batch.size, tf.float32)
            share = 1 / tf.maximum(samples, 1)
            objective = Objective(functools.partial(model.task.summed_loss, batch), batch.weights)
            with tf.GradientTape() as tape:
                tape.watch(pulled.rows)
                logits = model.pulled_logits(batch, pulled, objective)
                loss = model.mean_loss(batch, logits)
                total = sum((share * one for one in objective.added), loss)
            # Rows take the gradient of the summed loss, and dense weights that of the mean.
            weights = model.trainable_weights
            dense, sparse = tape.gradient(total, (weights, pulled.rows), samples)
            if used := [(g, w) for g, w in zip(dense, weights, strict=True) if g is not None]:
                model.optimizer.apply_gradients([(tf.scalar_mul(share, g), w) for g, w in used])
        with tf.device(HOST):
            sparse = tf.nest.map_structure(
                lambda gradient, rows: tf.zeros_like(rows) if gradient is None else gradient,
                sparse,
                pulled.rows,
            )
            moved = model.embedder.push(pulled, sparse) if model.trainable else tf.constant(0.0)
        return self.result(batch, logits, loss, moved)
