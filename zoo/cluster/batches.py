"""Tasks over the very batches that one process would read."""

import itertools
import logging
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from zoo.cluster.coordinator import Cluster
from zoo.cluster.dispatch import Dispatcher, Task, packed, run_steps
from zoo.data.batch import Batch
from zoo.data.reader import BatchReader
from zoo.data.units import Order, Position

log = logging.getLogger(__name__)
MOST_STEPS = 64  # In a task: what a lost worker may repeat, and what a checkpoint waits for.
_TASKS_PER_WORKER = 8  # In an epoch, at least.
_MOST_SENT_SAMPLES = 1 << 16
_WORTH_CONVERTING = 1_000_000
_TO_THE_END = 2**62

Reading = Callable[..., tf.data.Dataset]


class BatchTasks:
    """A task's function, and its arguments with their ends, for each stretch of an epoch."""

    def __init__(self, reader: BatchReader, workers: int) -> None:
        self._reader, self._samples = reader, reader.source.estimate_samples() or 0
        self._batches = max(self._samples / reader.batch_size, 1)
        self._steps = int(np.clip(self._batches / (_TASKS_PER_WORKER * workers), 1, MOST_STEPS))
        self._has_advised = False

    def plan(
        self, order: Order, start: Position
    ) -> tuple[Reading, Iterator[tuple[list[tf.Tensor], Position]]]:
        """A function from a task's arguments to its batches; and each task's arguments and end."""
        reader = self._reader
        reader.source.check_rows(reader.schema, order, reader.keep)
        units = reader.source.units(reader.schema, order, reader.keep)
        if not units.is_portable or reader.batching.whole_groups:
            if self._samples > _WORTH_CONVERTING and not (
                self._has_advised or reader.batching.whole_groups
            ):
                self._has_advised = True
                log.info(
                    "The chief reads this data for the workers. They would read shards "
                    "themselves; see `zoo data convert`."
                )
            return self._unpack, self._sent(order, start)

        def read(stretch: tf.Tensor) -> tf.data.Dataset:
            return reader.stretch(order, *tf.unstack(stretch, 3))

        return read, self._stretches(units.size, start)

    def _stretches(self, units: int, start: Position) -> Iterator[tuple[list[tf.Tensor], Position]]:
        """A unit's number of batches is only a guess, so its last stretch runs to its end."""
        parts = math.ceil(self._batches / units / self._steps)
        cuts = [round(part * self._batches / units / parts) for part in range(1, parts)]
        for unit in range(start.unit, units):
            first = start.batch if unit == start.unit else 0
            for begin, end in itertools.pairwise(
                [first, *(cut for cut in cuts if cut > first), _TO_THE_END]
            ):
                after = (unit + 1, 0) if end == _TO_THE_END else (unit, end)
                yield [tf.constant([unit, begin, end], tf.int64)], Position(start.epoch, *after)

    def _sent(self, order: Order, start: Position) -> Iterator[tuple[list[tf.Tensor], Position]]:
        reader = self._reader
        reader.position = start
        each = (
            (packed(one.tensors()), reader.position)
            for one in reader.read(shuffle=order.shuffle, seed=order.seed)
        )
        steps = min(self._steps, math.ceil(_MOST_SENT_SAMPLES / reader.batch_size))
        while some := list(itertools.islice(each, steps)):
            yield [tf.stack([batch for batch, _ in some])], some[-1][1]

    def _unpack(self, sent: tf.Tensor) -> tf.data.Dataset:
        def unpack(parts: tf.Tensor) -> tuple[tf.Tensor, ...]:
            specs = enumerate(self.spec.tensors())
            return tuple(
                tf.ensure_shape(tf.io.parse_tensor(parts[at], one.dtype), one.shape)
                for at, one in specs
            )

        return tf.data.Dataset.from_tensor_slices(sent).map(
            tf.autograph.experimental.do_not_convert(unpack)
        )

    @property
    def spec(self) -> Batch:
        return Batch.spec(self._reader.schema, self._reader.keep)


def traced_for(run: Callable[..., Any], arguments: list[tf.Tensor]) -> Any:
    specs = [tf.TensorSpec([None] * one.shape.rank, one.dtype) for one in arguments]
    return tf.function(run, autograph=False).get_concrete_function(*specs)


class BatchDispatcher(Dispatcher):
    def __init__(
        self,
        cluster: Cluster,
        reader: BatchReader,
        step: Callable[[Batch], dict[str, Any]],
        steps: tf.Variable,
    ) -> None:
        super().__init__(cluster, reader.source)
        self._tasks, self._step, self._counter = (
            BatchTasks(reader, len(cluster.workers)),
            step,
            steps,
        )
        self._traced: tuple[Reading | None, Any] = None, None

    def tasks(self, order: Order, start: Position) -> Iterator[Task]:
        read, stretches = self._tasks.plan(order, start)

        def run(*arguments: tf.Tensor) -> tf.Tensor:
            return run_steps(read(*arguments), self._train, self._counter)

        for arguments, end in stretches:
            if self._traced[0] != read:
                self._traced = read, traced_for(run, arguments)
            yield Task(self._traced[1], arguments, end)

    def _train(self, tensors: tuple[tf.Tensor, ...]) -> dict[str, Any]:
        batch = self._tasks.spec.with_tensors(tensors)
        outputs = self._step(batch)
        scored = {"scored": outputs["judged"][:, 0]} if "judged" in outputs else {}
        return (
            outputs
            | scored
            | {"times": batch.kept[:, 0] if batch.kept.shape[1] else tf.zeros([0], tf.string)}
        )
