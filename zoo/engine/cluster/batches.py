"""Jobs over the very batches that one process would read."""

import itertools
import logging
import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import tensorflow as tf

from zoo.data.batch import Batch
from zoo.data.reader import BatchReader
from zoo.data.units import Order, Position
from zoo.engine.cluster.jobs import Job, packed, run_steps
from zoo.engine.step import StepResult

log = logging.getLogger(__name__)
MOST_STEPS = 64  # In a job: what a lost worker may repeat, and what a checkpoint waits for.
_JOBS_PER_WORKER = 8  # In an epoch, at least.
_MOST_SENT_SAMPLES = 1 << 16
_WORTH_CONVERTING = 1_000_000
_TO_THE_END = 2**62

Graph = Callable[..., tf.Tensor]
Reading = Callable[..., tf.data.Dataset]


class BatchJobs:
    """A job's function, and its arguments with their ends, for each stretch of an epoch."""

    def __init__(self, reader: BatchReader, workers: int) -> None:
        self._reader, self._samples = reader, reader.source.estimate_samples() or 0
        self._batches = max(self._samples / reader.batch_size, 1)
        self._steps = steps_per_job(self._batches, workers)
        self._has_advised = False
        self._traced: tuple[Reading, Graph] | None = None

    def plan(
        self, order: Order, start: Position
    ) -> tuple[Reading, Iterator[tuple[list[tf.Tensor], Position]]]:
        """A function from a job's arguments to its batches; and each job's arguments and end."""
        reader = self._reader
        reader.source.check_rows(reader.schema, order, reader.keep)
        units = reader.source.units(reader.schema, order, reader.keep)
        needs_chief = reader.batching.whole_groups or reader.schema.texts
        if not units.is_portable or needs_chief:
            if self._samples > _WORTH_CONVERTING and not (self._has_advised or needs_chief):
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
        batches = reader.read(shuffle=order.shuffle, seed=order.seed)
        steps = min(self._steps, math.ceil(_MOST_SENT_SAMPLES / reader.batch_size))
        yield from sent_in_jobs(((one.tensors(), reader.position) for one in batches), steps)

    def _unpack(self, sent: tf.Tensor) -> tf.data.Dataset:
        return unpacked(sent, self._reader.portable_spec.tensors())

    def jobs(
        self, step: Callable[[Batch], StepResult], steps: tf.Variable, order: Order, start: Position
    ) -> Iterator[Job]:
        (read, stretches), spec = self.plan(order, start), self._reader.portable_spec

        def run(*arguments: tf.Tensor) -> tf.Tensor:
            return run_steps(read(*arguments), lambda own: step(spec.with_tensors(own)), steps)

        for arguments, end in stretches:
            if not self._traced or self._traced[0] != read:
                self._traced = read, traced_for(run, arguments)
            yield Job(self._traced[1], arguments, end)


def steps_per_job(batches: float, workers: int) -> int:
    return int(np.clip(batches / (_JOBS_PER_WORKER * workers), 1, MOST_STEPS))


def sent_in_jobs(
    batches: Iterator[tuple[list[tf.Tensor], Position]], steps: int
) -> Iterator[tuple[list[tf.Tensor], Position]]:
    """From each batch's tensors and end, to each job's argument and end."""
    each = ((packed(tensors), end) for tensors, end in batches)
    while some := list(itertools.islice(each, steps)):
        yield [tf.stack([batch for batch, _ in some])], some[-1][1]


def unpacked(sent: tf.Tensor, specs: Sequence[tf.TensorSpec]) -> tf.data.Dataset:
    def unpack(parts: tf.Tensor) -> tuple[tf.Tensor, ...]:
        return tuple(
            tf.ensure_shape(tf.io.parse_tensor(parts[at], one.dtype), one.shape)
            for at, one in enumerate(specs)
        )

    return tf.data.Dataset.from_tensor_slices(sent).map(
        tf.autograph.experimental.do_not_convert(unpack)
    )


def traced_for(run: Graph, arguments: list[tf.Tensor]) -> Graph:
    specs = [tf.TensorSpec([None] * one.shape.rank, one.dtype) for one in arguments]
    return tf.function(run, autograph=False).get_concrete_function(*specs)
