"""An epoch as tasks: each is some steps, which one worker runs without the chief."""

import abc
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from zoo.cluster.coordinator import Cluster
from zoo.data.units import Order, Position
from zoo.loop.scored import Scored

_REPORT = (tf.float64, tf.float32, tf.string)


class Task(NamedTuple):
    function: Any  # It returns what `run_steps` does.
    arguments: Sequence[Any]
    end: Position


def packed(tensors: Sequence[tf.Tensor]) -> tf.Tensor:
    """As one tensor, since each costs a round trip between machines."""
    return tf.stack([tf.io.serialize_tensor(one) for one in tensors])


def run_steps(
    items: tf.data.Dataset, step: Callable[[Any], dict[str, Any]], steps: tf.Variable
) -> tf.Tensor:
    """A task's graph. A step's staleness is the steps that other workers took during it."""
    iterator = iter(items)

    def take(item: Any, before: Any, sums: Any, worst: Any, scored: Any, times: Any) -> Any:
        outputs = step(item.get_value())
        with tf.control_dependencies([outputs["moved"]]):
            after = steps.read_value()
        samples, stale = (
            tf.cast(outputs["samples"], tf.float64),
            tf.cast(after - before - 1, tf.float64),
        )
        loss, moved = (tf.cast(tf.reshape(outputs[n], []), tf.float64) for n in ("loss", "moved"))
        scored = scored.write(scored.size(), outputs.get("scored", tf.zeros([0, 3])))
        sums += tf.stack([1, samples, loss * samples, moved, stale])
        return (
            iterator.get_next_as_optional(),
            after,
            sums,
            tf.maximum(worst, stale),
            scored,
            outputs.get("times", times),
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


class Dispatcher(abc.ABC):
    """To `fit_loop` it is a reader, which gives the outputs of tasks as they end.

    Tasks go out in the order of the data. So once none is running, `position` is a place in the
    data, as it is for one process.
    """

    def __init__(self, cluster: Cluster, source: Any) -> None:
        self.cluster, self.source, self.position = cluster, source, Position()
        self.on_times: Callable[[np.ndarray], None] = lambda _: None  # Of each task's last batch.
        self.keep_up: Callable[[], None] = lambda: None  # Between tasks.
        self._running: set[Future] = set()

    @abc.abstractmethod
    def tasks(self, order: Order, start: Position) -> Iterator[Task]: ...

    def read(self, *, shuffle: bool, seed: int) -> Iterator[dict[str, Any]]:
        start, workers = self.position, len(self.cluster.workers)
        self._steps = self._staleness = self._worst = 0.0
        for task in self.tasks(Order(shuffle, seed, start.epoch), start):
            self._running.add(self.cluster.schedule(task.function, *task.arguments))
            self.position = task.end
            yield from self._kept_up(self.finish_running(leaving=workers + workers // 2))
        yield from self._kept_up(self.finish_running())
        self.position = Position(start.epoch + 1)

    def _kept_up(self, ended: Iterator[dict[str, Any]]) -> Iterator[dict[str, Any]]:
        for outputs in ended:
            yield outputs
            self.keep_up()

    def finish_running(self, leaving: int = 0) -> Iterator[dict[str, Any]]:
        while len(self._running) > leaving:
            self._running.remove(done := self.cluster.first_done(self._running))
            sums, scored, times = (
                one.numpy() for one in map(tf.io.parse_tensor, done.result(), _REPORT)
            )
            steps, samples, loss, moved, staleness, worst = sums
            if not steps:
                continue
            self._steps, self._staleness = self._steps + steps, self._staleness + staleness
            self._worst = max(self._worst, worst)
            self.on_times(times)
            outputs = {
                "steps": int(steps),
                "samples": int(samples),
                "loss": loss / max(samples, 1),
                "moved": moved,
            }
            outputs["metrics"] = {
                "staleness": self._staleness / self._steps,
                "max_staleness": int(self._worst),
            }
            if len(scored):
                outputs["scored"] = Scored.of_columns(scored)
            yield outputs
