"""What the first samples say of a column: a row number, a leak, or shared within a group."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from zoo.core.settings import Json
from zoo.data.feature import Feature
from zoo.ops.crosses import mix
from zoo.tasks.metrics import auc
from zoo.tasks.scored import Scored

_FEWEST_SAMPLES, _LEAKY_AUC, _MOST_KEYS_TRIED = 100, 0.9, 30


class Column(NamedTuple):
    values: np.ndarray
    lengths: np.ndarray  # By sample; 0 where it is missing.

    def by_sample(self) -> np.ndarray:
        """A hash of each sample's values."""
        bits = (
            self.values.view(np.int32).astype(np.int64)
            if self.values.dtype.kind == "f"
            else self.values
        )
        return np.diff(np.r_[0, np.cumsum(mix(bits + 1))][np.r_[0, np.cumsum(self.lengths)]])


def suspicion(feature: Feature, column: Column, labels: np.ndarray) -> str | None:
    if feature.is_list or len(column.lengths) < _FEWEST_SAMPLES:
        return None
    values = column.values
    is_unique = len(np.unique(values)) > 0.999 * len(column.lengths)
    if is_unique and (feature.holds_ids or np.median(np.abs(np.diff(np.sort(values)))) == 1):
        return "looks like a row number: no value comes twice. It can teach nothing; --ignore it"
    if not labels.size or labels.all() or not labels.any():
        return None
    codes = pd.factorize(column.by_sample())[0]
    if not feature.holds_ids and len(values):
        codes = np.zeros(len(codes), np.int64)
        cuts = np.quantile(values, np.linspace(0, 1, min(len(values) // 25, 64) + 2))
        codes[column.lengths > 0] = 1 + np.searchsorted(cuts, values)
    return _leak(codes, labels[:, 0])


def _leak(codes: np.ndarray, labels: np.ndarray) -> str | None:
    """Each half of the samples is scored by its values' label rates in the other half."""
    halves, rate = np.random.RandomState(0).randint(2, size=len(codes)), labels.mean()
    cells, size = 2 * codes + halves, 2 * codes.max() + 2
    seen, positive = np.bincount(cells, minlength=size), np.bincount(cells, labels, size)
    scores = (positive[cells ^ 1] + rate) / (seen[cells ^ 1] + 1)
    area = auc(Scored(scores, labels, np.ones(len(codes)), halves))
    advice = "If it is known only after the event, --ignore it"
    if area > _LEAKY_AUC:
        return f"may leak the label: alone, it has an AUC of {area:.3f}. {advice}"
    seen, positive = np.bincount(codes), np.bincount(codes, labels)
    is_sure = (positive >= max(0.01 * labels.sum(), 30)) & (positive >= 0.99 * seen) & (rate < 0.7)
    if is_sure.any():
        return f"may leak the label: some of its values come only with positives. {advice}"
    return None


def compression_gain(columns: Sequence[Column], keys: Mapping[str, np.ndarray]) -> Json:
    """For the best of the `keys`: flat values over those left once a group's repeats are shared."""
    hashes, total = [one.by_sample() for one in columns], sum(len(one.values) for one in columns)

    def gain(key: np.ndarray, order: np.ndarray | slice) -> float:
        continues, spared = np.diff(key[order]) == 0, 0
        for column, own in zip(columns, hashes, strict=True):
            repeats = continues & (np.diff(own[order]) == 0)
            is_shared = (
                repeats.sum() >= (0.3 if column.lengths.max() > 1 else 0.98) * continues.sum()
            )
            spared += is_shared * column.lengths[order][1:][repeats].sum()
        return round(float(total / max(total - spared, 1)), 2)

    counts = {name: len(np.unique(key)) for name, key in keys.items()}
    # A key with few values, such as a country, makes groups too large to shuffle.
    tried = [
        name
        for name in sorted(keys, key=lambda name: -counts[name])
        if len(keys) == 1 or counts[name] >= len(keys[name]) ** 0.4
    ]
    gains = {
        name: gain(keys[name], np.argsort(keys[name], kind="stable"))
        for name in tried[:_MOST_KEYS_TRIED]
    }
    if not gains:
        return {"group": None, "as_ordered": 1.0, "regrouped": 1.0}
    best = max(gains, key=lambda name: gains[name])
    return {"group": best, "as_ordered": gain(keys[best], slice(None)), "regrouped": gains[best]}
