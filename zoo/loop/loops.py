"""Keras's loops, over work units. Keras's own cannot resume within an epoch, and drop samples
when epochs differ in their number of batches."""

import itertools
import math
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import tensorflow as tf
import tf_keras as keras

from zoo.data.batch import Batch
from zoo.data.cells import missing_id
from zoo.data.reader import BatchReader
from zoo.data.units import Position
from zoo.errors import InputError, TrainingError
from zoo.loop.metrics import exact_metrics, needs_groups
from zoo.loop.scored import Scored
from zoo.loop.state import EpochTally, FitState, MeanLoss

Logs = dict[str, float]
Step = Callable[[Any], dict[str, Any]]  # From a Batch, or from what else a reader gives.


def fit_loop(
    model: keras.Model,
    reader: Any,
    step: Step,
    callbacks: keras.callbacks.CallbackList,
    validate: Callable[[int], Logs],
    *,
    epochs: range,
    steps_per_epoch: int | None,
    shuffle: bool,
) -> None:
    state = model.fit_state = FitState(epochs.start, position=Position(epochs.start))
    model.stop_training = False
    callbacks.on_train_begin()
    reader.position = state.position

    def one_pass() -> Iterator[Batch]:
        start = reader.position
        empty = True
        for batch in reader.read(shuffle=shuffle, seed=model.settings.seed):
            empty = False
            yield batch
        if empty and start == Position(start.epoch):
            raise InputError(f"{reader.source.name}: there are no samples")

    endless = itertools.chain.from_iterable(one_pass() for _ in itertools.count())
    logs: Logs = {}
    while state.epoch < epochs.stop and not model.stop_training:
        epoch = state.epoch
        model.reset_metrics()
        callbacks.on_epoch_begin(epoch)
        state.tally = state.resumed_tally or EpochTally()
        state.resumed_tally = None
        if steps_per_epoch:
            batches: Iterator[Batch] = itertools.islice(endless, steps_per_epoch - state.step)
        else:
            batches = one_pass()
        logs = _train_epoch(model, reader, batches, step, callbacks)
        logs |= {f"val_{name}": value for name, value in validate(epoch).items()}
        state.epoch, state.step, state.position = epoch + 1, 0, reader.position
        callbacks.on_epoch_end(epoch, logs)
    if getattr(model.optimizer, "use_ema", False):
        model.optimizer.finalize_variable_values(model.trainable_weights)
    callbacks.on_train_end(logs)


def _train_epoch(
    model: keras.Model,
    reader: Any,
    batches: Iterator[Batch],
    step: Step,
    callbacks: keras.callbacks.CallbackList,
) -> Logs:
    state: FitState = model.fit_state
    tally, logs = state.tally, Logs()

    def count(outputs: dict[str, Any]) -> None:
        if not math.isfinite(loss := float(outputs["loss"])):
            raise TrainingError(
                f"the loss became {loss} at step {state.step + 1} of epoch {state.epoch + 1}. "
                "Most likely a learning rate is too high"
                + ", or a number with `scale: none`, a vector or a weight is huge"
                * ("scored" in outputs)
            )
        if "scored" in outputs:
            tally.scores.add(outputs["scored"])
        tally.loss.add(loss, int(outputs["samples"]))
        tally.moved += float(outputs["moved"])
        state.step += outputs.get("steps", 1)
        logs.update(loss=tally.loss.value, **_keras_metrics(outputs))

    def settle() -> None:
        for outputs in reader.finish_running():
            count(outputs)
        state.position = reader.position

    if hasattr(reader, "finish_running"):
        state.settle = settle
    for batch in batches:
        arrived, before = time.perf_counter(), tally.loss.samples
        callbacks.on_train_batch_begin(state.step)
        outputs = step(batch)
        if "judged" in outputs:
            outputs["scored"] = Scored.of_columns(outputs["judged"].numpy()[:, 0])
        count(outputs)
        state.position = reader.position
        callbacks.on_train_batch_end(state.step - 1, dict(logs))
        tally.time_step(tally.loss.samples - before, arrived)
        if model.stop_training:
            break
    state.settle()
    names = [name for name in getattr(model, "exact_metrics", ()) if not needs_groups(name)]
    return {"loss": tally.loss.value} | exact_metrics(tally.scores.scored(), names) | logs


def evaluate_loop(
    model: keras.Model,
    reader: BatchReader,
    step: Step,
    callbacks: keras.callbacks.CallbackList,
    steps: int | None,
) -> tuple[Logs, int]:
    """The metrics, and the number of samples."""
    model.reset_metrics()
    callbacks.on_test_begin()
    loss, parts, logs = MeanLoss(), [], {}
    reader.position = Position()
    for number, batch in enumerate(itertools.islice(reader.read(scoring=True), steps)):
        callbacks.on_test_batch_begin(number)
        outputs = step(batch)
        parts.append(model.evidence(batch if reader.schema.group else ungrouped(batch), outputs))
        loss.add(outputs["loss"], int(outputs["samples"]))
        logs = {"loss": loss.value} | _keras_metrics(outputs)
        callbacks.on_test_batch_end(number, logs)
    if not loss.samples:
        raise InputError(f"{reader.source.name}: there are no samples")
    logs = {"loss": loss.value} | model.verdict(parts) | logs
    callbacks.on_test_end(logs)
    return logs, loss.samples


def ungrouped(batch: Batch) -> Batch:
    """Without a key, the samples are in no group, rather than all in one."""
    return batch._replace(groups=tf.constant(np.full(len(batch.groups), missing_id())))


def predict_loop(
    reader: BatchReader, step: Step, callbacks: keras.callbacks.CallbackList, steps: int | None
) -> Iterator[tuple[Batch, dict[str, Any]]]:
    callbacks.on_predict_begin()
    for number, batch in enumerate(itertools.islice(reader.read(scoring=True), steps)):
        callbacks.on_predict_batch_begin(number)
        outputs = step(batch)
        callbacks.on_predict_batch_end(number, {"outputs": outputs["score"]})
        yield batch, outputs
    callbacks.on_predict_end()


def _keras_metrics(outputs: dict[str, Any]) -> Logs:
    return {name: np.asarray(value).tolist() for name, value in outputs["metrics"].items()}
