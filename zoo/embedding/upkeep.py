"""Drops the rows that have expired, and those past a vocabulary's cap."""

import dataclasses
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from zoo.core.errors import InputError, within
from zoo.core.settings import Json
from zoo.data.feature import Feature
from zoo.data.limits import RowLimits
from zoo.embedding.clock import EventClock
from zoo.embedding.table import COUNT, HEADER_WORDS, LAST_STEP, VOCABULARY, Table

STATISTICS = 0  # Stands for a width among the Tables.
TALLIES = ("refused_uses", "expired", "capped")
_SWEEPS_PER_LIFE = 8
_KEPT_OF_CAP = 0.9  # Room for new rows, so that sweeps are rare.
_ADMISSIONS = {"admit_count", "admit_probability"}


def limits_by_vocabulary(features: Sequence[Feature], defaults: RowLimits) -> dict[str, RowLimits]:
    """Of features that hold ids. Given vectors cannot be had again, so no default drops them."""
    limits = {}
    for name in dict.fromkeys(feature.vocabulary_name for feature in features):
        own, given = [f for f in features if f.vocabulary_name == name], dict[str, float]()
        for option, value in (pair for f in own for pair in f.given_limits().items()):
            if given.setdefault(option, value) != value:
                raise InputError(f"the vocabulary {name!r} is given two values of `{option}`")
        usual = {} if any(f.init_from or f.frozen for f in own) else defaults.given_limits()
        usual = {
            k: v for k, v in usual.items() if not (k in _ADMISSIONS and given.keys() & _ADMISSIONS)
        }
        with within(f"the vocabulary {name!r}"):
            if given or usual:
                limits[name] = RowLimits.from_dict(usual | given)
    return limits


class Upkeep:
    """What it does depends on the steps and the data alone, so a resumed run does the same."""

    def __init__(self, tables: Mapping[int, Table], limits: Mapping[str, RowLimits | None]) -> None:
        """`limits` has every vocabulary, in the order that numbers them."""
        self._tables, self._names = tables, list(limits)
        self._limits = [one or RowLimits() for one in limits.values()]
        self._caps = np.array([one.max_rows or math.inf for one in self._limits])
        self._lives = [one.expire_time for one in self._limits if one.expire_time]
        lives = [one.expire_steps for one in self._limits if one.expire_steps]
        self._periods = {max(life // _SWEEPS_PER_LIFE, 1) for life in lives}
        self.is_active, self.needs_time = any(limits.values()), bool(self._lives)
        self._last_step = 0
        self.restore({})

    def state(self) -> Json:
        tallies = self._tallies.copy()
        tallies[:, 0] += self._refused_uses()
        named = [dict(zip(TALLIES, row, strict=True)) for row in tallies.tolist()]
        return {
            "vocabularies": dict(zip(self._names, named, strict=True)),
            "clock": dataclasses.asdict(self._clock),
            "swept_at": self._swept_at,
        }

    def restore(self, state: Mapping[str, Any]) -> None:
        stored = [state.get("vocabularies", {}).get(name, {}) for name in self._names]
        rows = [[one.get(kind, 0) for kind in TALLIES] for one in stored]
        self._tallies = np.array(rows, np.int64).reshape(-1, len(TALLIES))
        self._tallies[:, 0] -= self._refused_uses()
        self._clock, self._swept_at = EventClock(**state.get("clock", {})), state.get("swept_at")
        self.recount()

    def recount(self) -> None:
        """For when rows were written other than by a step."""
        self._unadmitted: dict[int, np.ndarray] = {}  # Each vocabulary's rows, less its admissions.

    def _refused_uses(self) -> np.ndarray | int:
        tables = [table for dim, table in self._tables.items() if dim != STATISTICS]
        return sum(table.admissions()[:, 1] for table in tables if self.is_active)

    def after_step(self, step: int, times: np.ndarray) -> None:
        if self._lives:
            self._clock.advance(step, times, self._lives)
        self._keep_up(step, self._is_due(step - 1, step), lambda: step)

    def see_job(self, times: np.ndarray) -> None:
        """Of each job of a cluster, as it ends."""
        if self._lives:
            self._clock.stretch(times)

    def after_jobs(self, step: int, flush: Callable[[], int]) -> None:
        """`flush` waits for the jobs that still run, and gives the step then."""
        is_due, self._last_step = self._is_due(self._last_step, step), step
        if is_due:
            step = flush()
        if is_due and self._lives:
            self._clock.tick(step + 1, self._lives)
        self._keep_up(step, is_due, flush)

    def _is_due(self, before: int, step: int) -> bool:
        if self._lives:
            wait = min(self._lives) / _SWEEPS_PER_LIFE
            if self._swept_at is None or self._clock.now >= self._swept_at + wait:
                self._swept_at = self._clock.now
                return True
        return bool(self._periods) and step // min(self._periods) > before // min(self._periods)

    def _keep_up(self, step: int, is_due: bool, flush: Callable[[], int]) -> None:
        for dim, table in self._tables.items():
            if is_due:
                self._expire(dim, step)
            if np.isfinite(self._caps).any():
                if dim not in self._unadmitted:
                    flush()
                    rows = sum(self._count(some[:, VOCABULARY]) for _, some in table.scan(1))
                    self._unadmitted[dim] = rows - table.admissions()[:, 0]
                if (self._unadmitted[dim] + table.admissions()[:, 0] > self._caps).any():
                    self._cap(dim, flush())

    def _expire(self, dim: int, step: int) -> None:
        def last_expired(limits: RowLimits) -> int:
            steps = [step - limits.expire_steps if limits.expire_steps else -1]
            if limits.expire_time:
                steps.append(self._clock.last_step_before(limits.expire_time, min(self._lives)))
            return max(steps)

        cutoffs = np.array([last_expired(one) for one in self._limits])
        for keys, rows in self._tables[dim].scan(HEADER_WORDS) if cutoffs.max() > 0 else ():
            stale = rows[:, LAST_STEP] <= cutoffs[rows[:, VOCABULARY]]
            self._drop(dim, keys[stale], rows[stale, VOCABULARY], "expired")

    def _cap(self, dim: int, step: int) -> None:
        """A row's usefulness is its count over its age, plus the median age. Keys break ties."""
        table = self._tables[dim]
        full = np.flatnonzero(self._unadmitted[dim] + table.admissions()[:, 0] > self._caps)
        found = []
        for some_keys, rows in table.scan(HEADER_WORDS):
            chosen = np.isin(rows[:, VOCABULARY], full)
            found.append((some_keys[chosen], rows[chosen]))
        all_keys, headers = map(np.concatenate, zip(*found, strict=True))
        for number in full:
            keys, own = (some[headers[:, VOCABULARY] == number] for some in (all_keys, headers))
            ages = step + 1.0 - own[:, LAST_STEP]
            order = np.lexsort((keys, own[:, COUNT] / (ages + np.median(ages))))
            dropped = order[: len(keys) - math.ceil(_KEPT_OF_CAP * self._caps[number])]
            self._drop(dim, keys[dropped], own[dropped, VOCABULARY], "capped")

    def _drop(self, dim: int, keys: np.ndarray, vocabularies: np.ndarray, cause: str) -> None:
        self._tables[dim].erase(keys)
        if dim in self._unadmitted:
            self._unadmitted[dim] -= self._count(vocabularies)
        if dim != STATISTICS:
            self._tallies[:, TALLIES.index(cause)] += self._count(vocabularies)

    def _count(self, vocabularies: np.ndarray) -> np.ndarray:
        return np.bincount(vocabularies, minlength=len(self._names))
