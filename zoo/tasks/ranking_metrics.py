"""NDCG, MAP and MRR: means over the groups, in which one without a relevant sample counts 0.

The order of the input never decides a tie. A group weighs the mean of its samples' weights.
"""

import math

import numpy as np

from zoo.tasks.scored import Scored


class _Ranking:
    """The samples group by group, the highest score first, and in a tie the lowest grade."""

    def __init__(self, scored: Scored) -> None:
        scored = scored.take(scored.weights > 0)
        order = np.lexsort((scored.labels, -scored.predictions, scored.groups))
        scores, self.grades, weights, keys = (column[order] for column in scored)
        new_group = np.r_[True, keys[1:] != keys[:-1]][: len(keys)]
        self.group = np.cumsum(new_group) - 1
        self.place = np.arange(len(keys)) - np.flatnonzero(new_group)[self.group] + 1
        self.tie = np.cumsum(new_group | (scores != np.roll(scores, 1))) - 1
        self._weights = self.total(weights) / np.bincount(self.group)

    def total(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.group, values)

    def relevant_so_far(self) -> np.ndarray:
        relevant = self.grades > 0
        in_group = self.total(relevant)
        return np.cumsum(relevant) - (np.cumsum(in_group) - in_group)[self.group]

    def mean(self, above: np.ndarray, below: np.ndarray) -> float:
        if not len(below):
            return math.nan
        each = np.divide(above, below, out=np.zeros(len(below)), where=below > 0)
        return float(np.average(each, weights=self._weights))


def ndcg(scored: Scored, k: int) -> float:
    """With gains of 2^grade - 1. Tied samples share their gains."""
    ranking = _Ranking(scored)
    gains = 2 ** ranking.grades.astype(np.float64) - 1
    discounts = (ranking.place <= k) / np.log2(ranking.place + 1)
    shared = (np.bincount(ranking.tie, gains) / np.bincount(ranking.tie))[ranking.tie]
    ideal = gains[np.lexsort((-gains, ranking.group))]
    return ranking.mean(ranking.total(shared * discounts), ranking.total(ideal * discounts))


def mean_average_precision(scored: Scored) -> float:
    """A grade above 0 is relevant. Tied samples all get the precision at the end of their tie."""
    ranking = _Ranking(scored)
    tie_end = (np.cumsum(np.bincount(ranking.tie)) - 1)[ranking.tie]
    precision = (ranking.relevant_so_far() / ranking.place)[tie_end]
    relevant = ranking.grades > 0
    return ranking.mean(ranking.total(precision * relevant), ranking.total(relevant))


def mean_reciprocal_rank(scored: Scored) -> float:
    """In a tie, the relevant samples come last."""
    ranking = _Ranking(scored)
    first = (ranking.grades > 0) & (ranking.relevant_so_far() == 1)
    return ranking.mean(ranking.total(first / ranking.place), ranking.total(first))
