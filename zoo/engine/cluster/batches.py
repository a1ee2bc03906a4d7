"""Jobs over the batches of an epoch, which the workers read themselves where they can."""

import itertools
import logging
import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import tensorflow as tf

from zoo.data.batch import Batch
from zoo.data.reader import BatchReader
from zoo.data.source import Units
from zoo.data.units import Order, Position
from zoo.engine.cluster.coordinator import Cluster
from zoo.engine.cluster.jobs import Job, packed, parsed, run_steps
from zoo.engine.cluster.worker_reading import ReadByWorkers
from zoo.engine.step import StepResult

log = logging.getLogger(__name__)
MOST_STEPS = 64  # In a job: what a lost worker may repeat, and what a checkpoint waits for.
_MOST_UNIT_STEPS = 4096  # The same, where a job must be a whole unit.
_JOBS_PER_WORKER = 8  # In an epoch, at least.
_UNITS_PER_GROUPED_JOB = 4  # At least: it also reads the start of the next unit.
_MOST_SENT_SAMPLES = 1 << 16
_WORTH_CONVERTING = 1_000_000
_TO_THE_END = 2**62

Graph = Callable[..., tf.Tensor]
Reading = Callable[..., tf.data.Dataset]
Stretches = Iterator[tuple[list[tf.Tensor], Position]]  # Each job's arguments, and its end.


class BatchJobs:
    """A job's function, and its arguments with their ends, for each stretch of an epoch."""

    def __init__(self, reader: BatchReader, cluster: Cluster) -> None:
        self._reader, self._samples = reader, reader.source.estimate_samples() or 0
        self._cluster, self._batches = cluster, max(self._samples / reader.batch_size, 1)
        self._steps = steps_per_job(self._batches, cluster)
        self._has_advised = False
        self._traced: tuple[Reading, Graph] | None = None

    def plan(self, order: Order, start: Position) -> tuple[Reading, Stretches]:
        """A function from a job's arguments to its batches; and each job's arguments and end."""
        reader = self._reader
        reader.source.check_rows(reader.schema, order, reader.keep)
        # A stretch's length is only a guess, which would not keep a bound on staleness.
        if not reader.schema.texts and self._cluster.staleness is None:
            by_workers = self._by_groups if reader.batching.whole_groups else self._by_batches
            if found := by_workers(order, start):
                return found
            if self._samples > _WORTH_CONVERTING and reader.source.format_name != "shards":
                self._say_once(
                    "The chief reads this data for the workers. They would read shards "
                    "themselves; see `zoo data convert`."
                )
        return self._unpack, self._sent(order, start)

    def _by_batches(self, order: Order, start: Position) -> tuple[Reading, Stretches] | None:
        """The very batches that one process would read."""
        units = self._reader.source.units(self._reader.schema, order, self._reader.keep)
        reader = self._reader if units.is_portable else self._in_parts(units, units.size, order)
        if not reader:
            return None

        def read(stretch: tf.Tensor) -> tf.data.Dataset:
            return reader.stretch(order, *tf.unstack(stretch, 3))

        # A unit that is not portable stays whole, or each worker would have to parse it.
        steps = self._steps if units.is_portable else _TO_THE_END
        return read, self._stretches(units.size, steps, start)

    def _by_groups(self, order: Order, start: Position) -> tuple[Reading, Stretches] | None:
        if start.batch:  # One process got so far, and its batches span the units.
            return None
        units = self._reader.source.units(self._reader.schema, Order(), self._reader.keep)
        each = max(round(self._steps * units.size / self._batches), _UNITS_PER_GROUPED_JOB)
        if not (reader := self._in_parts(units, math.ceil(units.size / each), order)):
            return None

        def read(bounds: tf.Tensor) -> tf.data.Dataset:
            return reader.whole_stretch(order, *tf.unstack(bounds, 2))

        pairs = itertools.pairwise([*range(start.unit, units.size, each), units.size])
        jobs = (([tf.constant(pair, tf.int64)], Position(start.epoch, pair[1])) for pair in pairs)
        return read, jobs

    def _in_parts(self, units: Units, parts: int, order: Order) -> BatchReader | None:
        """For jobs of whole units. Those that run side by side must be short if order matters."""
        reader, longest = self._reader, _MOST_UNIT_STEPS if order.shuffle else MOST_STEPS
        can_open = units.is_portable or (units.is_shared and reader.source.opened_by)
        if not can_open or parts < max(len(self._cluster.workers), self._batches / longest):
            return None
        self._say_once(f"The workers read the data themselves, in {parts:,} parts.")
        return reader if units.is_portable else reader.of(ReadByWorkers(reader.source))

    def _say_once(self, news: str) -> None:
        if not self._has_advised:
            self._has_advised = True
            log.info("%s", news)

    def _stretches(self, units: int, steps: int, start: Position) -> Stretches:
        """A unit's number of batches is only a guess, so its last stretch runs to its end."""
        parts = math.ceil(self._batches / units / steps)
        cuts = [round(part * self._batches / units / parts) for part in range(1, parts)]
        for unit in range(start.unit, units):
            first = start.batch if unit == start.unit else 0
            for begin, end in itertools.pairwise(
                [first, *(cut for cut in cuts if cut > first), _TO_THE_END]
            ):
                after = (unit + 1, 0) if end == _TO_THE_END else (unit, end)
                yield [tf.constant([unit, begin, end], tf.int64)], Position(start.epoch, *after)

    def _sent(self, order: Order, start: Position) -> Stretches:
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


def steps_per_job(batches: float, cluster: Cluster) -> int:
    most = MOST_STEPS if cluster.staleness is None else min(cluster.staleness + 1, MOST_STEPS)
    return int(np.clip(batches / (_JOBS_PER_WORKER * len(cluster.workers)), 1, most))


def sent_in_jobs(batches: Stretches, steps: int) -> Stretches:
    """From each batch's tensors and end, to each job's argument and end."""
    each = ((packed(tensors), end) for tensors, end in batches)
    while some := list(itertools.islice(each, steps)):
        yield [tf.stack([batch for batch, _ in some])], some[-1][1]


def unpacked(sent: tf.Tensor, specs: Sequence[tf.TensorSpec]) -> tf.data.Dataset:
    unpack = tf.autograph.experimental.do_not_convert(lambda parts: tuple(parsed(parts, specs)))
    return tf.data.Dataset.from_tensor_slices(sent).map(unpack)


def traced_for(run: Graph, arguments: list[tf.Tensor]) -> Graph:
    specs = [tf.TensorSpec([None] * one.shape.rank, one.dtype) for one in arguments]
    return tf.function(run, autograph=False).get_concrete_function(*specs)
