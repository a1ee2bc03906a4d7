"""Checks the arguments of `compile`."""

from collections.abc import Mapping, Sequence

import tensorflow as tf
import tf_keras as keras

from zoo.core.errors import InputError, unknown
from zoo.core.internals import given_rate
from zoo.models.keras_3 import refuse_keras_3
from zoo.solvers.compiled import Compiled, as_tf_keras
from zoo.tasks.base import BaseTask

LossWeights = Sequence[float] | Mapping[str, float] | None


def checked(
    optimizer: object, loss: object, weights: LossWeights, labels: Sequence[str]
) -> Compiled:
    refuse_keras_3([optimizer, given_rate(optimizer)])
    if isinstance(loss, type):
        raise InputError(f"loss: that is a class; pass {loss.__name__}()")
    if isinstance(loss, list | tuple | Mapping):
        raise InputError("loss: one serves all the labels; `loss_weights` sets their shares")
    if isinstance(weights, Mapping):
        for name in weights.keys() - {*labels}:
            raise unknown("label", name, labels)
        weights = [weights.get(name, 1) for name in labels]
    factors = None if weights is None else tuple(map(float, tf.nest.flatten(weights)))
    if factors is not None and (len(factors) != len(labels) or not min(factors, default=-1) >= 0):
        raise InputError(f"loss_weights needs a factor of 0 or more for each of {labels}")
    return Compiled(optimizer, keras.losses.get(as_tf_keras(loss)), factors)


def split_metrics(metrics: object, task: BaseTask) -> tuple[list[str], list[object] | None]:
    """Those that the task computes exactly, and those left to Keras."""
    refuse_keras_3(listed := tf.nest.flatten(metrics or []))
    exact = [one for one in listed if isinstance(one, str) and task.has_metric(one.lower())]
    return [name.lower() for name in exact], [one for one in listed if one not in exact] or None
