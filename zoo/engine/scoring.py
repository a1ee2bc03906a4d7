"""The loops of `evaluate` and `predict`."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import tensorflow as tf
import tf_keras as keras

from zoo.core.errors import InputError
from zoo.data.batch import Batch
from zoo.data.cells import missing_id
from zoo.data.reader import BatchReader
from zoo.engine.state import MeanLoss
from zoo.engine.step import as_logs
from zoo.engine.trainable import Trainable
from zoo.tasks.base import Outputs
from zoo.tasks.scored import Logs


class Evaluated(NamedTuple):
    """Of a batch."""

    loss: tf.Tensor
    observed: Sequence[tf.Tensor]  # By the task.
    metrics: Mapping[str, tf.Tensor]  # Keras's own, so far.


def evaluate_loop(
    model: Trainable,
    reader: BatchReader,
    batches: Iterator[tuple[Batch, Callable[[], Evaluated]]],
    callbacks: keras.callbacks.CallbackList,
) -> tuple[Logs, int]:
    """The metrics, and the number of samples."""
    model.reset_metrics()
    callbacks.on_test_begin()
    task, loss, logs = model.task, MeanLoss(), Logs()
    collected = task.new_collection(model.exact_metrics)
    for number, (batch, step) in enumerate(batches):
        callbacks.on_test_batch_begin(number)
        result = step()
        grouped = batch if reader.schema.group else ungrouped(batch)
        collected.add(task.collect(grouped, result.observed))
        loss.add(result.loss, len(batch.weights))
        logs = {"loss": loss.value} | as_logs(result.metrics)
        callbacks.on_test_batch_end(number, logs)
    if not loss.samples:
        raise InputError(f"{reader.source.name}: there are no samples")
    logs = {"loss": loss.value} | collected.metrics() | logs
    callbacks.on_test_end(logs)
    return logs, loss.samples


def ungrouped(batch: Batch) -> Batch:
    """Without a key, the samples are in no group, rather than all in one."""
    return batch._replace(groups=tf.constant(np.full(len(batch.groups), missing_id())))


def predict_loop(
    batches: Iterator[tuple[Batch, Callable[[], Outputs]]], callbacks: keras.callbacks.CallbackList
) -> Iterator[tuple[Batch, Outputs]]:
    callbacks.on_predict_begin()
    for number, (batch, step) in enumerate(batches):
        callbacks.on_predict_batch_begin(number)
        outputs = step()
        callbacks.on_predict_batch_end(number, {"outputs": outputs["score"].numpy()[:, None]})
        yield batch, outputs
    callbacks.on_predict_end()
