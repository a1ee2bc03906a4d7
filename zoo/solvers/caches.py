"""The samples of a full-batch solver, kept for its passes: here, or in parts on the workers."""

import os
import tempfile
from collections.abc import Callable, Sequence
from threading import Lock
from typing import NamedTuple, TypeVar

import numpy as np
import tensorflow as tf

from zoo.core.runtime import at_once, compute_threads
from zoo.data.batch import Batch
from zoo.data.reader import BatchReader
from zoo.data.units import Order, Position
from zoo.embedding.table import Uses
from zoo.engine.cluster.batches import BatchJobs, Graph, traced_for
from zoo.engine.cluster.coordinator import Cluster
from zoo.engine.tracing import TracedSteps
from zoo.ops.library import kernels, plain_errors

_T = TypeVar("_T")
Inputs = Callable[[Batch], dict[str, tf.Tensor]]  # As the ops on linear samples take them.


class Unknowns(NamedTuple):
    """The weights that can be other than 0."""

    uses: Uses
    squares: np.ndarray  # Each one's weighted sum of squared values.
    distinct: int  # Ids, those that were dropped too.


def _new_cache() -> tf.Tensor:
    """On many systems /tmp is itself in memory, and /var/tmp is not."""
    on_disk = "TMPDIR" not in os.environ and os.access("/var/tmp", os.W_OK)
    with plain_errors():
        return kernels().zoo_create_cache("/var/tmp" if on_disk else tempfile.gettempdir())


def add_samples(cache: tf.Tensor, samples: dict[str, tf.Tensor]) -> tf.Tensor:
    """Returns their number, their weight in each class, and the cache's distinct ids."""
    distinct = kernels().zoo_cache_samples(**samples, cache=cache)
    labels, weights = samples["labels"], samples["weights"]
    sums = [tf.size(labels), tf.reduce_sum(weights * (1 - labels)), tf.reduce_sum(weights * labels)]
    return tf.stack([tf.cast(one, tf.float64) for one in (*sums, tf.reshape(distinct, []))])


class LocalCache:
    def __init__(self) -> None:
        self.handle, self._distinct = _new_cache(), 0

    def fill(self, reader: BatchReader, inputs: Inputs) -> np.ndarray:
        """Returns the number of samples, and their weight in each class."""
        totals = np.zeros(3)
        add = TracedSteps(0).get(lambda batch: add_samples(self.handle, inputs(batch)), (), reader)
        for batch in reader.read():
            *sums, self._distinct = add(batch).numpy()
            totals += sums
        return totals

    def seal(self, l1: float, unpenalised: Sequence[int]) -> Unknowns:
        with plain_errors():
            *uses, squares, _ = map(
                _view, kernels().zoo_seal_cache(self.handle, l1, unpenalised, False)
            )
        return Unknowns(Uses(*uses), squares, int(self._distinct))

    def evaluate(self, weights: np.ndarray, lanes: int) -> tuple[float, np.ndarray]:
        loss, gradient = kernels().zoo_cache_pass(self.handle, weights, lanes)
        return float(loss), _view(gradient)


class WorkerCaches:
    """Each worker keeps the jobs that it took, and in each pass sums their gradient."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster, self._workers = cluster, cluster.workers
        self._handles = self._on_workers(lambda _: _new_cache())

    def _on_workers(self, work: Callable[[int], _T]) -> list[_T]:
        def run(number: int) -> _T:
            with tf.device(self._workers[number]), plain_errors():
                return work(number)

        return at_once(run, range(len(self._workers)))

    def fill(self, reader: BatchReader, inputs: Inputs) -> np.ndarray:
        read, jobs = BatchJobs(reader, self._cluster).plan(Order(shuffle=True), Position())
        turn, traced = Lock(), list[Graph]()

        def add(arguments: tf.Tensor, cache: tf.Tensor) -> tf.Tensor:
            def add_one(total: tf.Tensor, tensors: Sequence[tf.Tensor]) -> tf.Tensor:
                return (
                    total
                    + add_samples(cache, inputs(reader.portable_spec.with_tensors(tensors)))[:3]
                )

            return read(arguments).reduce(
                tf.zeros([3], tf.float64), tf.autograph.experimental.do_not_convert(add_one)
            )

        def take_jobs(number: int) -> np.ndarray:
            totals = np.zeros(3)
            while True:
                with turn, tf.device(None):
                    if not (job := next(jobs, None)):
                        return totals
                    arguments = [*job[0], self._handles[number]]
                    if not traced:
                        traced.append(traced_for(add, arguments))
                totals += traced[0](*arguments).numpy()

        return np.sum(self._on_workers(take_jobs), axis=0)

    def seal(self, l1: float, unpenalised: Sequence[int]) -> Unknowns:
        """Only the sums over all workers tell which weights L1 holds at 0."""

        def seal_one(number: int) -> list[np.ndarray]:
            sealed = kernels().zoo_seal_cache(self._handles[number], -1, unpenalised, True)
            return [one.numpy() for one in sealed]

        parts = self._on_workers(seal_one)
        all_keys, vocabularies, *tallies = map(np.concatenate, zip(*parts, strict=True))
        keys, firsts, places = np.unique(all_keys, return_index=True, return_inverse=True)
        columns = (*tallies[:2], tallies[2][::2], tallies[2][1::2])
        counts, squares, above, below = (np.bincount(places, one, len(keys)) for one in columns)
        kept = (np.maximum(above, below) > l1) | np.isin(keys, unpenalised)
        numbers = np.where(kept, np.cumsum(kept) - 1, kept.sum())  # The dropped share a last one.
        self._numbers = np.split(numbers[places], np.cumsum([len(one[0]) for one in parts])[:-1])
        counts = np.minimum(counts, 2**31 - 1).astype(np.int32)
        uses = Uses(keys[kept], vocabularies[firsts[kept]], counts[kept])
        return Unknowns(uses, squares[kept].astype(np.float32), len(keys))

    def evaluate(self, weights: np.ndarray, lanes: int) -> tuple[float, np.ndarray]:
        padded, threads = np.append(weights, np.float32(0)), compute_threads()

        def evaluate_one(number: int) -> list[np.ndarray]:
            own = padded[self._numbers[number]]
            return [
                one.numpy() for one in kernels().zoo_cache_pass(self._handles[number], own, threads)
            ]

        losses, gradients = zip(*self._on_workers(evaluate_one), strict=True)
        total = np.zeros(len(padded))
        for numbers, gradient in zip(self._numbers, gradients, strict=True):
            total[numbers] += gradient
        return float(sum(losses)), total[:-1].astype(np.float32)


def _view(tensor: tf.Tensor) -> np.ndarray:
    """Without the copy that `numpy()` makes."""
    return np.asarray(memoryview(tensor))
