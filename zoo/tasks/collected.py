"""What an evaluation keeps of its batches, in bounded memory.

Up to MOST_KEPT samples, that is all of them, and every metric is exact. Past that, a metric that is
a mean is added up as the samples pass, AUC comes from a histogram, and the others come from a
random share of the samples, in which each group is whole.
"""

import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

import numpy as np
import pandas as pd

from zoo.data.cells import missing_id
from zoo.tasks.jackknife import FOLDS, folds_of, margins
from zoo.tasks.scored import Logs, Scored
from zoo.tasks.tallies import ScoreHistogram

MOST_KEPT = 1 << 21
_FEWEST_GROUPS = 200  # In the share, however large they are.


class HasMetrics(Protocol):
    _mean_metrics: Mapping[str, int]
    _histogram_metrics: Sequence[str]

    def metrics_of(self, scored: Scored, names: Sequence[str]) -> Logs: ...


def draws(groups: np.ndarray, first: int) -> np.ndarray:
    """A number in [0, 1) for each sample: its group's, or else that of its place, from `first`."""
    units = np.where(groups == missing_id(), first + np.arange(len(groups)), groups)
    return (pd.util.hash_array(units + 1) >> np.uint64(11)) * 2.0**-53


class Collected:
    """For a task that keeps little of a batch."""

    def __init__(self, evaluate: Callable[[Sequence[Any]], Logs]) -> None:
        self._evaluate, self._parts = evaluate, list[Any]()

    def add(self, part: Any) -> None:
        self._parts.append(part)

    def metrics(self) -> Logs:
        return self._evaluate(self._parts)


class _Sums:
    def __init__(self, head: HasMetrics, names: Sequence[str]) -> None:
        self._head, self._weight, self._histogram = head, 0.0, ScoreHistogram()
        self._totals = {name: 0.0 for name in names if name in head._mean_metrics}
        self._rounded = [name for name in names if name in head._histogram_metrics]

    def add(self, scored: Scored) -> None:
        if not (weight := scored.weights.sum()):
            return
        self._weight += weight
        for name, value in self._head.metrics_of(scored, [*self._totals]).items():
            if name in self._totals:
                self._totals[name] += weight * value ** self._head._mean_metrics[name]
        if self._rounded:
            self._histogram.add(np.column_stack(scored[:3]))

    def metrics(self) -> Logs:
        weight, powers = self._weight or math.nan, self._head._mean_metrics
        found = {n: float(one / weight) ** (1 / powers[n]) for n, one in self._totals.items()}
        rounded = self._histogram.scored()
        return found | (self._head.metrics_of(rounded, self._rounded) if rounded else {})


class CollectedScores(Collected):
    """A part has a Scored for each head."""

    def __init__(
        self, heads: Sequence[HasMetrics], names: Sequence[str], named: Callable[[list[Logs]], Logs]
    ) -> None:
        """`named` makes one set of metrics out of each head's."""
        self._heads, self._names, self._named = heads, names, named
        self._sums = [_Sums(head, names) for head in heads]
        self._parts, self._waiting, self._passed = [], 0, 0
        self._share, self._kept, self._draws = 1.0, list[Scored](), np.zeros(0)

    def add(self, part: Sequence[Scored]) -> None:
        self._parts.append(part)
        self._waiting += len(part[0].labels)
        if self._waiting > (MOST_KEPT // 4 if self._passed else MOST_KEPT):
            self._thin()

    def _joined(self) -> list[Scored]:
        parts, self._parts, self._waiting = self._parts, [], 0
        return [Scored.join(own) for own in zip(*parts, strict=True)]

    def _thin(self) -> None:
        arrived = self._joined()
        for sums, scored in zip(self._sums, arrived, strict=True):
            sums.add(scored)
        drawn = np.r_[self._draws, draws(arrived[0].groups, self._passed)]
        self._passed += len(arrived[0].labels)
        while np.sum(drawn < self._share) > MOST_KEPT:
            if len(pd.unique(drawn[drawn < 0.8 * self._share])) < _FEWEST_GROUPS:
                break
            self._share *= 0.8
        both = map(Scored.join, zip(self._kept, arrived, strict=True)) if self._kept else arrived
        self._kept = [scored.take(drawn < self._share) for scored in both]
        self._draws = drawn[drawn < self._share]

    def _measured(self, each: Sequence[Scored]) -> Logs:
        pairs = zip(self._heads, each, strict=True)
        return self._named([head.metrics_of(scored, self._names) for head, scored in pairs])

    def metrics(self) -> Logs:
        if not self._passed:
            return self._measured(self._joined())
        if self._parts:
            self._thin()
        estimates = self._measured(self._kept)
        if self._share == 1:
            return estimates
        summed = self._named([sums.metrics() for sums in self._sums])
        if names := [name for name in estimates if name not in summed]:
            errors = zip(names, self._errors(names), strict=True)
            warnings.warn(
                f"to bound the memory, these metrics are of {len(self._draws):,} of the "
                f"{self._passed:,} samples. With 95% confidence, their errors are at most: "
                + ", ".join(f"{name} {error:.2g}" for name, error in errors),
                stacklevel=2,
            )
        return estimates | summed

    def _errors(self, names: Sequence[str]) -> np.ndarray:
        """From each fold's own figure, which is as good as leaving each out, and far quicker."""
        folds = folds_of(self._kept[0].groups)
        found = [
            self._measured([scored.take(folds == fold) for scored in self._kept])
            for fold in np.unique(folds)
        ]
        figures = np.array([[one.get(name, math.nan) for name in names] for one in found])
        return margins(figures) / (FOLDS - 1) * math.sqrt(1 - self._share)
