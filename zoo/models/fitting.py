"""A model's `fit`, `evaluate` and `predict`, with Keras's arguments."""

import math
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
import tf_keras as keras

from zoo.data.batch import Batch
from zoo.data.dataset import GIVEN_WEIGHT
from zoo.data.formats import open_source
from zoo.data.frame import FrameSource, as_column
from zoo.data.numbers import measure_numbers
from zoo.data.schema import Schema
from zoo.data.source import BatchReader, Source
from zoo.data.units import Order
from zoo.errors import InputError
from zoo.loop.backup import Backup
from zoo.loop.health import HealthCheck
from zoo.loop.loops import Logs, Step, evaluate_loop, fit_loop, predict_loop
from zoo.loop.progress import Progress, format_logs
from zoo.loop.state import FitState
from zoo.models.compiling import Compiling, TracedSteps
from zoo.models.saving import check_save_path
from zoo.ops.library import plain_errors

SCORING_BATCH = 4096
_STEPS_WANTED = 300


def default_batch_size(samples: int | None) -> int:
    """Large batches are fast, but a small data set needs enough steps in its one epoch."""
    wanted = (samples or 100_000) / _STEPS_WANTED
    return int(np.clip(2 ** round(math.log2(max(wanted, 1))), 32, 4096))


class Fitting(Compiling):
    """Data is a DataFrame, a dict of columns, file names, `zoo.Files` or a `tf.data.Dataset`."""

    schema: Schema
    fit_state: FitState | None = None

    def fit(
        self,
        x: Any,
        y: Any = None,
        batch_size: int | None = None,
        epochs: int = 1,
        verbose: int | str = "auto",
        callbacks: Sequence[keras.callbacks.Callback] | None = None,
        validation_split: float = 0.0,
        validation_data: Any = None,
        shuffle: bool = True,
        class_weight: Mapping[int, float] | None = None,
        sample_weight: Any = None,
        initial_epoch: int = 0,
        steps_per_epoch: int | None = None,
        validation_steps: int | None = None,
        validation_batch_size: int | None = None,
        validation_freq: int = 1,
    ) -> keras.callbacks.History:
        """As in Keras. The labels are the schema's column unless `y` is given."""
        source, schema = self._open(x, y, sample_weight)
        held_out = None
        if validation_data is not None:
            given = validation_data if isinstance(validation_data, tuple) else (validation_data,)
            held_out = self._open(*given)
        elif validation_split:
            source, tail = _split(source, validation_split)
            held_out = tail, schema
        self._measure_numbers(source)
        self.compile_by_default()
        self.prepare_optimizer()

        batch_size = (
            default_batch_size(source.estimate_samples()) if batch_size is None else batch_size
        )
        reader = BatchReader(source, schema.replace(features=self.schema.features), batch_size)
        train = self._step("train", reader, _class_weights(class_weight))
        listed = [_keeping_rows(callback) for callback in tf.nest.flatten(callbacks or [])]
        listed += [Progress(within_epochs=verbose != 2)] if verbose else []
        listed.append(HealthCheck(validated=held_out is not None))
        hooks = self._hooks(listed, epochs=epochs, steps=steps_per_epoch, add_history=True)

        def validate(epoch: int) -> Logs:
            if held_out is None or (epoch + 1) % validation_freq:
                return {}
            return self._evaluate(*held_out, validation_batch_size, hooks, validation_steps)[0]

        if held_out:  # A missing column should not wait for the first epoch to end.
            held_out[0].units(held_out[1], Order(), ())
        try:
            fit_loop(
                self,
                reader,
                train,
                hooks,
                validate,
                epochs=range(initial_epoch, epochs),
                steps_per_epoch=steps_per_epoch,
                shuffle=shuffle,
            )
        finally:
            self.fit_state = None
        return self.history

    def evaluate(
        self,
        x: Any,
        y: Any = None,
        batch_size: int | None = None,
        verbose: int | str = "auto",
        sample_weight: Any = None,
        steps: int | None = None,
        callbacks: Sequence[keras.callbacks.Callback] | None = None,
        return_dict: bool = False,
    ) -> Any:
        """As in Keras: the loss and the compiled metrics. The dict also has `samples`."""
        source, schema = self._open(x, y, sample_weight)
        hooks = self._hooks(callbacks, epochs=1, steps=steps)
        logs, samples = self._evaluate(source, schema, batch_size, hooks, steps)
        if verbose:
            print(f"{samples:,} samples", *format_logs(logs), sep="  ", file=sys.stderr)
        if return_dict:
            return {"samples": samples} | logs
        return list(logs.values()) if len(logs) > 1 else logs["loss"]

    def predict(
        self,
        x: Any,
        batch_size: int | None = None,
        verbose: int | str = "auto",
        steps: int | None = None,
        callbacks: Sequence[keras.callbacks.Callback] | None = None,
    ) -> np.ndarray:
        """Scores between 0 and 1, [samples, 1], in the order of the input."""
        batches = self.predict_batches(x, batch_size, steps=steps, callbacks=callbacks)
        scores = [outputs["score"].numpy() for _, outputs in batches]
        return np.concatenate(scores) if scores else np.zeros([0, 1], np.float32)

    def predict_batches(
        self,
        x: Any,
        batch_size: int | None = None,
        *,
        keep: Sequence[str] = (),
        steps: int | None = None,
        callbacks: Sequence[keras.callbacks.Callback] | None = None,
    ) -> Iterator[tuple[Batch, dict[str, tf.Tensor]]]:
        """Like `predict`, a batch at a time, in bounded memory."""
        self.compile_by_default()
        schema = self.schema.replace(labels=(), weight=None, group=None)
        reader = BatchReader(open_source(x), schema, batch_size or SCORING_BATCH, keep)
        hooks = self._hooks(callbacks, epochs=1, steps=steps)
        return predict_loop(reader, self._step("predict", reader), hooks, steps)

    def train_on_batch(self, x: Any, y: Any = None, sample_weight: Any = None) -> float:
        """One step on all of `x`, a DataFrame or dict. Returns the loss."""
        source, schema = self._open(x, y, sample_weight)
        self._measure_numbers(source)
        self.compile_by_default()
        self.prepare_optimizer()
        reader = BatchReader(source, schema, 2**31 - 1)
        train = self._step("train", reader)
        return float(np.mean([train(batch)["loss"] for batch in reader.read()]))

    def test_on_batch(self, x: Any, y: Any = None, sample_weight: Any = None) -> Any:
        return self.evaluate(x, y, verbose=0, sample_weight=sample_weight)

    def predict_on_batch(self, x: Any) -> np.ndarray:
        return self.predict(x)

    def _evaluate(
        self, source: Source, schema: Schema, batch_size: int | None, hooks: Any, steps: int | None
    ) -> tuple[Logs, int]:
        self.compile_by_default()
        schema = schema if "gauc" in self.exact_metrics else schema.replace(group=None)
        reader = BatchReader(source, schema, batch_size or SCORING_BATCH)
        return evaluate_loop(self, reader, self._step("test", reader), hooks, steps)

    def _open(self, x: Any, y: Any = None, sample_weight: Any = None) -> tuple[Source, Schema]:
        source, schema = open_source(x), self.schema
        given = {schema.labels[0]: y, GIVEN_WEIGHT: sample_weight}
        for name, values in given.items():
            if values is None:
                continue
            if not isinstance(source, FrameSource):
                raise InputError("`y` and `sample_weight` go with a DataFrame; else use columns")
            if len(values) != len(source.frame):
                raise InputError(f"got {len(values)} of {name!r} for {len(source.frame)} samples")
            source = FrameSource(source.frame.assign(**{name: as_column(values).array}))
        return source, schema if sample_weight is None else schema.replace(weight=GIVEN_WEIGHT)

    def _measure_numbers(self, source: Source) -> None:
        measured = measure_numbers(self.schema, source)
        if measured != self.schema:
            self.use_schema(measured)

    def use_schema(self, schema: Schema) -> None:
        """Takes on the same features with other scales and boundaries, which are constants."""
        self.schema, self._traced_steps = schema, TracedSteps()

    def _hooks(self, callbacks: Any, **params: Any) -> keras.callbacks.CallbackList:
        hooks = keras.callbacks.CallbackList(callbacks, model=self, verbose=0, **params)
        hooks._check_timing = False  # Our steps are so short that any callback looks slow.
        return hooks

    def _step(self, mode: str, reader: BatchReader, by_class: tuple[float, ...] = ()) -> Step:
        self.build_weights()
        method: Callable[[Batch], dict[str, Any]] = getattr(self, f"{mode}_step")
        counter = getattr(self, f"_{mode}_counter")  # The TensorBoard callback's step.

        def step(batch: Batch) -> dict[str, Any]:
            if by_class:
                factors = tf.gather(by_class, tf.cast(batch.labels[:, 0], tf.int32))
                batch = batch._replace(weights=batch.weights * factors)
            counter.assign_add(1)
            return method(batch)

        traced: dict[Any, Any] = {}

        def run(batch: Batch) -> dict[str, Any]:
            with plain_errors():
                if self.run_eagerly:
                    return step(batch)
                if not traced:
                    key = (mode, by_class, self.trainable, len(self.trainable_weights))
                    traced[mode] = self._traced_steps.get(step, key, reader.spec)
                return traced[mode](*batch.tensors())

        return run


def _keeping_rows(callback: keras.callbacks.Callback) -> keras.callbacks.Callback:
    if isinstance(callback, keras.callbacks.ModelCheckpoint):
        check_save_path(callback.filepath)  # Now, rather than after the first epoch.
    return Backup(callback) if isinstance(callback, keras.callbacks.BackupAndRestore) else callback


def _split(source: Source, fraction: float) -> tuple[Source, Source]:
    if not isinstance(source, FrameSource) or not 0 < fraction < 1:
        raise InputError("validation_split needs a DataFrame, and a fraction between 0 and 1")
    cut = math.floor(len(source.frame) * (1 - fraction))
    return FrameSource(source.frame.iloc[:cut]), FrameSource(source.frame.iloc[cut:])


def _class_weights(class_weight: Mapping[int, float] | None) -> tuple[float, ...]:
    if not class_weight:
        return ()
    if not set(class_weight) <= {0, 1} or min(class_weight.values()) < 0:
        raise InputError(f"class_weight maps 0 and 1 to weights of 0 or more; got {class_weight}")
    return float(class_weight.get(0, 1)), float(class_weight.get(1, 1))
