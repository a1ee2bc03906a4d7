"""A model's dense weights by name, and their optimizer's state."""

from collections.abc import Iterator, Mapping

import numpy as np
import tensorflow as tf
import tf_keras as keras

from zoo.core.internals import tracked_children
from zoo.layers.rocket import Rocket


def named_weights(model: keras.Model) -> dict[str, tf.Variable]:
    """By attribute path, which does not depend on what else was built. A Rocket's parts are named
    as if they were the model's own: `tower/`, `head/` and so on."""
    found: dict[int, tuple[str, tf.Variable]] = {}
    children = tracked_children(model, keras.Model)  # Its own method refuses, for Keras's savers.
    for name, variable in _variables_under(children, "", {id(model)}):
        found.setdefault(id(variable), (name, variable))
    return dict(found.values()) | model.embedder.own_weights


def _variables_under(
    children: Mapping[str, object], prefix: str, seen: set[int]
) -> Iterator[tuple[str, tf.Variable]]:
    for name, child in children.items():
        is_state = name in ("optimizer", "keras_api") or isinstance(child, keras.metrics.Metric)
        if is_state or id(child) in seen:
            continue
        if isinstance(child, tf.Variable):
            yield prefix + name, child
        elif below := tracked_children(child):
            path = prefix if isinstance(child, Rocket) else f"{prefix}{name}/"
            yield from _variables_under(below, path, seen | {id(child)})


class OptimizerState:
    def __init__(self, kind: str | None, arrays: list[np.ndarray]) -> None:
        self.kind, self.arrays = kind, arrays

    @classmethod
    def of(cls, optimizer: keras.optimizers.Optimizer) -> "OptimizerState":
        if optimizer is None:
            return cls(None, [])
        return cls(type(optimizer).__name__, [one.numpy() for one in optimizer.variables()])

    def restore(self, optimizer: keras.optimizers.Optimizer) -> None:
        """Another kind of optimizer starts afresh, as it does when Keras compiles again."""
        variables = optimizer.variables()
        fits = [one.shape for one in variables] == [one.shape for one in self.arrays]
        if self.kind == type(optimizer).__name__ and fits:
            for variable, array in zip(variables, self.arrays, strict=True):
                variable.assign(array)
