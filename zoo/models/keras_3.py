"""`tf.keras` is Keras 3, whose objects tf-keras takes for something else without a word."""

from collections.abc import Mapping
from typing import Any

import tensorflow as tf
import tf_keras as keras

from zoo.core.errors import InputError
from zoo.core.internals import all_layers

_PACKAGES = ("optimizers", "metrics", "callbacks", "layers", "optimizers.schedules")


def is_keras_3(value: object) -> bool:
    return any(kind.__module__.startswith("keras.") for kind in type(value).__mro__)


def refuse_keras_3(values: object) -> None:
    for value in filter(is_keras_3, tf.nest.flatten(values)):
        stock = next(one for one in type(value).__mro__ if one.__module__.startswith("keras."))
        homes = (one for one in _PACKAGES if f".{one.rpartition('.')[2]}." in stock.__module__)
        ours = ".".join(["zoo.keras", *list(homes)[-1:], stock.__name__])
        raise InputError(
            f"{type(value).__name__} is of Keras 3, as all of `tf.keras` is, and this model is of "
            f"tf-keras; use {ours}"
        )


def refuse_keras_3_layers(model: keras.Model) -> None:
    """Their weights would be neither trained nor saved. Those without any do no harm."""
    for layer in all_layers(model):
        held = [one for value in vars(layer).values() for one in _members(value)]
        refuse_keras_3([one for one in held if is_keras_3(one) and _has_state(one)])


def _has_state(value: Any) -> bool:
    return hasattr(value, "assign") or bool(getattr(value, "variables", None))


def _members(value: Any) -> list[Any]:
    if not isinstance(value, Mapping | list | tuple):
        return [value]
    members = value.values() if isinstance(value, Mapping) else value
    return [one for member in members for one in _members(member)]
