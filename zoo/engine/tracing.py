"""Steps as graphs, each traced once for every shape of Batch that it meets."""

import functools
from collections.abc import Callable, Hashable, Iterator
from itertools import chain, islice
from typing import TypeVar

import tensorflow as tf

from zoo.core.internals import Graph, call_flat
from zoo.data.batch import Batch
from zoo.data.reader import BatchReader
from zoo.data.units import Order
from zoo.engine.bursts import bursts, repeated
from zoo.engine.cluster.coordinator import Cluster
from zoo.engine.cluster.scoring import can_spread, spread
from zoo.engine.step import Burst, StepResult
from zoo.layers.randomness import seeded
from zoo.ops.library import plain_errors

_Result = TypeVar("_Result")


class TracedSteps:
    """A model's. It starts afresh when something changes that the graphs hold as constants."""

    def __init__(self, seed: int, run_eagerly: bool = False) -> None:
        self._seed, self._run_eagerly = seed, run_eagerly
        self.graphs: dict[Hashable, Graph] = {}

    def get(
        self, step: Callable[[Batch], _Result], key: Hashable, reader: BatchReader
    ) -> Callable[[Batch], _Result]:
        """`step`, for the reader's batches. `key` stands for all else that it depends on."""
        graph = None

        def run(batch: Batch) -> _Result:
            nonlocal graph
            with plain_errors():
                if self._run_eagerly:
                    return step(batch)
                if graph is None:
                    assert reader.spec
                    graph = self._traced(step, key, reader.spec)
                return call_flat(graph, batch.tensors())

        return run

    def bursts(
        self, step: Callable[[Batch], StepResult], key: Hashable, reader: BatchReader, order: Order
    ) -> Iterator[Burst] | None:
        """Like `get`, for the rest of the reader's epoch."""

        def graph_for(items: tuple[tf.TensorSpec, ...]) -> Graph:
            assert reader.spec
            if (burst_key := ("burst", key, *items)) not in self.graphs:
                self.graphs[burst_key] = repeated(self._traced(step, key, reader.spec), items)
            return self.graphs[burst_key]

        return None if self._run_eagerly else bursts(reader, order, graph_for)

    def scoring(
        self,
        step: Callable[[Batch], _Result],
        key: Hashable,
        reader: BatchReader,
        steps: int | None,
        cluster: Cluster | None,
    ) -> Iterator[tuple[Batch, Callable[[], _Result]]]:
        """The reader's batches, at most `steps`, each with a function that gives its result."""
        run, batches = self.get(step, key, reader), islice(reader.read(scoring=True), steps)
        for batch in batches:
            assert reader.spec
            if cluster and can_spread(graph := self._traced(step, key, reader.spec)):
                yield from spread(cluster, graph, chain([batch], batches))
            else:
                cluster = None
                yield batch, functools.partial(run, batch)

    def _traced(self, step: Callable[[Batch], object], key: Hashable, spec: Batch) -> Graph:
        # Sizes vary from batch to batch; a size of 0 says that there are no id weights.
        specs = [
            tf.TensorSpec([None if one.shape[0] != 0 else 0, *one.shape[1:]], one.dtype)
            for one in spec.tensors()
        ]
        if (key, *specs) not in self.graphs:

            def flat_step(*tensors: tf.Tensor) -> object:
                return step(spec.with_tensors(tensors))

            with seeded(self._seed):  # For the random ops in a user's `call`.
                graph = tf.function(flat_step, autograph=False).get_concrete_function(*specs)
            self.graphs[(key, *specs)] = graph
        return self.graphs[(key, *specs)]
