"""What "not learning" looks like, and its likely causes."""

import math
from collections.abc import Mapping

import numpy as np

from zoo.tasks.metrics import auc, calibration, log_loss
from zoo.tasks.scored import Scored

_SURE = 3.0  # Standard errors.
_MISCALIBRATED, _LIGHT = 2.0, 0.1
NO_WEIGHT = "every sample weight is 0, so nothing can be learned"
_NO_SIGNAL = (
    "The features may say nothing about this label, the labels may be out of line with their "
    "rows, or it may need more data or a higher --learning_rate"
)


def _cause_of_high_loss(unscaled: str) -> str:
    return f"the values of {unscaled} are too large" if unscaled else "a learning rate is too high"


def diagnose_error(
    name: str, error: float, guess: str, of_guess: float, unscaled: str
) -> str | None:
    """By the error of an epoch's scores, and that of a constant `guess`."""
    if not of_guess > 0:
        return "all the labels so far are the same. The label's column may be the wrong one"
    figures = f"the {name} ({error:.4g}) is {{}} always guessing {guess} ({of_guess:.4g})"
    if error > 1.25 * of_guess:
        return f"{figures.format('far above that of')}. Most likely {_cause_of_high_loss(unscaled)}"
    return f"{figures.format('no better than')}. {_NO_SIGNAL}" if error > 0.998 * of_guess else None


def diagnose_labels(positives: float, total: float, samples: int) -> str | None:
    """`positives` and `total` are sums of sample weights."""
    if not total:
        return NO_WEIGHT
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


def diagnose_binary(scored: Scored, samples: int, unscaled: str = "") -> str | None:
    """What is wrong with the scores that an epoch gave its samples before training on them."""
    positives, total = float(np.sum(scored.weights * scored.labels)), float(scored.weights.sum())
    if problem := diagnose_labels(positives, total, samples):
        return problem
    rate = positives / total
    loss, area = log_loss(scored), auc(scored)
    base = -rate * math.log(rate) - (1 - rate) * math.log(1 - rate)
    if loss > max(1.25 * base, math.log(2) + 0.05):
        return (
            f"the loss ({loss:.4f}) is far above that of always guessing the base rate "
            f"({base:.4f}). Most likely {_cause_of_high_loss(unscaled)}"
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
            f"and AUC is {area:.3f}. {_NO_SIGNAL}"
        )
    if area > 0.9999 and samples > 1000:
        return "the labels are predicted perfectly. A feature may be a copy of the label"
    return None
