"""Several steps in one call of a graph, so that Python does not stand between them."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from zoo.core.internals import Graph, call_flat
from zoo.data.reader import BatchReader
from zoo.data.units import Order
from zoo.engine.step import Burst, Ran, StepResult
from zoo.ops.library import plain_errors

_SECONDS = 0.25  # Then the progress line, a signal and a timed checkpoint get their turn.


class _Running(NamedTuple):
    ahead: tf.experimental.Optional  # The next batch, with its unit.
    figures: tf.TensorArray  # For each step: unit, loss, samples, movement, rows of scores, wait.
    scores: tf.TensorArray
    metrics: dict[str, tf.Tensor]
    goes_on: tf.Tensor


def repeated(step: Graph, items: tuple[tf.TensorSpec, ...]) -> Graph:
    """The graph of a burst. `items` are the specs of a unit and of the step's arguments."""
    metrics = step.structured_outputs.metrics

    def burst(
        iterator: tf.data.Iterator, ahead: tf.experimental.Optional, most: tf.Tensor
    ) -> tuple:
        end = tf.timestamp() + _SECONDS

        def take(so_far: _Running) -> tuple[_Running]:
            unit, *tensors = so_far.ahead.get_value()
            result, ahead = step(*tensors), iterator.get_next_as_optional()
            with tf.control_dependencies([result.moved]):
                stepped = tf.timestamp()
            with tf.control_dependencies([has_more := ahead.has_value(), stepped]):
                now = tf.timestamp()
            scores = tf.zeros([0, 0]) if result.scores is None else result.scores
            own = unit, result.loss, result.samples, result.moved, tf.shape(scores)[0]
            figures = tf.stack([*(tf.cast(one, tf.float64) for one in own), now - stepped])
            at = so_far.figures.size()
            goes_on = [has_more, at + 1 < most, now < end, tf.math.is_finite(result.loss)]
            kept = so_far.figures.write(at, figures), so_far.scores.write(at, scores)
            return (_Running(ahead, *kept, result.metrics, tf.reduce_all(goes_on)),)

        start = _Running(
            ahead,
            tf.TensorArray(tf.float64, 0, dynamic_size=True),
            tf.TensorArray(tf.float32, 0, True, infer_shape=False, element_shape=[None, None]),
            tf.nest.map_structure(lambda one: tf.zeros([], one.dtype), metrics),
            tf.constant(True),
        )
        shapes = tf.nest.map_structure(lambda _: tf.TensorShape(None), start)
        shapes = shapes._replace(ahead=tf.OptionalSpec(items), goes_on=tf.TensorShape([]))
        (last,) = tf.while_loop(
            lambda so_far: so_far.goes_on, take, (start,), (shapes,), parallel_iterations=1
        )
        kept = last.figures.stack(), last.scores.concat()
        return last.ahead, last.ahead.has_value(), *kept, last.metrics

    specs = tf.data.IteratorSpec(items), tf.OptionalSpec(items), tf.TensorSpec([], tf.int32)
    return tf.function(burst, autograph=False).get_concrete_function(*specs)


def bursts(
    reader: BatchReader, order: Order, graph_for: Callable[[tuple], Graph]
) -> Iterator[Burst]:
    """The rest of the reader's epoch. Each must be run before the next is asked for."""
    with plain_errors():
        iterator = iter(reader.pipeline(order))
        has_more = bool((ahead := iterator.get_next_as_optional()).has_value())
    graph = None

    def run(most: int) -> Ran:
        nonlocal ahead, has_more, graph
        graph = graph or graph_for(iterator.element_spec)
        arguments = tf.nest.flatten((iterator, ahead, tf.constant(most)), expand_composites=True)
        with plain_errors():
            ahead, has_more, figures, scores, metrics = call_flat(graph, arguments)
        units, losses, samples, moved, rows, waits = figures.numpy().T
        parts = np.split(scores.numpy(), np.cumsum(rows[:-1], dtype=int))
        each = (one if one.shape[1] else None for one in parts)  # A task may keep none.
        results = list(map(StepResult, losses, samples, moved, each))
        results[-1] = results[-1]._replace(metrics=metrics)
        for unit in units:
            reader.move_on(int(unit))
        return Ran(results, reader.position, waits.sum())

    while has_more:
        yield Burst(run)
