"""Works out a schema from a sample of the data."""

import logging
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from zoo.data import cells
from zoo.data.dataset import GIVEN_WEIGHT, DatasetSource
from zoo.data.feature import MAIN, Feature
from zoo.data.formats import open_source
from zoo.data.grouping import with_shared_tables
from zoo.data.infer.columns import infer_features
from zoo.data.names import as_spelled, usual_labels
from zoo.data.numbers import measure_numbers
from zoo.data.schema import Schema
from zoo.data.source import require_columns
from zoo.data.tagged import open_tagged
from zoo.errors import InputError, listed, within
from zoo.settings import ID_RULE

log = logging.getLogger(__name__)
_SOME_GRADES = 0.001


def infer_schema(
    data: Any,
    label: str | Sequence[str] | None,
    features: Sequence[str],
    ignore: Sequence[str],
    weight: str | None,
    group: str | None,
    *,
    labelled: bool = True,
) -> Schema:
    source = open_source(data)
    features, ignore = ([some] if isinstance(some, str) else some for some in (features, ignore))
    source.focus([*split_labels(label), *features], ignore)
    if (
        label is None
        and labelled
        and list(source.sample().columns) in (["tokens", "tags"], ["tags", "tokens"])
    ):
        source = open_tagged(source)
    sample = source.sample()
    columns = list(sample.columns)
    features, ignore, given_labels = (
        [as_spelled(name, columns) for name in some]
        for some in (features, ignore, split_labels(label, columns))
    )
    weight, group = as_spelled(weight, columns), as_spelled(group, columns)
    fixed = None if sample.empty else source.default_schema()
    if fixed and fixed.entities:
        return fixed
    if fixed:
        weight, group = weight or fixed.weight, group or fixed.group
    with within(source.name):
        if sample.empty:
            raise InputError("there are no samples")
        if isinstance(source, DatasetSource):  # Its labels and weights may come without names.
            sample = sample.drop(columns=GIVEN_WEIGHT, errors="ignore")
            if given_labels and given_labels[0] not in sample:
                sample = sample.rename(columns={"label": given_labels[0]})
            columns = list(sample.columns)
        labels = given_labels or (list(fixed.labels) if fixed else [])
        labels = (labels or [_usual_label(columns)]) if labelled else []
        roles = [name for name in (*labels, weight) if name]
        require_columns([*roles, *features, *ignore, *([group] if group else [])], columns)
        graded = bool(group) and any(_holds_grades(sample[name]) for name in labels)
        graded = graded or bool(fixed and fixed.graded)
        for name in labels:
            _check_label(sample[name], graded)
        known = {feature.name: feature for feature in fixed.features} if fixed else {}
        # A column without a name is the index that pandas wrote.
        others = [
            name
            for name in known or columns
            if name not in ("", *roles) and not name.startswith("Unnamed: ")
        ]
        ignored = set(ignore)
        if not features and (
            incidental := sorted({*source.incidental_columns()} & {*others} - ignored)
        ):
            log.info("The folder names give %s; --features would use them.", listed(incidental))
            ignored.update(incidental)
        names = [name for name in features or others if name not in ignored]
        require_columns(names, columns)
        guessed = [name for name in names if name not in known and name != group]
        clicks = cells.try_labels(sample[labels[0]], graded) > 0 if labels else None
        found = infer_features(sample[guessed], clicks) | ({group: Feature(group)} if group else {})
        tables = source.shared_columns()
        chosen = tuple(known.get(n) or found[n].replace(table=tables.get(n, MAIN)) for n in names)
        rule = source.id_rule or ID_RULE
        schema = Schema(chosen, tuple(labels), weight, group, graded=graded, id_rule=rule)
        if fixed:
            schema = schema.replace(crosses=[one for one in fixed.crosses if {*one} <= {*names}])
    return with_shared_tables(measure_numbers(schema, source), source)


def split_labels(label: str | Sequence[str] | None, columns: Sequence[str] = ()) -> list[str]:
    """Several may be joined by commas."""
    if isinstance(label, str) and label not in columns:
        return [name.strip() for name in label.split(",") if name.strip()]
    return [label] if isinstance(label, str) else list(label or ())


def _usual_label(columns: Sequence[str]) -> str:
    found = usual_labels(columns)
    if len(found) != 1:
        raise InputError(
            f"name the label with --label; the columns are {listed(columns, 8)}. "
            "If those are not names, the file has no header: give its --format"
        )
    return found[0]


def _holds_grades(column: pd.Series) -> bool:
    """A stray 2 among clicks is no grade: it is an error for the reader to report."""
    grades = cells.try_labels(column, graded=True)
    return bool(np.mean(~np.isnan(grades) & ~np.isin(grades, (1, 0, -1))) > _SOME_GRADES)


def _check_label(column: pd.Series, graded: bool) -> None:
    labels = cells.try_labels(column, graded)
    if np.isnan(labels).mean() > 0.5:  # The reader reports rarer ones, with their lines.
        example = column[np.isnan(labels)].iloc[0]
        cause = cells.NOT_A_GRADE if graded else f"{cells.NOT_A_LABEL}; grades need a --group"
        raise InputError(f"column {column.name!r}: {str(example)[:40]!r} {cause}")
    if (labels == 0).any() and (labels == -1).any():
        raise InputError(
            f"the label {column.name!r} holds both 0 and -1, and only one can mean 'no'; "
            "drop or recode the other's rows"
        )
