"""Gradient steps on windows of an event log, against a sample of the catalogue."""

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, Protocol

import numpy as np
import tensorflow as tf
import tf_keras as keras

from zoo.core.internals import call_flat
from zoo.core.runtime import one_ahead
from zoo.data.batch import Batch, SampleTable, filled, tensors_of
from zoo.data.events.inputs import ITEMS, USERS
from zoo.data.events.log import EventLog, find
from zoo.data.events.side_table import SideTable
from zoo.data.events.windows import Windows
from zoo.data.units import Order, Position
from zoo.embedding.embedder import Pulled
from zoo.embedding.table import HOST
from zoo.engine.cluster.batches import sent_in_jobs, steps_per_job, traced_for, unpacked
from zoo.engine.cluster.coordinator import Cluster
from zoo.engine.cluster.jobs import Job, run_steps
from zoo.engine.health import HealthCheck
from zoo.engine.solver import Solver
from zoo.engine.step import Step, StepResult
from zoo.layers.histories import Histories
from zoo.layers.randomness import seed_by_step, seeded
from zoo.ops.library import plain_errors, stock_ops
from zoo.ops.pool import take_rows
from zoo.solvers.descent import Gradient, OnDevice, as_on_workers, descend, differentiate
from zoo.tasks.retrieval import Retrieval

_FEW_REPEATS = 0.01  # With no more, a user's earlier items are taken to be out of the question.


class Interactions(NamedTuple):
    log: EventLog
    batch_size: int


class Drawn(NamedTuple):
    """A step's batch."""

    tables: tuple[SampleTable, ...]  # The schema's: the distinct items, and each window's user.
    ids: tf.Tensor  # [items]
    log_q: tf.Tensor  # [items]: of each one's chance to be among them
    events: tf.Tensor  # [events]: each one's item
    offsets: tf.Tensor  # [windows + 1]
    candidates: tf.Tensor | None = None  # [events, some], if each has negatives of its own


class Stage(NamedTuple):
    """One pass over the log."""

    draw: Callable[[Windows, int], Drawn]
    loss: Callable[[Drawn, Pulled], tf.Tensor]  # Summed over the events.


class Retrieving(OnDevice, Protocol):
    sides: dict[str, SideTable]

    @property
    def task(self) -> Retrieval: ...
    def __call__(self, histories: Histories, training: bool) -> tf.Tensor: ...
    def item_vectors(self, pulled: Pulled, training: bool = False) -> tf.Tensor: ...
    def user_vectors(self, pulled: Pulled | None, users: tf.Tensor) -> tf.Tensor: ...
    def take_in(self, log: EventLog) -> None: ...
    def flush(self) -> None: ...


