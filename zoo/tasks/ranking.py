"""The order of a group's samples, by their grades. ops/rank_loss.py has the two losses."""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from zoo.core.errors import InputError
from zoo.data.batch import Batch
from zoo.data.reader import Batching
from zoo.data.schema import Schema
from zoo.ops.rank_loss import rank_loss
from zoo.tasks.base import ClassWeights, KerasLoss, Outputs
from zoo.tasks.binary import Binary
from zoo.tasks.scored import Scored

_SAMPLES_WANTED, _MOST_EPOCHS = 100_000, 10


class Ranking(Binary):
    """A score is the logit itself. For AUC, any grade above 0 is a positive."""

    _histogram_metrics = ()  # Its scores have no scale.
    label_kind = "grade"
    batching = Batching(whole_groups=True, longest_run=16)
    best_by = "val_ndcg@10"

    def __init__(self, schema: Schema, loss_name: str = "lambdarank") -> None:
        self.schema, self.target, self.loss_name = schema, schema.label_targets[0], loss_name

    def default_epochs(self, samples: int | None) -> int:
        return self.epochs_to_see(_SAMPLES_WANTED, samples, _MOST_EPOCHS)

    def use_loss(self, loss: KerasLoss | None, factors: Sequence[float] | None) -> None:
        if loss or factors:
            raise InputError("Ranker has a loss of its own, and takes no other")

    def summed_loss(self, batch: Batch, logits: tf.Tensor) -> tf.Tensor:
        grades = batch.labels[:, 0]
        return rank_loss(logits[:, 0], grades, batch.weights, batch.groups, self.loss_name)

    def scores(self, logits: tf.Tensor) -> Outputs:
        return {"score": logits[:, 0]}

    def _for_keras(self, logits: tf.Tensor, loss: object = None) -> tf.Tensor:
        return logits

    def predictions_from(self, labels: tf.Tensor, outputs: Outputs) -> tf.Tensor:
        return outputs["score"][:, None]

    def class_factors(self, class_weight: ClassWeights) -> tuple[float, ...]:
        raise InputError("grades are not classes: use sample weights instead of class_weight")

    def start_logits(self, labels: np.ndarray, weights: np.ndarray, rare: float) -> np.ndarray:
        return np.zeros(1)

    def default_metrics(self) -> list[str]:
        return ["ndcg@10", "map", "mrr"]

    def has_metric(self, name: str) -> bool:
        if name in ("log_loss", "calibration"):
            raise InputError(f"{name} needs probabilities, which a ranker's scores are not")
        return super().has_metric(name)

    def diagnose(self, scored: Scored, samples: int, unscaled: str = "") -> str | None:
        return None

    def diagnose_no_loss(self) -> str | None:
        return (
            "no group has two samples of different grades, so there is no pair to learn from. "
            f"Is {self.schema.group!r} the query, and {self.schema.labels[0]!r} the grade?"
        )
