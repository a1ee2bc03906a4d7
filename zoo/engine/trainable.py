"""What the engine needs of a model."""

from typing import Any, Protocol

import tensorflow as tf
import tf_keras as keras

from zoo.data.schema import Schema
from zoo.embedding.embedder import Embedder
from zoo.engine.state import FitState
from zoo.tasks.base import BaseTask


class Trainable(Protocol):
    settings: Any  # Of the model's own `Settings`.
    schema: Schema
    embedder: Embedder
    fit_state: FitState | None
    is_relearning: bool
    exact_metrics: tuple[str, ...]  # Those that the task computes.

    # Keras's own.
    optimizer: keras.optimizers.Optimizer
    trainable: bool
    trainable_weights: list[tf.Variable]
    stop_training: bool

    @property
    def task(self) -> BaseTask: ...
    @property
    def steps(self) -> int: ...
    @property
    def num_rows(self) -> int: ...
    def reset_metrics(self) -> None: ...
