"""Says when a run is not learning, and why that may be."""

import math
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

from zoo.errors import NotLearningWarning
from zoo.loop.callback import Callback
from zoo.loop.metrics import auc, calibration, log_loss
from zoo.loop.scored import Scored

_FIRST_CHECK_SAMPLES = 1_000_000  # A long epoch is not left to run to its end unchecked.
_SURE = 3.0  # Standard errors.
_MISCALIBRATED, _LIGHT = 2.0, 0.1


class HealthCheck(Callback):
    def __init__(self, *, may_repeat: bool) -> None:
        super().__init__()
        self._may_repeat, self._said = may_repeat, set[str]()

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        self._next_check = _FIRST_CHECK_SAMPLES
        if epoch == 1 and not self._may_repeat and not self.params["steps"]:
            self._warn(
                "a second epoch is starting without validation data. Models of sparse ids usually "
                "overfit from here on while the training loss keeps falling; give validation data, "
                "or train for one epoch"
            )

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        if self.model.fit_state.tally.loss.samples >= self._next_check:
            self._next_check *= 4
            self._check()

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        self._check()

    def _check(self) -> None:
        tally = self.model.fit_state.tally
        if not tally.loss.samples:
            return
        if problem := self.model.diagnose(tally):
            self._warn(problem)
        embedder = self.model.embedder
        may_move = self.model.trainable and embedder.dims.keys() - embedder.frozen
        if may_move and tally.loss.total and not tally.moved:
            self._warn(
                "the embedding rows are not moving. "
                + (
                    "The sparse learning rate may be 0, or `call` may not use the embeddings"
                    if self.model.num_rows
                    else "No id has been read: every id column is empty"
                )
            )

    def _warn(self, message: str) -> None:
        if (kind := message[:20]) not in self._said:
            self._said.add(kind)
            warnings.warn(message, NotLearningWarning, stacklevel=2)


def diagnose_labels(positives: float, total: float, samples: int) -> str | None:
    """`positives` and `total` are sums of sample weights."""
    if not total:
        return "every sample weight is 0, so nothing can be learned"
    if positives in (0, total):
        return (
            f"only one class so far: all {samples:,} labels are {positives / total:.0f}. The label "
            "column may be the wrong one, the data filtered, or sorted by label and not shuffled"
        )
    return None


def diagnose_metrics(logs: Mapping[str, float]) -> str | None:
    """Why an evaluation has no AUC."""
    if not (names := [n for n in logs if n.split("/")[-1] == "auc" and math.isnan(logs[n])]):
        return None
    return (
        f"{', '.join(names)} cannot be computed, as only one class has any weight. The data may be "
        "sorted by its label, or too small; shuffle it before you split it"
    )


def diagnose(scored: Scored, samples: int, unscaled: str = "") -> str | None:
    """What is wrong with the scores that an epoch gave its samples before training on them."""
    positives, total = float(np.sum(scored.weights * scored.labels)), float(scored.weights.sum())
    if problem := diagnose_labels(positives, total, samples):
        return problem
    rate = positives / total
    loss, area = log_loss(scored), auc(scored)
    base = -rate * math.log(rate) - (1 - rate) * math.log(1 - rate)
    if loss > max(1.25 * base, math.log(2) + 0.05):
        cause = (
            f"the values of {unscaled} are too large" if unscaled else "a learning rate is too high"
        )
        return (
            f"the loss ({loss:.4f}) is far above that of always guessing the base rate "
            f"({base:.4f}). Most likely {cause}"
        )
    if total < _LIGHT * samples and loss > 0.9 * base:
        return f"the sample weights average {total / samples:.2g}; scale them to average about 1"
    expected = calibration(scored)
    if not 1 / _MISCALIBRATED < expected < _MISCALIBRATED and samples * min(rate, 1 - rate) > 30:
        return (
            f"the scores are {expected:.1f} times the rate of the label ({rate:.2%}). The model "
            "began far from that rate; give it more steps, with a smaller batch size or more epochs"
        )
    chance_error = math.sqrt(1 / (12 * samples * rate * (1 - rate)))
    if loss > 0.995 * base and area < 0.5 + max(_SURE * chance_error, 0.01):
        return (
            f"the loss ({loss:.4f}) is no better than always guessing the base rate ({base:.4f}), "
            f"and AUC is {area:.3f}. The features may say nothing about this label, the labels "
            "may be out of line with their rows, or it may need more data or a higher "
            "--learning_rate"
        )
    if area > 0.9999 and samples > 1000:
        return "the labels are predicted perfectly. A feature may be a copy of the label"
    return None
