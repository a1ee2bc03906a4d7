"""Spreads the batches of an evaluation or a prediction over a cluster's workers."""

import collections
import functools
import itertools
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from typing import Any

import tensorflow as tf

from zoo.core.internals import Graph
from zoo.data.batch import Batch
from zoo.engine.cluster.coordinator import Cluster
from zoo.engine.cluster.jobs import packed, parsed


def can_spread(graph: Graph) -> bool:
    """Not if it runs the chief's Python, or if it adds to anything but its counter of steps."""
    whole = graph.graph.as_graph_def()
    nodes = itertools.chain(whole.node, *(one.node_def for one in whole.library.function))
    ops = [node.op for node in nodes]
    return not any("PyFunc" in op for op in ops) and sum(op.startswith("Assign") for op in ops) <= 1


def _flat(outputs: object) -> list[tf.Tensor]:
    return tf.nest.flatten(outputs, expand_composites=True)  # Some are ragged.


def spread(
    cluster: Cluster, graph: Graph, batches: Iterator[Batch]
) -> Iterator[tuple[Batch, Callable[[], Any]]]:
    """Each batch in turn, and a function that waits for the graph's result on it."""
    inputs, outputs = graph.structured_input_signature[0], graph.structured_outputs

    def result_of(future: Future) -> Any:
        parts = cluster.first_done([future]).result()
        return tf.nest.pack_sequence_as(outputs, parsed(parts, _flat(outputs)), True)

    job = tf.function(
        lambda sent: packed(_flat(graph(*parsed(sent, inputs)))), autograph=False
    ).get_concrete_function(tf.TensorSpec([None], tf.string))
    running = collections.deque[tuple[Batch, Callable[[], Any]]]()
    for batch in batches:
        future = cluster.schedule(job, packed(batch.tensors()))
        running.append((batch, functools.partial(result_of, future)))
        if len(running) > 2 * len(cluster.workers):
            yield running.popleft()
    yield from running
