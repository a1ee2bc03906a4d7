"""Works out a schema from a sample of the data."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from zoo.data import cells
from zoo.data.dataset import GIVEN_WEIGHT, DatasetSource
from zoo.data.formats import open_source
from zoo.data.numbers import DEFAULT_BUCKETS, measure_numbers
from zoo.data.schema import Feature, Schema
from zoo.data.source import require_columns
from zoo.errors import InputError, within

_USUAL_LABELS = ("label", "click", "clicked", "is_click", "target", "y")
_ID_NAME = re.compile(r"(^|[\W_])(?i:u?u?ids?|key|code|zip)$|[a-z](Id|ID)s?$|(?i:(user|item)id)$")
_TIME_NAME = re.compile(r"(?i)time|date|(^|_)(ts|ms)$")
_FEW_VALUES = 12  # So few that each may as well have a row of its own.
_MOSTLY = 0.95


def infer_schema(
    data: Any,
    label: str | None,
    features: Sequence[str],
    ignore: Sequence[str],
    weight: str | None,
    group: str | None,
) -> Schema:
    source = open_source(data)
    sample = source.sample()
    features, ignore = ([n] if isinstance(n, str) else list(n) for n in (features, ignore))
    fixed = source.default_schema()
    with within(source.name):
        if sample.empty:
            raise InputError("there are no samples")
        if isinstance(source, DatasetSource):  # Its labels and weights may come without names.
            sample = sample.drop(columns=GIVEN_WEIGHT, errors="ignore")
            if label and label not in sample:
                sample = sample.rename(columns={"label": label})
        columns = list(sample.columns)
        labels = [label] if label else list(fixed.labels) if fixed else [_usual_label(columns)]
        roles = [name for name in (*labels, weight) if name]
        require_columns([*roles, *features, *ignore, *([group] if group else [])], columns)
        for name in labels:
            _check_label(sample[name])
        known = {feature.name: feature for feature in fixed.features} if fixed else {}
        # A column without a name is the index that pandas wrote.
        others = [name for name in known or columns if name and name not in roles]
        names = [name for name in features or others if name not in ignore]
        require_columns(names, columns)
        chosen = tuple(known.get(name) or _infer_feature(name, sample[name]) for name in names)
        schema = Schema(chosen, tuple(labels), weight, group)
    return measure_numbers(schema, source)


def _usual_label(columns: Sequence[str]) -> str:
    found = [name for name in columns if name.lower() in _USUAL_LABELS]
    if len(found) != 1:
        shown = ", ".join(map(repr, columns[:8])) + (", ..." if len(columns) > 8 else "")
        raise InputError(
            f"name the label with --label; the columns are {shown}. "
            "If those are not names, the file has no header: give its --format"
        )
    return found[0]


def _check_label(column: pd.Series) -> None:
    labels = cells.try_labels(column)
    if np.isnan(labels).mean() > 1 - _MOSTLY:  # The reader reports rarer ones, with their lines.
        example = column[np.isnan(labels)].iloc[0]
        raise InputError(f"column {column.name!r}: {str(example)[:40]!r} {cells.NOT_A_LABEL}")
    if (labels == 0).any() and (labels == -1).any():
        raise InputError(
            f"the label {column.name!r} holds both 0 and -1, and only one can mean 'no'; "
            "drop or recode the other's rows"
        )


def _infer_feature(name: str, column: pd.Series) -> Feature:
    if column.dtype == object and any(map(cells.is_list, column)):
        return _infer_list(name, column, "|")
    if isinstance(column.dtype, pd.CategoricalDtype) or not _holds_numbers(name, column):
        return Feature(name)
    return Feature(name, "number", buckets=DEFAULT_BUCKETS)


def _infer_list(name: str, column: pd.Series, separator: str) -> Feature:
    items, lengths = cells.to_items(column, separator)
    numbers, bad = cells.try_numbers(items)
    sizes = set(lengths[lengths > 0])
    if len(sizes) == 1 and not bad.any() and np.nansum(numbers % 1) > 0:
        return Feature(name, "vector", length=int(sizes.pop()), separator=separator)
    return Feature(name, "ids", separator=separator)


def _holds_numbers(name: str, column: pd.Series) -> bool:
    if _ID_NAME.search(name):
        return False
    numbers, bad = cells.try_numbers(column)
    values = numbers[~bad & ~np.isnan(numbers)]
    # A few stray words do not make a column of numbers into ids: they are errors to report.
    if len(values) <= _MOSTLY * (len(values) + bad.sum()):
        return False
    if (values % 1 != 0).any():
        return True
    if column.dtype.kind not in "biuf" and cells.as_text(column).str.match(r"0\d").any():
        return False
    distinct, counts = np.unique(values, return_counts=True)
    if len(distinct) <= _FEW_VALUES:
        return False
    if _TIME_NAME.search(name):
        return True
    if np.median(np.abs(values)) >= 2**24:
        return False
    return _is_smooth(distinct, counts)


def _is_smooth(distinct: np.ndarray, counts: np.ndarray) -> bool:
    """Whether neighbouring values are about equally common, as quantities are and ids are not."""
    if len(distinct) > counts.sum() / 2:
        return True  # As ids, most would be seen once and teach nothing.
    roots = np.sqrt(counts)  # The sampling noise of a count's root is the same at any size.
    roughness = np.abs(roots[1:-1] - (roots[:-2] + roots[2:]) / 2)
    busy = np.argsort(-counts[1:-1], kind="stable")[: max(len(roughness) // 4, _FEW_VALUES)]
    return bool(np.median(roughness[busy] / roots[1:-1][busy]) < 0.25)
