"""One gradient step: on the dense weights by Keras, and on the pulled rows in their Table."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol, TypeVar

import tensorflow as tf
import tf_keras as keras

from zoo.core.settings import Json
from zoo.embedding.embedder import Pulled
from zoo.embedding.optimizers import scheduled_rate
from zoo.embedding.table import HOST
from zoo.engine.cluster.coordinator import Cluster
from zoo.engine.step import StepResult
from zoo.engine.trainable import Trainable
from zoo.layers.randomness import drawing_for_part

_Also = TypeVar("_Also")
_Part = TypeVar("_Part")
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


class Gradient(NamedTuple):
    """Of the summed loss of some samples."""

    samples: tf.Tensor
    dense: list[tf.Tensor | tf.IndexedSlices | None]  # By trainable weight.
    rows: dict[int, list[tf.Tensor]]  # Like `pulled.rows`.
    pulled: Pulled


def differentiate(
    model: OnDevice,
    pulled: Pulled,
    size: tf.Tensor,
    mean_loss: Callable[[tf.Tensor], tuple[tf.Tensor, _Also]],
) -> tuple[_Also, Gradient]:
    """`mean_loss` gets one sample's share of the batch, and gives the loss and any other result."""
    with tf.device(model.dense_device):
        samples = tf.cast(size, tf.float32)
        with tf.GradientTape() as tape:
            tape.watch(pulled.rows)
            total, also = mean_loss(1 / tf.maximum(samples, 1))
        dense, rows = tape.gradient(total, (model.trainable_weights, pulled.rows), samples)
    with tf.device(HOST):
        rows = tf.nest.map_structure(
            lambda gradient, own: tf.zeros_like(own) if gradient is None else gradient,
            rows,
            pulled.rows,
        )
    return also, Gradient(samples, dense, rows, pulled)


def _descend(model: OnDevice, gradients: Sequence[Gradient]) -> tf.Tensor:
    """One update by the sum of these. Returns how far the rows have moved."""
    with tf.device(model.dense_device):
        # Rows take the gradient of the summed loss, and dense weights that of the mean.
        share = 1 / tf.maximum(tf.add_n([one.samples for one in gradients]), 1)
        means = [
            (_scaled_sum(share, parts, weight), weight)
            for weight, *parts in zip(
                model.trainable_weights, *(one.dense for one in gradients), strict=True
            )
            if parts[0] is not None
        ]
        if means:
            _apply(model.optimizer, means)
    if not model.trainable:
        return tf.constant(0.0)
    with tf.device(HOST):
        return model.embedder.push_summed([(one.pulled, one.rows) for one in gradients])


def _apply(optimizer: keras.optimizers.Optimizer, pairs: Sequence[tuple[Any, tf.Variable]]) -> None:
    """There are no replicas to sum over. Keras's sum would register a custom gradient, which keeps
    the step's graph, and with it all the rows, until the process ends."""
    if optimizer.apply_gradients.__module__.startswith(keras.__name__):
        optimizer.apply_gradients(pairs, experimental_aggregate_gradients=False)
    else:  # An override may not take that argument.
        optimizer.apply_gradients(pairs)


def _scaled_sum(share: tf.Tensor, parts: Sequence[Any], weight: tf.Variable) -> Any:
    if len(parts) == 1:
        return tf.scalar_mul(share, parts[0])
    with tf.device(weight.device):  # So that no gradient passes through the chief.
        if not isinstance(parts[0], tf.IndexedSlices):
            return share * tf.add_n(parts)
        values = tf.concat([one.values for one in parts], 0)
        indices = tf.concat([one.indices for one in parts], 0)
        return tf.IndexedSlices(share * values, indices, parts[0].dense_shape)


@contextlib.contextmanager
def as_on_workers(model: OnDevice, cluster: Cluster) -> Iterator[None]:
    """While their graph is traced: they may have GPUs, and the chief has none."""
    own, model.dense_device = model.dense_device, cluster.dense_device
    try:
        yield
    finally:
        model.dense_device = own


def descend(
    model: OnDevice,
    cluster: Cluster | None,
    parts: Sequence[_Part],
    gradient_of: Callable[[_Part], tuple[StepResult, Gradient]],
) -> StepResult:
    """One step. On a synchronous cluster, each worker finds the gradient of one part."""
    found = []
    for number, part in enumerate(parts):
        with contextlib.ExitStack() as where:
            if cluster and cluster.is_synchronous:
                where.enter_context(tf.device(cluster.workers[number]))
                where.enter_context(as_on_workers(model, cluster))
                where.enter_context(drawing_for_part(number))
            found.append(gradient_of(part))
    results, gradients = zip(*found, strict=True)
    return StepResult.joined(results, _descend(model, gradients))
