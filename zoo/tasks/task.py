"""A task of one label, which users can subclass."""

import functools
import inspect
import json
from collections.abc import Mapping, Sequence
from types import MappingProxyType

import numpy as np
import tensorflow as tf
import tf_keras as keras

from zoo.core.errors import InputError, listed
from zoo.core.settings import Json
from zoo.data.batch import Batch
from zoo.data.schema import Schema
from zoo.data.targets import NOT_A, TASK_KINDS, Target
from zoo.data.tensors import checked
from zoo.tasks.base import BaseTask, KerasLoss, Outputs
from zoo.tasks.collected import Collected, CollectedScores
from zoo.tasks.scored import Logs, Scored

_CLASSES: dict[str, type["Task"]] = {}
_SAMPLES_WANTED, _MOST_EPOCHS = 120_000, 6


class Task(BaseTask):
    """What a model predicts of one label. Subclass it, and write `loss` and `scores`.

    A subclass is known by its `name` to `--task`, to a model's `task` and to `load`. The arguments
    of its constructor are stored with the model, so keep each in an attribute of the same name.

    Attributes:
        name: The name of the class in lower case, unless it is set.
        label_kind: How a cell is read: as a `number`, a `count` (0 or more), `binary` (0 to 1), or
            a `class`, which becomes its place in `target.classes`.
        width: How many logits it needs for each sample.
        target: The label's `name`, with its `classes`, or its mean and standard deviation as
            `center` and `spread`. The model sets it.

    Example:
        class Median(zoo.Task):
            def loss(self, labels, logits):
                return tf.abs(labels - logits[:, 0])

            def scores(self, logits):
                return {"score": logits[:, 0]}

        zoo.models.DeepCTR(zoo.Schema.infer(frame, "price", task=Median()))
    """

    name: str
    label_kind = "number"
    target: Target
    _keras_loss: KerasLoss | None = None
    _factor = 1.0
    _mean_metrics: Mapping[str, int] = MappingProxyType({})  # Each one's power is a weighted mean.
    _histogram_metrics: Sequence[str] = ()  # Those that a ScoreHistogram gives.

    def __init_subclass__(cls) -> None:
        cls.name = vars(cls).get("name", cls.__name__.lower())
        if cls.name in _CLASSES and _CLASSES[cls.name].__module__.startswith("zoo."):
            raise InputError(f"{cls.name!r} is a built-in task; give yours another `name`")
        if cls.label_kind not in NOT_A:
            raise InputError(f"label_kind: {cls.label_kind!r} is none of {listed(NOT_A)}")
        _CLASSES[cls.name], TASK_KINDS[cls.name] = cls, cls.label_kind

    def loss(self, labels: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
        """Each sample's loss, [samples]. The model applies the sample weights.

        Args:
            labels: [samples], float32.
            logits: [samples, width].
        """
        raise InputError(f"{type(self).__name__} needs a method `loss(self, labels, logits)`")

    def scores(self, logits: tf.Tensor) -> Mapping[str, tf.Tensor]:
        """The columns of `predict` and the outputs of an export, each [samples].

        One must be a number named `score`. Others may be text. Use only stock TensorFlow ops.

        Args:
            logits: [samples, width].
        """
        raise InputError(f"{type(self).__name__} needs a method `scores(self, logits)`")

    def metrics(
        self, labels: np.ndarray, scores: Mapping[str, np.ndarray], weights: np.ndarray
    ) -> Mapping[str, float]:
        """The figures that `eval` prints, by name, over a whole data set. None by default.

        Args:
            labels: [samples].
            scores: Those of `scores` that are numbers, each [samples].
            weights: [samples].
        """
        return {}

    @staticmethod
    def of(schema: Schema, target: Target) -> "Task":
        """The task that a label names, ready for use."""
        if target.task not in _CLASSES:
            raise InputError(
                f"the label {target.name!r} has the task {target.task!r}, which is not built in, "
                "and a model stores no code. Import the module that defines it, or use its script"
            )
        try:
            task = _CLASSES[target.task](**target.options or {})
        except TypeError as error:
            raise InputError(f"the task {target.task!r} cannot be made ({error})") from None
        task.schema, task.target = schema, target
        if any(isinstance(one, tf.Variable | keras.layers.Layer) for one in vars(task).values()):
            raise InputError("a task's weights would not be trained; put them in the model")
        return task

    def as_target(self, label: str) -> Target:
        return Target(label, self.name, self.label_kind, options=self._options() or None)

    def _options(self) -> Json:
        arguments = inspect.signature(type(self)).parameters.values()
        try:
            given = {one.name: getattr(self, one.name) for one in arguments}
            return json.loads(json.dumps(given, allow_nan=False))
        except (AttributeError, TypeError, ValueError) as error:
            raise InputError(
                f"to be stored, each argument of {type(self).__name__} must be kept in an "
                f"attribute of its name, and be a number, text or a list ({error})"
            ) from None

    def default_epochs(self, samples: int | None) -> int:
        """One pass over a small set is too few steps."""
        return self.epochs_to_see(_SAMPLES_WANTED, samples, _MOST_EPOCHS)

    def use_loss(self, loss: KerasLoss | None, factors: Sequence[float] | None) -> None:
        self._keras_loss, self._factor = loss, factors[0] if factors else 1

    def summed_loss(self, batch: Batch, logits: tf.Tensor) -> tf.Tensor:
        labels = batch.labels[:, 0]
        weights = batch.weights * self._factor if self._factor != 1 else batch.weights
        if self._keras_loss:
            return _summed(
                self._keras_loss, labels, self._for_keras(logits, self._keras_loss), weights
            )
        losses = self.loss(labels, logits)
        if losses.shape.rank != 1:
            raise InputError(
                f"{type(self).__name__}.loss must give a loss for each sample, [samples], not "
                f"{losses.shape}. The labels are [samples], and the logits [samples, {self.width}]"
            )
        return tf.reduce_sum(losses * weights)

    def _for_keras(self, logits: tf.Tensor, loss: object = None) -> tf.Tensor:
        if takes_logits(loss):
            return logits
        outputs = self.outputs(logits)
        return tf.stack([tf.cast(outputs[name], tf.float32) for name in self.array_names], axis=1)

    def keras_arguments(self, batch: Batch, logits: tf.Tensor) -> tuple[tf.Tensor, ...]:
        return batch.labels[:, :1], self._for_keras(logits), batch.weights

    def outputs(self, logits: tf.Tensor) -> Outputs:
        scores = self.scores(logits)
        if (
            not isinstance(scores, Mapping)
            or "score" not in scores
            or any(one.shape.rank != 1 for one in scores.values())
        ):
            raise InputError(
                f"{type(self).__name__}.scores must give a dict of [samples], with a 'score'"
            )
        return dict(scores)

    @functools.cached_property
    def _output_types(self) -> dict[str, tf.DType]:
        with tf.init_scope():
            return {
                name: one.dtype for name, one in self.outputs(tf.zeros([2, self.width])).items()
            }

    @property
    def output_names(self) -> Sequence[str]:
        return list(self._output_types)

    @property
    def array_names(self) -> Sequence[str]:
        return [name for name, kind in self._output_types.items() if kind != tf.string]

    def predictions(self, labels: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
        """[samples, columns]: what its metrics need of the logits."""
        return self.predictions_from(labels, self.outputs(logits))

    def predictions_from(self, labels: tf.Tensor, outputs: Outputs) -> tf.Tensor:
        """The same from the outputs, which are all that an export gives."""
        return tf.stack([tf.cast(outputs[name], tf.float32) for name in self.array_names], axis=1)

    def training_scores(self, batch: Batch, logits: tf.Tensor) -> tf.Tensor:
        predictions = self.predictions(batch.labels[:, 0], logits)
        return tf.concat([predictions, batch.labels[:, :1], batch.weights[:, None]], axis=1)

    def observe(self, batch: Batch, logits: tf.Tensor) -> Sequence[tf.Tensor]:
        return [self.training_scores(batch, logits)]

    def new_collection(self, names: Sequence[str]) -> Collected:
        return CollectedScores([self], names, lambda each: each[0])

    def evaluate(self, collected: Sequence[Sequence[Scored]], names: Sequence[str]) -> Logs:
        return self.metrics_of(Scored.join([parts[0] for parts in collected]), names)

    def training_metrics(self, scored: Scored, names: Sequence[str]) -> Logs:
        return self.metrics_of(scored, names)

    def metrics_of(self, scored: Scored, names: Sequence[str]) -> Logs:
        columns = scored.predictions.reshape(len(scored.labels), -1).T
        scores = dict(zip(self.array_names, columns, strict=True))
        found = self.metrics(scored.labels, scores, scored.weights)
        return {name: float(value) for name, value in found.items()}


def takes_logits(loss: object) -> bool:
    given = loss.keywords if isinstance(loss, functools.partial) else {}
    return bool(given.get("from_logits", getattr(loss, "from_logits", False)))


def _summed(loss: KerasLoss, labels: tf.Tensor, scores: tf.Tensor, weights: tf.Tensor) -> tf.Tensor:
    per_sample = getattr(loss, "call", loss)  # A Loss, of either Keras, would take the mean.
    losses = tf.reshape(per_sample(labels[:, None], scores), [-1])
    can_weigh = (tf.size(losses) == tf.size(weights)) | tf.reduce_all(weights == weights[:1])
    cause = "the loss gives one number for the batch, which cannot be weighted; give one a sample"
    return tf.reduce_sum(losses * checked(weights, can_weigh, "sample_weight", cause))
