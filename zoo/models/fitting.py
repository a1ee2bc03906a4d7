"""A model's `fit`, `evaluate` and `predict`, with Keras's arguments."""

import functools
import itertools
import math
import os
import sys
import warnings
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf
import tf_keras as keras

from zoo.cluster.roles import find_role
from zoo.data.batch import Batch
from zoo.data.dataset import GIVEN_WEIGHT
from zoo.data.formats import open_source
from zoo.data.frame import FrameSource, as_column
from zoo.data.numbers import measure_numbers
from zoo.data.reader import Batching, BatchReader
from zoo.data.schema import Schema
from zoo.data.source import Source
from zoo.data.units import Order
from zoo.errors import InputError
from zoo.loop.health import HealthCheck, diagnose, diagnose_metrics
from zoo.loop.loops import Logs, evaluate_loop, fit_loop, predict_loop
from zoo.loop.metrics import needs_groups
from zoo.loop.progress import Progress, format_logs
from zoo.loop.state import EpochTally
from zoo.models.adapting import (
    Adaptations,
    adapted_schema,
    scale_weights,
    start_at_base_rates,
    warn_of_large_values,
)
from zoo.models.pretrained import start_vocabularies
from zoo.models.rows import SCORING_BATCH
from zoo.models.stepping import Stepping
from zoo.models.unseen import WatchedReader

_STEPS_WANTED = 300
_ALONE = (
    "TF_CONFIG describes a cluster, but `fit` trains in this process alone; a script joins one "
    "through `zoo.main(MyModel)`"
)


class Plan(NamedTuple):
    """What `fit` has made of its arguments."""

    reader: BatchReader
    epochs: range
    steps_per_epoch: int | None
    shuffle: bool
    by_class: tuple[float, ...]
    verbose: int | str
    may_repeat: bool  # Whether a second epoch needs no warning.
    hooks: Callable[[list[keras.callbacks.Callback]], Any]  # The user's callbacks, and then these.
    validator: Callable[[Any], Callable[[int], Logs]]  # From the hooks.


