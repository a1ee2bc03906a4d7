"""One gradient step: on the dense weights by Keras, and on the pulled rows in their Table."""

import functools
from collections.abc import Callable
from typing import Protocol, TypeVar

import tensorflow as tf
import tf_keras as keras

from zoo.core.settings import Json
from zoo.embedding.embedder import Pulled
from zoo.embedding.optimizers import scheduled_rate
from zoo.embedding.table import HOST
from zoo.engine.trainable import Trainable

_Also = TypeVar("_Also")
_FUSED = keras.optimizers.legacy  # One op for each weight, where the newer ones take a dozen.
OPTIMIZERS: dict[str, Callable[..., keras.optimizers.Optimizer]] = {
    "sgd": _FUSED.SGD,
    "momentum": functools.partial(_FUSED.SGD, momentum=0.9),
    "adagrad": _FUSED.Adagrad,
    "rmsprop": _FUSED.RMSprop,
    "adam": _FUSED.Adam,
    "ftrl": _FUSED.Ftrl,
}


class OnDevice(Trainable, Protocol):
    dense_device: str


class _Schedule(keras.optimizers.schedules.LearningRateSchedule):
    def __init__(self, learning_rate: float, schedule: str) -> None:
        self.learning_rate, self.schedule = learning_rate, schedule

    def __call__(self, step: tf.Tensor) -> tf.Tensor:
        return scheduled_rate(self.learning_rate, self.schedule, step)

    def get_config(self) -> Json:
        return {"learning_rate": self.learning_rate, "schedule": self.schedule}


def dense_optimizer(name: str, rate: float, schedule: str) -> keras.optimizers.Optimizer:
    return OPTIMIZERS[name](_Schedule(rate, schedule) if schedule else rate)


def descend(
    model: OnDevice,
    pulled: Pulled,
    size: tf.Tensor,
    mean_loss: Callable[[tf.Tensor], tuple[tf.Tensor, _Also]],
) -> tuple[_Also, tf.Tensor]:
    """`mean_loss` gets one sample's share of the batch, and gives the loss and any other result.

    Returns that result, and how far the rows have moved.
    """
    with tf.device(model.dense_device):
        samples = tf.cast(size, tf.float32)
        share = 1 / tf.maximum(samples, 1)
        with tf.GradientTape() as tape:
            tape.watch(pulled.rows)
            total, also = mean_loss(share)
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
        return also, model.embedder.push(pulled, sparse) if model.trainable else tf.constant(0.0)
