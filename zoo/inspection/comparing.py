"""`eval --baseline --slice`: two models on the same rows, overall and by a column's values."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from zoo.data.cells import missing_id
from zoo.data.formats import open_source
from zoo.errors import InputError
from zoo.inspection.scoring import read_truth, scored_by, slices
from zoo.loop.metrics import exact_metrics
from zoo.loop.scored import Scored

_FOLDS, _STUDENT_T = 20, 2.093  # For 95%, with 19 degrees of freedom.


def compare(
    models: Sequence[Any], data: Any, metrics: Sequence[str], slice_by: str | None
) -> dict[str, Any]:
    """`models` is the model, and then the baseline if there is one."""
    source, schema = open_source(data), models[0].schema
    if schema.entities:
        raise InputError("--baseline and --slice are not for a tagger")
    if any(one.schema.graded != schema.graded for one in models):
        raise InputError("a ranker's scores cannot be compared with a click model's probabilities")
    truth, cells = read_truth(source, schema, [slice_by] if slice_by else [])
    each = [scored_by(model, source, truth) for model in models]
    folds = _folds(truth.groups)

    def of(chosen: Any) -> dict[str, Any]:
        return _figures([one.take(chosen) for one in each], folds[chosen], metrics)

    figures = of(slice(None))
    if slice_by:
        figures["slices"] = {value: of(mask) for value, mask in slices(cells[slice_by])}
    return figures


def _folds(groups: np.ndarray) -> np.ndarray:
    """A group's samples are alike, so they stay together; apart, they would seem too sure."""
    units = np.where(groups == missing_id(), -1 - np.arange(len(groups)), pd.factorize(groups)[0])
    places, distinct = pd.factorize(units)
    return (np.random.RandomState(0).permutation(len(distinct)) % _FOLDS)[places]


def _figures(each: Sequence[Scored], folds: np.ndarray, names: Sequence[str]) -> dict[str, Any]:
    ours, *theirs = (exact_metrics(scored, names) for scored in each)
    figures: dict[str, Any] = {"samples": len(folds), **ours}
    if not theirs:
        return figures
    margins = np.full(len(names), math.nan)
    if len(np.unique(folds)) == _FOLDS:  # The jackknife: each fold is left out in turn.
        left = [
            [list(exact_metrics(one.take(folds != fold), names).values()) for one in each]
            for fold in range(_FOLDS)
        ]
        gaps = -np.diff(left, axis=1)[:, 0]
        margins = _STUDENT_T * math.sqrt(_FOLDS - 1) * np.std(gaps, axis=0)
    differences = {}
    for name, margin in zip(names, margins.tolist(), strict=True):
        gap = ours[name] - theirs[0][name]
        differences[name] = {"value": gap, "low": gap - margin, "high": gap + margin}
    return figures | {"baseline": theirs[0], "difference": differences}
