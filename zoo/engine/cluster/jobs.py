"""An epoch as jobs: each is some steps, which one worker runs without the chief."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import tensorflow as tf

from zoo.data.units import Position
from zoo.engine.step import StepResult


class Job(NamedTuple):
    function: Callable[..., tf.Tensor]  # It returns what `run_steps` does.
    arguments: Sequence[object]
    end: Position


def packed(tensors: Sequence[tf.Tensor]) -> tf.Tensor:
    """As one tensor, since each costs a round trip between machines."""
    return tf.stack([tf.io.serialize_tensor(one) for one in tensors])


def parsed(parts: tf.Tensor, specs: Sequence[tf.TensorSpec]) -> list[tf.Tensor]:
    """The opposite of `packed`."""
    return [
        tf.ensure_shape(tf.io.parse_tensor(parts[at], one.dtype), one.shape)
        for at, one in enumerate(specs)
    ]


def run_steps(
    items: tf.data.Dataset, step: Callable[[Any], StepResult], steps: tf.Variable
) -> tf.Tensor:
    """A job's graph. A step's staleness is the steps that other workers took during it."""
    iterator = iter(items)

    def take(item: tf.experimental.Optional, *so_far: tf.Tensor) -> tuple[tf.Tensor, ...]:
        before, sums, worst, scored, times = so_far
        result = step(item.get_value())
        with tf.control_dependencies([result.moved]):
            after = steps.read_value()
        samples = tf.cast(result.samples, tf.float64)
        stale = tf.cast(after - before - 1, tf.float64)
        loss, moved = (
            tf.cast(tf.reshape(one, []), tf.float64) for one in (result.loss, result.moved)
        )
        scores = tf.zeros([0, 3]) if result.scores is None else result.scores
        scored = scored.write(scored.size(), scores)
        sums += tf.stack([1, samples, loss * samples, moved, stale])
        return (
            iterator.get_next_as_optional(),
            after,
            sums,
            tf.maximum(worst, stale),
            scored,
            times if result.times is None else result.times,
        )

    scored = tf.TensorArray(
        tf.float32, 0, dynamic_size=True, infer_shape=False, element_shape=[None, None]
    )
    zero = tf.zeros([], tf.float64)
    start = (
        iterator.get_next_as_optional(),
        steps.read_value(),
        tf.fill([5], zero),
        zero,
        scored,
        tf.zeros([0], tf.string),
    )
    shapes = [
        tf.OptionalSpec(items.element_spec),
        *map(tf.TensorShape, ([], [5], [], None, [None])),
    ]
    _, _, sums, worst, scored, times = tf.while_loop(
        lambda item, *_: item.has_value(), take, start, tuple(shapes), parallel_iterations=1
    )
    joined = tf.cond(scored.size() > 0, scored.concat, lambda: tf.zeros([0, 3]))
    return packed([tf.concat([sums, [worst]], 0), joined, times])


class Report(NamedTuple):
    """What `run_steps` gave, on the chief."""

    result: StepResult
    staleness: float  # Summed over the steps.
    worst_staleness: int

    @classmethod
    def of(cls, parts: tf.Tensor) -> "Report":
        sums, scores, times = map(tf.io.parse_tensor, parts, (tf.float64, tf.float32, tf.string))
        steps, samples, loss, moved, staleness, worst = sums.numpy()
        scores = scores if len(scores) else None
        result = StepResult(loss / max(samples, 1), samples, moved, scores, times, steps=steps)
        return cls(result, staleness, int(worst))
