"""A number, such as a price or a watch time. The model learns it scaled, and scores in its unit."""

import math
from collections.abc import Callable, Sequence
from types import MappingProxyType

import numpy as np
import tensorflow as tf

from zoo.core.errors import unknown
from zoo.tasks.base import Outputs
from zoo.tasks.diagnosis import NO_WEIGHT, diagnose_error
from zoo.tasks.scored import Logs, Scored
from zoo.tasks.settings import LOSSES
from zoo.tasks.task import Task

_LARGEST_LOG = 30.0  # Of a Poisson rate over the mean. It keeps the scores finite.


class Regression(Task):
    """The logit stands for (label - mean) / standard deviation; for Poisson, log(label / mean)."""

    _mean_metrics = MappingProxyType({"rmse": 2, "mae": 1})
    # At a click's rate, the tower's last steps leave their noise in every score.
    dense_rate_factor, row_rate_factor = 0.3, 2.0

    def __init__(self, error: str = "squared", quantile: float = 0.5) -> None:
        if error not in LOSSES:
            raise unknown("loss", error, LOSSES)
        self.error, self.quantile = error, quantile
        self.label_kind = "count" if error == "poisson" else "number"

    @property
    def _scale(self) -> tuple[float, float]:
        return self.target.center or 0.0, self.target.spread or 1.0

    def loss(self, labels: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
        (center, spread), logits = self._scale, tf.squeeze(logits, 1)
        if self.error == "poisson":  # Half the deviance.
            ratios = labels / (center or 1)
            return tf.exp(logits) - ratios * (1 + logits) + tf.math.xlogy(ratios, ratios)
        errors = (labels - center) / spread - logits
        if self.error == "quantile":
            return tf.maximum(self.quantile * errors, (self.quantile - 1) * errors)
        if self.error == "huber":
            within = tf.minimum(tf.abs(errors), 1)
            return within * (tf.abs(errors) - within / 2)
        return tf.square(errors) / 2

    def scores(self, logits: tf.Tensor) -> Outputs:
        (center, spread), logits = self._scale, tf.squeeze(logits, 1)
        if self.error == "poisson":
            return {"score": (center or 1) * tf.exp(tf.minimum(logits, _LARGEST_LOG))}
        return {"score": center + spread * logits}

    def start_logits(self, labels: np.ndarray, weights: np.ndarray, rare: float) -> np.ndarray:
        if self.error != "quantile":
            return np.zeros(1)
        center, spread = self._scale
        return np.array([np.quantile(labels[weights > 0, 0], self.quantile) - center]) / spread

    def default_metrics(self) -> list[str]:
        return list(_METRICS)

    def metrics_of(self, scored: Scored, names: Sequence[str]) -> Logs:
        scored = scored.take(scored.weights > 0)
        scored = scored._replace(labels=scored.labels.astype(np.float64))
        own = [name for name in names if name in _METRICS]
        return {name: _METRICS[name](scored) if len(scored.labels) else math.nan for name in own}

    def training_metrics(self, scored: Scored, names: Sequence[str]) -> Logs:
        return self.metrics_of(scored, [name for name in names if name in ("rmse", "mae", "r2")])

    def diagnose(self, scored: Scored, samples: int, unscaled: str = "") -> str | None:
        if not scored.weights.any():
            return NO_WEIGHT
        (center, spread), labels = self._scale, tf.constant(scored.labels, tf.float32)
        if self.error == "poisson":
            ours = np.log(np.maximum(scored.predictions / (center or 1), 1e-30))
        else:
            ours = (scored.predictions - center) / spread
        guess = np.broadcast_to(
            self.start_logits(scored.labels[:, None], scored.weights, 0), len(ours)
        )
        loss, of_guess = (
            np.average(self.loss(labels, one.astype("f4")[:, None]), weights=scored.weights)
            for one in (ours, guess)
        )
        of_guess *= np.ptp(scored.labels) > 0
        return diagnose_error("loss", loss, "one value", of_guess, unscaled)


def _mean(values: np.ndarray, scored: Scored) -> float:
    return float(np.average(values, weights=scored.weights))


def _centered(values: np.ndarray, scored: Scored) -> np.ndarray:
    return values - _mean(values, scored) if np.ptp(values) else np.zeros_like(values)


def _rmse(scored: Scored) -> float:
    return math.sqrt(_mean(np.square(scored.predictions - scored.labels), scored))


def _mae(scored: Scored) -> float:
    return _mean(np.abs(scored.predictions - scored.labels), scored)


def _r2(scored: Scored) -> float:
    variance = _mean(np.square(_centered(scored.labels, scored)), scored)
    return 1 - _rmse(scored) ** 2 / variance if variance else math.nan


def _pearson(scored: Scored) -> float:
    one, other = (_centered(values, scored) for values in scored[:2])
    spreads = math.sqrt(_mean(one * one, scored) * _mean(other * other, scored))
    return _mean(one * other, scored) / spreads if spreads else math.nan


def _spearman(scored: Scored) -> float:
    def ranks(values: np.ndarray) -> np.ndarray:
        """A sample of weight 2 takes up two places, and ties share theirs."""
        ties = np.unique(values, return_inverse=True)[1]
        sizes = np.bincount(ties, scored.weights)
        return (np.cumsum(sizes) - sizes / 2)[ties]

    ranked = scored._replace(predictions=ranks(scored.predictions), labels=ranks(scored.labels))
    return _pearson(ranked)


_METRICS: dict[str, Callable[[Scored], float]] = {
    "rmse": _rmse,
    "mae": _mae,
    "r2": _r2,
    "pearson": _pearson,
    "spearman": _spearman,
}
