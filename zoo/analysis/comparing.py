"""`eval --baseline --slice`: two models on the same rows, overall and by a column's values."""

import functools
from collections.abc import Callable, Sequence

import numpy as np

from zoo.analysis.scoring import read_truth, scored_by, slices
from zoo.core.errors import InputError
from zoo.core.settings import Json
from zoo.data.inputs import open_source
from zoo.models.explaining import Predicting
from zoo.tasks.choice import first_head
from zoo.tasks.jackknife import FOLDS, folds_of, margins
from zoo.tasks.scored import Logs, Scored


def compare(
    models: Sequence[Predicting], data: object, metrics: Sequence[str], slice_by: str | None
) -> Json:
    """`models` is the model, and then the baseline if there is one."""
    source, schema = open_source(data), models[0].schema
    if not (head := first_head(models[0].task)):
        raise InputError("--baseline and --slice are not for a tagger or a T5")
    kinds = [
        [(one.task, one.kind == "grade", {*one.classes}) for one in model.schema.label_targets[:1]]
        for model in models
    ]
    if kinds[0] != kinds[-1]:
        raise InputError(
            "the scores cannot be compared: the baseline has another --task or other classes, or "
            "only one of the two is a ranker"
        )
    truth = read_truth(source, schema, [slice_by] if slice_by else [])
    each = [scored_by(model, head, source, truth) for model in models]
    folds, measure = (
        folds_of(truth.scored.groups),
        functools.partial(head.metrics_of, names=metrics),
    )

    def of(chosen: np.ndarray | slice) -> Json:
        return _figures([one.take(chosen) for one in each], folds[chosen], measure)

    figures = of(slice(None))
    if slice_by:
        figures["slices"] = {value: of(mask) for value, mask in slices(truth.cells[slice_by])}
    return figures


def _figures(each: Sequence[Scored], folds: np.ndarray, measure: Callable[[Scored], Logs]) -> Json:
    ours, *theirs = map(measure, each)
    figures: Json = {"samples": len(folds), **ours}
    if not theirs:
        return figures
    present = np.unique(folds)
    left = [
        [list(measure(one.take(folds != fold)).values()) for one in each]
        for fold in (present if len(present) == FOLDS else ())
    ]
    gaps = -np.diff(np.reshape(left, [len(left), 2, len(ours)]), axis=1)[:, 0]
    differences = {}
    for name, margin in zip(ours, margins(gaps).tolist(), strict=True):
        gap = ours[name] - theirs[0][name]
        differences[name] = {"value": gap, "low": gap - margin, "high": gap + margin}
    return figures | {"baseline": theirs[0], "difference": differences}
