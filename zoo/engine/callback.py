"""The base of our own callbacks."""

import math

import tf_keras as keras

from zoo.core.internals import has_step_hooks
from zoo.engine.state import FitState
from zoo.engine.trainable import Trainable
from zoo.tasks.scored import Logs


class Callback(keras.callbacks.Callback):
    model: Trainable

    def __init__(self) -> None:
        super().__init__()
        self._supports_tf_logs = True  # Or Keras would convert the logs after every step.

    @property
    def state(self) -> FitState:
        assert self.model.fit_state
        return self.model.fit_state

    def steps_until_due(self) -> float:
        """How many steps may run before its hooks must. They run four times a second anyway."""
        return math.inf

    def on_usable_epoch(self, epoch: int, logs: Logs) -> None:
        """After `on_epoch_end`, unless the solver is still on its way to a result."""


def steps_until_due(callback: keras.callbacks.Callback) -> float:
    if isinstance(callback, Callback):
        return callback.steps_until_due()
    return 1 if has_step_hooks(callback) else math.inf