class Fitting(Stepping):
    """Data is a DataFrame, a dict of columns, file names, `zoo.Files` or a `tf.data.Dataset`."""

    batching = Batching()
    scoring_batch = SCORING_BATCH
    label_columns: Sequence[str] = ()  # Labels that are read as text, into a Batch's last `kept`.
    open_labelled: Callable[[Any], Source] = staticmethod(open_source)
    _unscaled_features = ""  # Those whose values are far from 1, as a message lists them.

    @property
    def adapts(self) -> Adaptations:
        return Adaptations()

    def default_batch_size(self, samples: int | None) -> int:
        """Large batches are fast, but a small data set needs enough steps in its one epoch."""
        wanted = (samples or 100_000) / _STEPS_WANTED
        return int(np.clip(2 ** round(math.log2(max(wanted, 1))), 32, 4096))

    def default_epochs(self, samples: int | None) -> int:
        return 1

    def check_data(self, source: Source) -> None:
        """Refuses, before training, data that does not suit the model."""

    def diagnose(self, tally: EpochTally) -> str | None:
        """Why the epoch so far does not look like learning, if it does not."""
        return diagnose(tally.scores.scored(), tally.loss.samples, self._unscaled_features)

    def fit(
        self,
        x: Any,
        y: Any = None,
        batch_size: int | None = None,
        epochs: int | None = None,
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
        validation_freq: int | Container[int] = 1,
    ) -> keras.callbacks.History:
        """As in Keras. The labels are the schema's column unless `y` is given.

        By default there is one epoch, but `lr` and `rank` choose their own number.
        """
        source, schema = self._open(x, y, sample_weight)
        held_out = None
        if validation_data is not None:
            held_out = self._open(*_as_arguments(validation_data))
        elif validation_split:
            source, tail = _split(source, validation_split)
            held_out = tail, schema
        self._measure_numbers(source)
        self._prepare_to_train()

        self.check_data(source)
        if not self.cluster and find_role():
            warnings.warn(_ALONE, stacklevel=2)
        if held_out:  # A missing column should not wait for the first epoch to end.
            held_out = held_out[0], self.evaluated_schema(*held_out)
            held_out[0].units(held_out[1], Order(), ())
            held_out[0].check_rows(held_out[1], Order(scoring=True), ())

        samples = source.estimate_samples()
        batch_size = self.default_batch_size(samples) if batch_size is None else batch_size
        epochs = self.default_epochs(samples) if epochs is None else epochs
        if class_weight and len(schema.labels) != 1:
            raise InputError("class_weight needs a model of one label; use sample weights")
        if epochs - initial_epoch > 1 and any(f.statistics for f in self.schema.features):
            raise InputError("in a second epoch, `statistics` would hold each sample's own label")
        by_class = _class_weights(class_weight, self.graded)
        reader = self._training_reader(source, self._with_features(schema), batch_size)

        def begin(logs: Any) -> None:
            """After the callbacks that resume a run, whose rows and schema it leaves alone."""
            if not self.steps:
                self.use_schema(adapted_schema(self, source))
                start_at_base_rates(self, source, schema, by_class)
            scale_weights(self, source, schema, by_class)
            self._unscaled_features = warn_of_large_values(self, source)
            reader.schema = self._with_features(schema)
            start_vocabularies(self, source)

        listed = [
            *self.keeping_rows(callbacks),
            keras.callbacks.LambdaCallback(on_train_begin=begin),
        ]
        is_monitored = any(str(getattr(one, "monitor", "")).startswith("val_") for one in listed)

        validations = itertools.count()

        def hooks(own: list[keras.callbacks.Callback]) -> keras.callbacks.CallbackList:
            return self._hooks(listed + own, epochs=epochs, steps=steps_per_epoch, add_history=True)

        def validate(hooks: keras.callbacks.CallbackList, epoch: int) -> Logs:
            # A full-batch solver's result is its last pass. The others are scored only on demand.
            on_the_way = self.fit_state and self.fit_state.is_solving and not is_monitored
            if held_out is None or not _is_due(epoch + 1, validation_freq) or on_the_way:
                return {}
            data, own = held_out[0], self._with_features(held_out[1])
            warns = next(validations) == 0
            return self._evaluate(data, own, validation_batch_size, hooks, validation_steps, warns)[
                0
            ]

        plan = Plan(
            reader,
            range(initial_epoch, epochs),
            steps_per_epoch,
            shuffle,
            by_class,
            verbose,
            held_out is not None or epochs <= self.default_epochs(samples),
            hooks,
            lambda hooks: functools.partial(validate, hooks),
        )
        try:
            self.run_fit(plan)
        finally:
            self.fit_state = None
        return self.history

    def run_fit(self, plan: Plan) -> None:
        progress = [Progress(within_epochs=plan.verbose != 2)] if plan.verbose else []
        hooks = plan.hooks([*progress, HealthCheck(may_repeat=plan.may_repeat)])
        reader, step = (
            self._dispatched(plan.reader)
            if self.cluster
            else (plan.reader, self.traced_step("train", plan.reader, plan.by_class))
        )
        fit_loop(
            self,
            reader,
            step,
            hooks,
            plan.validator(hooks),
            epochs=plan.epochs,
            steps_per_epoch=plan.steps_per_epoch,
            shuffle=plan.shuffle,
        )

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
        schema, hooks = (
            self.evaluated_schema(source, schema),
            self._hooks(callbacks, epochs=1, steps=steps),
        )
        if lost := self.compiled.lost("loss"):
            warnings.warn(f"`loss` is log loss here: {lost}", stacklevel=2)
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
        """Scores, [samples, tasks], in the order of the input: probabilities, unless it ranks."""
        batches = self.predict_batches(x, batch_size, steps=steps, callbacks=callbacks)
        scores = [outputs["score"].numpy() for _, outputs in batches]
        return np.concatenate(scores) if scores else np.zeros([0, len(self.tasks)], np.float32)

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
        schema, as_text = self.prediction_inputs()
        source, size = self.open_unlabelled(x), batch_size or self.scoring_batch
        reader = WatchedReader(
            self if self.steps else None, source, schema, size, [*keep, *as_text]
        )
        hooks = self._hooks(callbacks, epochs=1, steps=steps)
        return predict_loop(reader, self.traced_step("predict", reader), hooks, steps)

    def prediction_inputs(self) -> tuple[Schema, Sequence[str]]:
        """And the columns that it needs as text."""
        return self.schema.replace(labels=(), weight=None, group=None), ()

    def train_on_batch(self, x: Any, y: Any = None, sample_weight: Any = None) -> float:
        """One step on all of `x`, a DataFrame or dict. Returns the loss."""
        source, schema = self._open(x, y, sample_weight)
        self._measure_numbers(source)
        self._prepare_to_train()
        if not self.steps:
            self.use_schema(adapted_schema(self, source))
            scale_weights(self, source, schema)
        start_vocabularies(self, source)
        reader = self._training_reader(source, self._with_features(schema), 2**31 - 1)
        train = self.traced_step("train", reader)
        return float(np.mean([train(batch)["loss"] for batch in reader.read()]))

    def test_on_batch(self, x: Any, y: Any = None, sample_weight: Any = None) -> Any:
        return self.evaluate(x, y, verbose=0, sample_weight=sample_weight)

    def predict_on_batch(self, x: Any) -> np.ndarray:
        return self.predict(x)

    def evaluated_schema(self, source: Source, schema: Schema) -> Schema:
        """Test data need not have the sample weights, nor a group key that only gauc would use."""
        optional = {"weight": "every sample counts once", "group": "there are no metrics by group"}
        for role, effect in list(optional.items())[: 1 if self.batching.whole_groups else 2]:
            name = getattr(schema, role)
            if name and name not in schema.input_columns and not source.has_column(name):
                if source.weight_column(schema) == schema.weight or role == "group":
                    warnings.warn(f"{source.name} has no {name!r}, so {effect}", stacklevel=2)
                schema = schema.replace(**{role: None})
        return schema

    def _evaluate(
        self,
        source: Source,
        schema: Schema,
        batch_size: int | None,
        hooks: Any,
        steps: int | None,
        warns: bool = True,
    ) -> tuple[Logs, int]:
        self.compile_by_default()
        if not (self.batching.whole_groups or any(map(needs_groups, self.exact_metrics))):
            schema = schema.replace(group=None)
        judged, size = self if warns and self.steps else None, batch_size or self.scoring_batch
        reader = WatchedReader(judged, source, schema, size, self.label_columns, self.batching)
        logs, samples = evaluate_loop(self, reader, self.traced_step("test", reader), hooks, steps)
        if warns and (problem := diagnose_metrics(logs)):
            warnings.warn(f"{source.name}: {problem}", stacklevel=2)
        return logs, samples

    def _prepare_to_train(self) -> None:
        if lost := self.compiled.lost("optimizer", "loss"):
            raise InputError(lost)
        self.compile_by_default()
        self.prepare_optimizer()

    def _with_features(self, schema: Schema) -> Schema:
        """The model's schema as it now is, with the other's weight and group."""
        return self.schema.replace(weight=schema.weight, group=schema.group)

    def _training_reader(self, source: Source, schema: Schema, batch_size: int) -> BatchReader:
        needs_time = self.embedder.upkeep.needs_time
        if needs_time and not self.settings.time:
            raise InputError("expire_time needs --time, the column of the event time")
        keep = [self.settings.time] if needs_time else []
        return BatchReader(source, schema, batch_size, [*keep, *self.label_columns], self.batching)

    def _open(self, x: Any, y: Any = None, sample_weight: Any = None) -> tuple[Source, Schema]:
        source, schema, given = self.open_labelled(x), self.schema, {GIVEN_WEIGHT: sample_weight}
        if y is not None and len(schema.labels) != 1:
            raise InputError("this model takes its labels from the data's columns, not from `y`")
        given |= dict.fromkeys(schema.labels[:1], y)
        for name, values in given.items():
            if values is None:
                continue
            if not isinstance(source, FrameSource):
                raise InputError("`y` and `sample_weight` go with a DataFrame; else use columns")
            if len(values) != len(source.frame):
                raise InputError(f"got {len(values)} of {name!r} for {len(source.frame)} samples")
            source = source.with_frame(source.frame.assign(**{name: as_column(values).array}))
        return source, schema if sample_weight is None else schema.replace(weight=GIVEN_WEIGHT)

    def _measure_numbers(self, source: Source) -> None:
        measured = measure_numbers(self.schema, source)
        if measured != self.schema:
            self.use_schema(measured)


