"""One step of training, and what comes of it."""

from collections.abc import Callable, Mapping, Sequence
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
    scores: tf.Tensor | np.ndarray | None = None  # The task's `training_scores`.
    times: tf.Tensor | None = None  # The event times, if rows expire by them.
    metrics: Mapping[str, Scalar] | None = None  # For the logs: their values so far.
    steps: Scalar = 1

    @classmethod
    def joined(cls, parts: Sequence["StepResult"], moved: Scalar) -> "StepResult":
        """Of a step whose samples were shared out."""
        if len(parts) == 1:
            return parts[0]._replace(moved=moved)

        def end_to_end(each: list[tf.Tensor | None]) -> tf.Tensor | None:
            return None if each[0] is None else tf.concat(each, 0)

        sizes = tf.cast([one.samples for one in parts], tf.float32)
        loss = tf.tensordot([one.loss for one in parts], sizes / tf.reduce_sum(sizes), 1)
        scores = end_to_end([one.scores for one in parts])
        times = end_to_end([one.times for one in parts])
        return cls(loss, sum(one.samples for one in parts), moved, scores, times, parts[-1].metrics)


class Ran(NamedTuple):
    results: Sequence[StepResult]
    end: Position
    waited: float = 0.0  # Seconds, for input between the steps.


class Step(NamedTuple):
    """It is ready, but has not run, so that callbacks can come first."""

    run: Callable[[], StepResult]
    end: Position  # In the data, once it has run.

    def advance(self, most: int) -> Ran:
        return Ran([self.run()], self.end)


class Burst(NamedTuple):
    """Some steps in a row. `advance` runs at least one, and at most as many as it is told."""

    advance: Callable[[int], Ran]


def as_logs(metrics: Mapping[str, Scalar] | None) -> Logs:
    return {name: np.asarray(value).tolist() for name, value in (metrics or {}).items()}
