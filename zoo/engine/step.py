"""One step of training, and what comes of it."""

from collections.abc import Callable, Mapping
from typing import NamedTuple, TypeAlias

import numpy as np
import tensorflow as tf

from zoo.data.units import Position
from zoo.tasks.scored import Logs

Scalar: TypeAlias = tf.Tensor | float


class StepResult(NamedTuple):
    """Of a step; on a cluster, of the steps of one job."""

    loss: Scalar  # The mean over the samples.
    samples: Scalar
    moved: Scalar  # How far the rows have moved.
    scores: tf.Tensor | None = None  # The task's `training_scores`.
    times: tf.Tensor | None = None  # The event times, if rows expire by them.
    metrics: Mapping[str, Scalar] | None = None  # For the logs: their values so far.
    steps: Scalar = 1


class Step(NamedTuple):
    """It is ready, but has not run, so that callbacks can come first."""

    run: Callable[[], StepResult]
    end: Position  # In the data, once it has run.


def as_logs(metrics: Mapping[str, Scalar] | None) -> Logs:
    return {name: np.asarray(value).tolist() for name, value in (metrics or {}).items()}
