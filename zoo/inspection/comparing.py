"""`eval --baseline --slice`: two models on the same rows, overall and by a column's values."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from zoo.data.cells import missing_id
from zoo.data.formats import open_source
from zoo.data.reader import BatchReader
from zoo.data.schema import Schema
from zoo.errors import InputError
from zoo.loop.metrics import exact_metrics
from zoo.loop.scored import Scored
from zoo.models.rows import SCORING_BATCH

_FOLDS, _STUDENT_T = 20, 2.093  # For 95%, with 19 degrees of freedom.
_MOST_SLICES, _REST = 50, "(other)"
_EDGE = 2.0**-25  # A float32 probability can round to 0 or 1.


def compare(
    models: Sequence[Any], data: Any, metrics: Sequence[str], slice_by: str | None
) -> dict[str, Any]:
    """`models` is the model, and then the baseline if there is one."""
    source, schema = open_source(data), models[0].schema
    if schema.entities:
        raise InputError("--baseline and --slice are not for a tagger")
    if any(one.schema.graded != schema.graded for one in models):
        raise InputError("a ranker's scores cannot be compared with a click model's probabilities")
    truth, slices = _read_truth(source, schema, slice_by)
    each = [truth._replace(logits=_logits(model, source, schema.graded)) for model in models]
    if any(len(one.logits) != len(truth.labels) for one in each):
        raise InputError(f"{source.name}: rows without a label must be taken out for a comparison")
    folds = _folds(truth.groups if schema.group else np.full(len(truth.labels), missing_id()))

    def of(chosen: Any) -> dict[str, Any]:
        return _figures([_take(one, chosen) for one in each], folds[chosen], metrics)

    figures = of(slice(None))
    if slice_by:
        common = slices.value_counts().index[:_MOST_SLICES]
        figures["slices"] = {
            value.decode(errors="replace"): of(slices.isin([value]).to_numpy()) for value in common
        }
        if not (is_common := slices.isin(common).to_numpy()).all():
            figures["slices"][_REST] = of(~is_common)
    return figures


def _read_truth(source: Any, schema: Schema, slice_by: str | None) -> tuple[Scored, pd.Series]:
    reader = BatchReader(source, schema, SCORING_BATCH, [slice_by] if slice_by else [])
    parts, cells = [], []
    for batch in reader.read(scoring=True):
        labels = batch.labels.numpy()[:, 0]
        parts.append(Scored(labels, labels, batch.weights.numpy(), batch.groups.numpy()))
        cells.append(batch.kept.numpy().reshape(-1))
    if not parts:
        raise InputError(f"{source.name}: there are no samples")
    return Scored.join(parts), pd.Series(np.concatenate(cells), dtype=object)


def _logits(model: Any, source: Any, graded: bool) -> np.ndarray:
    batches = [outputs["score"].numpy()[:, 0] for _, outputs in model.predict_batches(source)]
    scores = np.concatenate(batches, dtype=np.float64)
    if graded:
        return scores
    scores = np.clip(scores, np.finfo(np.float32).tiny, 1 - _EDGE)
    return np.log(scores) - np.log1p(-scores)


def _folds(groups: np.ndarray) -> np.ndarray:
    """A group's samples are alike, so they stay together; apart, they would seem too sure."""
    units = np.where(groups == missing_id(), -1 - np.arange(len(groups)), pd.factorize(groups)[0])
    places, distinct = pd.factorize(units)
    return (np.random.RandomState(0).permutation(len(distinct)) % _FOLDS)[places]


def _take(scored: Scored, chosen: Any) -> Scored:
    return Scored(*(column[chosen] for column in scored))


def _figures(each: Sequence[Scored], folds: np.ndarray, names: Sequence[str]) -> dict[str, Any]:
    ours, *theirs = (exact_metrics(scored, names) for scored in each)
    figures: dict[str, Any] = {"samples": len(folds), **ours}
    if not theirs:
        return figures
    margins = np.full(len(names), math.nan)
    if len(np.unique(folds)) == _FOLDS:  # The jackknife: each fold is left out in turn.
        left = [
            [list(exact_metrics(_take(one, folds != fold), names).values()) for one in each]
            for fold in range(_FOLDS)
        ]
        gaps = -np.diff(left, axis=1)[:, 0]
        margins = _STUDENT_T * math.sqrt(_FOLDS - 1) * np.std(gaps, axis=0)
    differences = {}
    for name, margin in zip(names, margins.tolist(), strict=True):
        gap = ours[name] - theirs[0][name]
        differences[name] = {"value": gap, "low": gap - margin, "high": gap + margin}
    return figures | {"baseline": theirs[0], "difference": differences}
