"""One of several classes, which are known by their names."""

import math
from collections.abc import Sequence
from types import MappingProxyType

import numpy as np
import pandas as pd
import tensorflow as tf

from zoo.core.errors import InputError, listed
from zoo.data.cells import try_labels
from zoo.tasks.base import ClassWeights, Outputs
from zoo.tasks.diagnosis import NO_WEIGHT, diagnose_error
from zoo.tasks.metrics import matthews
from zoo.tasks.scored import Logs, Scored
from zoo.tasks.task import Task


class Multiclass(Task):
    """A softmax over a logit for each class."""

    _mean_metrics = MappingProxyType({"log_loss": 1, "accuracy": 1})
    label_kind = "class"

    @property
    def width(self) -> int:  # type: ignore[override]
        return len(self.target.classes)

    def loss(self, labels: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
        return tf.nn.sparse_softmax_cross_entropy_with_logits(tf.cast(labels, tf.int32), logits)

    def scores(self, logits: tf.Tensor) -> Outputs:
        shares = tf.nn.softmax(logits)
        best = tf.gather(self.target.classes, tf.argmax(shares, axis=1))
        by_class = dict(zip(self.array_names, tf.unstack(shares, self.width, axis=1), strict=True))
        return {"class": best, "score": tf.reduce_max(shares, axis=1)} | by_class

    @property
    def array_names(self) -> Sequence[str]:
        return [f"score_{name}" for name in self.target.classes]

    def class_factors(self, class_weight: ClassWeights) -> tuple[float, ...]:
        numbers = try_labels(pd.Series(list(class_weight), dtype=object), self.target)
        if np.isnan(numbers).any() or min(class_weight.values()) < 0:
            raise InputError(
                f"class_weight maps some of {listed(self.target.classes)} to weights of 0 or more; "
                f"got {class_weight}"
            )
        given = dict(zip(numbers.tolist(), class_weight.values(), strict=True))
        return tuple(float(given.get(number, 1)) for number in range(self.width))

    def start_logits(self, labels: np.ndarray, weights: np.ndarray, rare: float) -> np.ndarray:
        """At the classes' shares."""
        logits = np.log(self._totals(labels[:, 0], weights) + weights.mean())
        return logits - logits.mean()

    def _totals(self, classes: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return np.bincount(classes.astype(np.intp), weights, self.width)

    def predictions(self, labels: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
        """The best class and the loss. A column for each class could fill the memory."""
        best = tf.cast(tf.argmax(logits, axis=1), tf.float32)
        return tf.stack([best, self.loss(labels, logits)], axis=1)

    def predictions_from(self, labels: tf.Tensor, outputs: Outputs) -> tf.Tensor:
        shares = super().predictions_from(labels, outputs)
        return self.predictions(labels, tf.math.log(tf.maximum(shares, np.finfo(np.float32).tiny)))

    def default_metrics(self) -> list[str]:
        return ["accuracy", "log_loss", "macro_f1", *["mcc"] * bool(self.schema.texts)]

    def has_metric(self, name: str) -> bool:
        return name == "mcc" or super().has_metric(name)

    def metrics_of(self, scored: Scored, names: Sequence[str]) -> Logs:
        (best, losses), total = scored.predictions.T, scored.weights.sum() or math.nan
        right = scored.weights @ (best == scored.labels)
        true, said = (self._totals(one, scored.weights) for one in (scored.labels, best))
        found = {
            "accuracy": right / total,
            "mcc": matthews(true, said, right),
            "log_loss": scored.weights @ losses / total,
            "macro_f1": self.by_class(scored)["f1"].mean(),  # Of those that occur or are predicted.
        }
        return {name: float(found[name]) for name in names if name in found}

    def by_class(self, scored: Scored) -> pd.DataFrame:
        best, weights = scored.predictions[:, 0], scored.weights
        true, found = (
            pd.Series(self._totals(one, weights), self.target.classes)
            for one in (scored.labels, best)
        )
        right = self._totals(best, weights * (best == scored.labels))
        figures = {
            "precision": right / found,
            "recall": right / true,
            "f1": 2 * right / (found + true),
        }
        return pd.DataFrame({"share": true / true.sum()} | figures)

    def diagnose(self, scored: Scored, samples: int, unscaled: str = "") -> str | None:
        if not scored.weights.any():
            return NO_WEIGHT
        shares = self._totals(scored.labels, scored.weights) / scored.weights.sum()
        entropy = -np.sum(shares[shares > 0] * np.log(shares[shares > 0]))
        loss = self.metrics_of(scored, ["log_loss"])["log_loss"]
        return diagnose_error("loss", loss, "the classes' shares", entropy, unscaled)