def _as_arguments(data: Any) -> Sequence[Any]:
    """(x, y) may be a list too, unless that is of file names."""
    is_list = isinstance(data, list) and not all(isinstance(x, str | os.PathLike) for x in data)
    return data if is_list or isinstance(data, tuple) else (data,)


def _is_due(epoch: int, frequency: int | Container[int]) -> bool:
    return epoch in frequency if isinstance(frequency, Container) else epoch % frequency == 0


def _split(source: Source, fraction: float) -> tuple[Source, Source]:
    if not isinstance(source, FrameSource) or not 0 < fraction < 1:
        raise InputError("validation_split needs a DataFrame, and a fraction between 0 and 1")
    cut = math.floor(len(source.frame) * (1 - fraction))
    head, tail = (
        source.with_frame(some) for some in (source.frame.iloc[:cut], source.frame.iloc[cut:])
    )
    tail.name = f"the validation split, which is the last {fraction:.0%} of {source.name}"
    return head, tail


def _class_weights(class_weight: Mapping[int, float] | None, graded: bool) -> tuple[float, ...]:
    if not class_weight:
        return ()
    if graded:
        raise InputError("grades are not classes: use sample weights instead of class_weight")
    if not set(class_weight) <= {0, 1} or min(class_weight.values()) < 0:
        raise InputError(f"class_weight maps 0 and 1 to weights of 0 or more; got {class_weight}")
    return float(class_weight.get(0, 1)), float(class_weight.get(1, 1))
