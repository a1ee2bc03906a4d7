"""A model's `compile`: its dense optimizer, loss and metrics."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import tensorflow as tf
import tf_keras as keras

from zoo.data.batch import Batch
from zoo.data.tensors import checked
from zoo.embedding.optimizers import scheduled_rate
from zoo.errors import InputError, unknown
from zoo.layers.randomness import seeded
from zoo.loop.metrics import OF_SAMPLES, exact_metric, exact_metrics, needs_groups
from zoo.loop.scored import Scored
from zoo.models.compiled import Compiled, Custom, as_tf_keras, takes_logits
from zoo.models.keras_3 import refuse_keras_3
from zoo.models.settings import ModelSettings

_FUSED = keras.optimizers.legacy  # One op for each weight, where the newer ones take a dozen.
_OPTIMIZERS: dict[str, Callable[..., Any]] = {
    "sgd": _FUSED.SGD,
    "momentum": functools.partial(_FUSED.SGD, momentum=0.9),
    "adagrad": _FUSED.Adagrad,
    "rmsprop": _FUSED.RMSprop,
    "adam": _FUSED.Adam,
    "ftrl": _FUSED.Ftrl,
}


class _Schedule(keras.optimizers.schedules.LearningRateSchedule):
    def __init__(self, learning_rate: float, schedule: str) -> None:
        self.learning_rate, self.schedule = learning_rate, schedule

    def __call__(self, step: tf.Tensor) -> tf.Tensor:
        return scheduled_rate(self.learning_rate, self.schedule, step)

    def get_config(self) -> dict[str, Any]:
        return {"learning_rate": self.learning_rate, "schedule": self.schedule}


def _dense_optimizer(name: str, settings: ModelSettings) -> Any:
    rate = settings.dense_rate(name)
    return _OPTIMIZERS[name](_Schedule(rate, settings.schedule) if settings.schedule else rate)


class Compiling(keras.Model):
    exact_metrics: tuple[str, ...] = ()
    compiled: Compiled

    def compile(
        self,
        optimizer: Any = None,
        loss: Any = None,
        metrics: Any = None,
        weighted_metrics: Any = None,
        run_eagerly: bool = False,
        *,
        loss_weights: Sequence[float] | Mapping[str, float] | None = None,
        steps_per_execution: int | None = None,
        jit_compile: bool | None = None,
    ) -> None:
        """As in Keras. `optimizer` is for the dense weights; the rows' is a setting of the model.

        The loss is log loss unless given. The metrics "auc", "log_loss", "calibration", "gauc",
        "ndcg@K", "map" and "mrr" are exact and use the sample weights; any other is Keras's own,
        on the scores.

        A function as the `loss` gets labels and probabilities, each [samples, 1], and gives a loss
        for each sample. With `from_logits=True`, a loss gets logits. `loss_weights` has a factor
        for each label. `steps_per_execution` changes nothing.
        """
        rate = getattr(optimizer, "_hyper", {}).get("learning_rate")
        refuse_keras_3([optimizer, rate, metrics, weighted_metrics])
        if isinstance(loss, type):
            raise InputError(f"loss: that is a class; pass {loss.__name__}()")
        if jit_compile:
            raise InputError("jit_compile: XLA cannot compile the ops on ids; leave it out")
        if isinstance(loss, list | tuple | Mapping):
            raise InputError("loss: one serves all the labels; `loss_weights` sets their shares")
        loss = keras.losses.get(as_tf_keras(loss))
        given = Compiled(optimizer, loss, self._by_label(loss_weights))
        optimizer = self.settings.optimizer if optimizer is None else optimizer
        listed = [tf.nest.flatten(some or []) for some in (metrics, weighted_metrics)]
        exact = [_exact_name(metric) for some in listed for metric in some]
        plain, weighted = ([m for m in some if not _exact_name(m)] or None for some in listed)
        for name in filter(None, exact):
            if needs_groups(name) and not self.schema.group:
                raise InputError(f"{name} needs a group key: give the schema a `group`")
            if self.graded and name in ("log_loss", "calibration"):
                raise InputError(f"{name} needs probabilities, which a ranker's scores are not")
        with tf.device(self.dense_device):
            if isinstance(optimizer, str) and optimizer.lower() in _OPTIMIZERS:
                optimizer = _dense_optimizer(optimizer.lower(), self.settings)
            super().compile(optimizer, None, plain, None, weighted, run_eagerly)
        self.exact_metrics = tuple(dict.fromkeys(filter(None, exact)))
        self.compiled = given
        self._traced_steps = TracedSteps()

    def compile_by_default(self) -> None:
        """Or as it was compiled when it was saved."""
        if not self._is_compiled:
            stored = self.compiled
            kept = {n: one for n, one in vars(stored).items() if one and type(one) is not Custom}
            self.compile(metrics=self.default_metrics(), **kept)
            if stored.lost("optimizer", "loss"):
                self.compiled = stored

    def _by_label(self, weights: Any) -> tuple[float, ...] | None:
        labels = self.schema.labels
        if weights is None:
            return None
        if isinstance(weights, Mapping):
            for name in weights.keys() - {*labels}:
                raise unknown("label", name, labels)
            weights = [weights.get(name, 1) for name in labels]
        factors = tuple(map(float, tf.nest.flatten(weights)))
        if len(factors) != len(labels) or not min(factors, default=-1) >= 0:
            raise InputError(f"loss_weights needs a factor of 0 or more for each of {labels}")
        return factors

    def default_metrics(self) -> list[str]:
        return [*OF_SAMPLES, *(["gauc"] if self.schema.group else [])]

    @property
    def metrics_names(self) -> list[str]:
        return ["loss", *self.exact_metrics, *super().metrics_names]

    def to_scores(self, logits: tf.Tensor) -> tf.Tensor:
        return keras.activations.sigmoid(logits)

    @property
    def tasks(self) -> tuple[str, ...]:
        """The columns of the logits. Any after the labels' own are judged, but have no loss."""
        return self.schema.labels

    @property
    def score_names(self) -> Sequence[str]:
        return ["score", *(f"score_{name}" for name in self.tasks[1:])]

    def targets(self, batch: Batch) -> tuple[tf.Tensor, tf.Tensor]:
        """The labels and their weights, each [samples, tasks]."""
        return batch.labels, tf.broadcast_to(batch.weights[:, None], tf.shape(batch.labels))

    def summed_loss(self, batch: Batch, logits: tf.Tensor) -> tf.Tensor:
        logits, labels, weights = (
            one[:, : len(self.schema.labels)] for one in (logits, *self.targets(batch))
        )
        weights *= self.compiled.loss_weights or 1
        if (given := self.compiled.loss) is None or isinstance(given, Custom):
            return tf.reduce_sum((tf.nn.softplus(logits) - labels * logits) * weights)
        per_sample = getattr(given, "call", given)  # A Loss, of either Keras, would take the mean.
        outputs = logits if takes_logits(given) else self.to_scores(logits)
        losses = per_sample(tf.reshape(labels, [-1, 1]), tf.reshape(outputs, [-1, 1]))
        losses, weights = tf.reshape(losses, [-1]), tf.reshape(weights, [-1])
        can_weigh = (tf.size(losses) == tf.size(weights)) | tf.reduce_all(weights == weights[:1])
        cause = (
            "the loss gives one number for the batch, which cannot be weighted; give one a sample"
        )
        return tf.reduce_sum(losses * checked(weights, can_weigh, "sample_weight", cause))

    def judge(self, batch: Batch, logits: tf.Tensor) -> dict[str, Any]:
        """A step's outputs: the batch's mean loss, and what the metrics need."""
        samples = tf.cast(tf.maximum(batch.size, 1), tf.float32)
        loss = tf.add_n([self.summed_loss(batch, logits) / samples, *self.losses])
        return {"loss": loss} | self.observe(batch, logits)

    def observe(self, batch: Batch, logits: tf.Tensor) -> dict[str, Any]:
        """Keras's own metrics are the first task's."""
        labels, weights = self.targets(batch)
        self.compiled_metrics.update_state(
            labels[:, :1], self.to_scores(logits[:, :1]), batch.weights
        )
        judged = tf.stack([logits, labels, weights], axis=2)
        return {"judged": judged, "samples": batch.size, "metrics": self.get_metrics_result()}

    def evidence(self, batch: Batch, outputs: Mapping[str, Any]) -> Any:
        """What evaluation keeps of a batch, for the `verdict`."""
        judged, groups = outputs["judged"].numpy(), batch.groups.numpy()
        return [Scored.of_columns(judged[:, task], groups) for task in range(len(self.tasks))]

    def verdict(self, evidence: Sequence[Any]) -> dict[str, float]:
        """The first task's metrics, and if there are several, each one's under its name."""
        by_task = [
            exact_metrics(Scored.join(list(some)), self.exact_metrics)
            for some in zip(*evidence, strict=True)
        ]
        named = zip(self.tasks, by_task, strict=True) if len(by_task) > 1 else ()
        return by_task[0] | {
            f"{task}/{name}": one for task, own in named for name, one in own.items()
        }


class TracedSteps:
    """A model's step functions, each traced once for every shape of Batch that it meets."""

    def __init__(self) -> None:
        self._functions: dict[tuple[Any, ...], Any] = {}

    def get(
        self, step: Callable[[Batch], Mapping[str, Any]], key: Any, spec: Any, seed: int
    ) -> Any:
        """A function of the batch's tensors in a flat list, which is the cheapest to call."""
        # Sizes vary from batch to batch; a size of 0 says that there are no id weights.
        specs = [
            tf.TensorSpec([None if one.shape[0] != 0 else 0, *one.shape[1:]], one.dtype)
            for one in spec.tensors()
        ]
        if (key, *specs) not in self._functions:

            def flat_step(*tensors: tf.Tensor) -> Mapping[str, Any]:
                return step(spec.with_tensors(tensors))

            with seeded(seed):  # For the random ops in a user's `call`.
                traced = tf.function(flat_step, autograph=False).get_concrete_function(*specs)
            self._functions[(key, *specs)] = traced
        return self._functions[(key, *specs)]


def _exact_name(metric: Any) -> str | None:
    return metric.lower() if isinstance(metric, str) and exact_metric(metric.lower()) else None