class RetrievalSolver(Solver[Interactions]):
    can_sync = True

    def __init__(self, model: Retrieving) -> None:
        self.model = model

    def begin(self, data: Interactions, cluster: Cluster | None) -> None:
        self.data, self.data_name, self._cluster = data, data.log.name, cluster
        self.model.take_in(data.log)
        has_events = data.log.counts > 0
        self._ids, self._counts = data.log.item_ids[has_events], data.log.counts[has_events]
        self._events = self._counts.sum()
        self.bars_seen = data.log.repeated_share() <= _FEW_REPEATS
        self._graphs: dict[object, Callable[..., tf.Tensor]] = {}

    def stages(self, start: Position) -> Iterator[tuple[int, Stage]]:
        """The rest of an epoch's passes, each with its number as a unit."""
        return iter([(0, Stage(self.draw, self.softmax_loss))])

    def draw(self, windows: Windows, number: int) -> Drawn:
        """The negatives are the other events' items, and some that are drawn uniformly."""
        stretches, users, random = windows.batch(number)
        own = self.data.log.events["item"][stretches.places]
        negatives = self.model.settings.negatives
        others = self._ids[random.randint(len(self._ids), size=negatives)]
        ids, rows = np.unique(np.concatenate([own, others]), return_inverse=True)
        shares = self._counts[find(self._ids, ids)] / self._events
        absent = (1 - shares) ** len(own) * (1 - 1 / len(self._ids)) ** negatives
        arrays = ids, np.log1p(-absent).astype("f4"), rows[: len(own)].astype("i4")
        tables = self.tables({ITEMS: ids, USERS: users})
        return Drawn(tables, *map(tf.constant, (*arrays, stretches.offsets.astype("i4"))))

    def tables(self, ids: dict[str, np.ndarray]) -> tuple[SampleTable, ...]:
        none = np.zeros(0, np.int64)
        return tuple(
            one.sample_table(ids.get(name, none)) for name, one in self.model.sides.items()
        )

    def histories(self, drawn: Drawn, pulled: Pulled, items: tf.Tensor) -> Histories:
        """With a sample for each event. A window's last event is in no history."""
        numbers, windows = tf.range(tf.size(drawn.events)), tf.size(drawn.offsets) - 1
        window = tf.searchsorted(drawn.offsets[1:], numbers, side="right")
        earlier = tf.boolean_mask(drawn.events, numbers + 1 < tf.gather(drawn.offsets, window + 1))
        return Histories(
            take_rows(items, earlier),
            tf.gather(drawn.ids, earlier),
            drawn.offsets - tf.range(windows + 1),
            self.model.user_vectors(pulled, windows),
            window,
            numbers - tf.gather(drawn.offsets, window),
        )

    def softmax_loss(self, drawn: Drawn, pulled: Pulled) -> tf.Tensor:
        items = self.model.item_vectors(pulled, training=True)
        queries = self.model(self.histories(drawn, pulled, items), training=True)
        return self.model.task.softmax_loss(
            queries, items, drawn.log_q, drawn.events, drawn.offsets, bars_seen=self.bars_seen
        )

    def _learn(self, stage: Stage, batches: Sequence[Drawn]) -> StepResult:
        return descend(self.model, self._cluster, batches, functools.partial(self._gradient, stage))

    def _gradient(self, stage: Stage, drawn: Drawn) -> tuple[StepResult, Gradient]:
        model, events = self.model, tf.size(drawn.events)
        with tf.device(HOST):
            pulled = model.embedder.pull(Batch.of(*drawn.tables), model.schema, training=True)
        seed_by_step(model, model.settings.seed, model.embedder.steps)

        def mean_loss(share: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            with stock_ops(model.dense_device != HOST):
                loss = stage.loss(drawn, pulled) * share
            return loss, loss

        loss, gradient = differentiate(model, pulled, events, mean_loss)
        return StepResult(loss, events, 0.0), gradient

    def _specs(self, drawn: Drawn) -> list[tf.TensorSpec]:
        tables = [table._replace(row_of=None) for table in Batch.spec(self.model.schema, ()).tables]
        others = tensors_of(drawn._replace(tables=()))
        open_ended = [tf.TensorSpec([None, *one.shape[1:]], one.dtype) for one in others]
        return [*tensors_of(tuple(tables)), *open_ended]

    def _passes(
        self, order: Order, start: Position
    ) -> Iterator[tuple[Stage, Windows, list[Position]]]:
        """With the position after each of the batches that are left."""
        log, size = self.data
        for unit, stage in self.stages(start):
            windows = Windows(log, self.model.settings.max_history + 1, size, order, unit)
            numbers = range(start.batch if unit == start.unit else 0, len(windows))
            yield stage, windows, [Position(order.epoch, unit, done + 1) for done in numbers]

    def _drawn(self, stage: Stage, windows: Windows, ends: list[Position]) -> Iterator[Drawn]:
        return one_ahead(functools.partial(stage.draw, windows), (end.batch - 1 for end in ends))

    def steps(self, order: Order, start: Position) -> Iterator[Step]:
        """On a synchronous cluster, each worker has a batch with negatives of its own."""
        replicas = len(self._cluster.workers) if self._cluster else 1
        for stage, windows, ends in self._passes(order, start):
            each = zip(self._drawn(stage, windows, ends), ends, strict=True)
            while some := list(itertools.islice(each, replicas)):
                batches = tuple(drawn for drawn, _ in some)
                yield Step(functools.partial(self._step, stage, batches), some[-1][1])

    def _step(self, stage: Stage, batches: tuple[Drawn, ...]) -> StepResult:
        if (key := (stage, len(batches))) not in self._graphs:
            learn = tf.function(
                lambda *tensors: self._learn(stage, filled(batches, iter(tensors))), autograph=False
            )
            with seeded(self.model.settings.seed):
                specs = self._specs(batches[0]) * len(batches)
                self._graphs[key] = learn.get_concrete_function(*specs)
        with plain_errors():
            return call_flat(self._graphs[key], tensors_of(batches))

    def jobs(self, cluster: Cluster, order: Order, start: Position) -> Iterator[Job]:
        for stage, windows, ends in self._passes(order, start):
            each = zip(map(tensors_of, self._drawn(stage, windows, ends)), ends, strict=True)
            for sent, end in sent_in_jobs(each, steps_per_job(len(windows), cluster)):
                if stage not in self._graphs:
                    run = functools.partial(self._job, cluster, stage, stage.draw(windows, 0))
                    self._graphs[stage] = traced_for(run, sent)
                yield Job(self._graphs[stage], sent, end)

    def _job(self, cluster: Cluster, stage: Stage, like: Drawn, sent: tf.Tensor) -> tf.Tensor:
        with as_on_workers(self.model, cluster):
            return run_steps(
                unpacked(sent, self._specs(like)),
                lambda tensors: self._learn(stage, [filled(like, iter(tensors))]),
                self.model.embedder.steps,
            )

    def end(self) -> None:
        for name in ("data", "_ids", "_counts", "_graphs"):
            vars(self).pop(name, None)

    def monitors(self, may_repeat: bool) -> list[keras.callbacks.Callback]:
        return [HealthCheck(lambda: True, lambda: "")]
