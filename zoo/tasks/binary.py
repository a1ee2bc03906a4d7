"""Whether something happens, such as a click. A label between 0 and 1 is a soft one."""

from collections.abc import Sequence
from types import MappingProxyType

import numpy as np
import tensorflow as tf
import tf_keras as keras

from zoo.core.errors import InputError
from zoo.data.batch import Batch
from zoo.tasks.base import ClassWeights, Outputs
from zoo.tasks.diagnosis import diagnose_binary
from zoo.tasks.metrics import OF_DECISIONS, OF_SAMPLES, exact_metric, exact_metrics, needs_groups
from zoo.tasks.scored import Logs, Scored
from zoo.tasks.tallies import ScoreHistogram, ScoreTally
from zoo.tasks.task import Task, takes_logits

_EDGE = 2.0**-25  # A float32 probability can round to 0 or 1.


class Binary(Task):
    _mean_metrics = MappingProxyType({"log_loss": 1, "accuracy": 1})
    _histogram_metrics: Sequence[str] = ("auc", "calibration")
    label_kind = "binary"

    def loss(self, labels: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
        logits = tf.squeeze(logits, 1)
        return tf.nn.softplus(logits) - labels * logits

    def scores(self, logits: tf.Tensor) -> Outputs:
        return {"score": tf.sigmoid(tf.squeeze(logits, 1))}

    def _for_keras(self, logits: tf.Tensor, loss: object = None) -> tf.Tensor:
        """Keras's sigmoid lets its losses find the logits again, which is more exact."""
        return logits if takes_logits(loss) else keras.activations.sigmoid(logits)

    def default_epochs(self, samples: int | None) -> int:
        """In a second one, a click model learns its rare ids by heart."""
        return 1

    def class_factors(self, class_weight: ClassWeights) -> tuple[float, ...]:
        if not set(class_weight) <= {0, 1} or min(class_weight.values()) < 0:
            raise InputError(
                f"class_weight maps 0 and 1 to weights of 0 or more; got {class_weight}"
            )
        return float(class_weight.get(0, 1)), float(class_weight.get(1, 1))

    def with_class_factors(self, batch: Batch, factors: Sequence[float]) -> Batch:
        """A soft label is a part of each class, and each part gets its own factor."""
        positive = factors[1] * batch.labels
        total = positive + factors[0] * (1 - batch.labels)
        labels = tf.where(total > 0, positive / total, batch.labels)
        return batch._replace(labels=labels, weights=batch.weights * total[:, 0])

    def start_logits(self, labels: np.ndarray, weights: np.ndarray, rare: float) -> np.ndarray:
        """From a bias of 0, a rare label would take most of an epoch to get to its rate."""
        rate = np.average(labels[:, 0], weights=weights) if weights.any() else 0
        return np.array([np.log(rate / (1 - rate)) if 0 < min(rate, 1 - rate) < rare else 0])

    def predictions(self, labels: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
        return logits

    def predictions_from(self, labels: tf.Tensor, outputs: Outputs) -> tf.Tensor:
        scores = tf.cast(outputs["score"][:, None], tf.float64)
        scores = tf.clip_by_value(scores, float(np.finfo(np.float32).tiny), 1 - _EDGE)
        return tf.math.log(scores) - tf.math.log1p(-scores)

    def default_metrics(self) -> list[str]:
        usual = [*OF_SAMPLES, *["gauc"] * bool(self.schema.group)]
        return [*usual, *OF_DECISIONS] if self.schema.texts else usual

    def has_metric(self, name: str) -> bool:
        if needs_groups(name) and not self.schema.group:
            raise InputError(f"{name} needs a group key: give the schema a `group`")
        is_of_keras = name == "accuracy" and not self.schema.texts  # Its own has that name.
        return bool(exact_metric(name)) and not is_of_keras

    def metrics_of(self, scored: Scored, names: Sequence[str]) -> Logs:
        return exact_metrics(scored, [name for name in names if exact_metric(name)])

    def new_tally(self) -> ScoreTally:
        return ScoreHistogram()

    def training_metrics(self, scored: Scored, names: Sequence[str]) -> Logs:
        return self.metrics_of(scored, [name for name in names if name in OF_SAMPLES])

    def diagnose(self, scored: Scored, samples: int, unscaled: str = "") -> str | None:
        return diagnose_binary(scored, samples, unscaled)
