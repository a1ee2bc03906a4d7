"""Works out a schema from a sample of the data."""

import logging
from collections.abc import Sequence

import numpy as np
import pandas as pd

from zoo.core.errors import InputError, listed, within
from zoo.core.settings import ID_RULE
from zoo.data import cells
from zoo.data.dataset import GIVEN_WEIGHT, DatasetSource
from zoo.data.feature import MAIN, Feature
from zoo.data.infer.columns import infer_features
from zoo.data.infer.grouping import with_shared_tables
from zoo.data.infer.labels import check_label, holds_grades, measure, with_positives
from zoo.data.inputs import open_source
from zoo.data.names import as_spelled, usual_labels
from zoo.data.schema import Schema
from zoo.data.sentence_inputs import open_tagged
from zoo.data.source import Source, require_columns
from zoo.data.targets import Target, Tasks, with_tasks

log = logging.getLogger(__name__)


def infer_schema(
    data: object,
    label: str | Sequence[str] | None,
    features: Sequence[str],
    ignore: Sequence[str],
    weight: str | None,
    group: str | None,
    task: Tasks = None,
    *,
    labelled: bool = True,
    text: str | Sequence[str] = (),
    positive: str | Sequence[str] = (),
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
    features, ignore, given_labels, texts = (
        [as_spelled(name, columns) for name in some]
        for some in (features, ignore, split_labels(label, columns), split_labels(text, columns))
    )
    weight, group = as_spelled(weight, columns), as_spelled(group, columns)
    fixed = None if sample.empty else source.default_schema()
    if fixed and fixed.takes_text:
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
    with source.naming_its_doubt(), within(source.name):
        labels = (labels or [_usual_label(columns)]) if labelled else []
        roles = [name for name in (*labels, weight) if name]
        require_columns([*roles, *texts, *features, *ignore, *([group] if group else [])], columns)
    with within(source.name):
        stored = {target.name: target for target in fixed.targets} if fixed else {}
        targets = with_tasks([stored.get(name) or Target(name) for name in labels], task)
        targets = with_positives(targets, positive, source)
        graded = not (task or stored or positive) and (
            bool(fixed and fixed.graded)
            or (bool(group) and any(holds_grades(sample[name]) for name in labels))
        )
        read_as = [target.replace(kind="grade") for target in targets] if graded else targets
        for target in read_as:
            check_label(sample[target.name], target)
        known = {feature.name: feature for feature in fixed.features} if fixed else {}
        typed, keys = source.typed_features(), source.join_keys()
        # A column without a name is the index that pandas wrote.
        unused = {"", *roles, *(feature.weights for feature in typed.values())}
        others = [
            name
            for name in ([*known, *keys] if known else columns)
            if name not in unused and not name.startswith("Unnamed: ")
        ]
        ignored = {
            *ignore,
            *(() if features or texts else _incidental(source, {*others} - {*ignore})),
        }
        names = [name for name in features or others * (not texts) if name not in ignored]
        require_columns(names, columns)
        guessed = [name for name in names if name not in known | typed and name != group]
        clicks = _as_clicks(sample[labels[0]], read_as[0]) if labels else None
        found = (
            infer_features(sample[guessed], clicks)
            | typed
            | ({group: Feature(group)} if group else {})
        )
        tables = source.shared_columns()
        chosen = tuple(known.get(n) or found[n].replace(table=tables.get(n, MAIN)) for n in names)
        chosen = with_join_keys(chosen, source)
        rule = source.id_rule or ID_RULE
        schema = Schema(
            chosen,
            tuple(labels),
            weight,
            group,
            graded=graded,
            id_rule=rule,
            targets=targets,
            texts=tuple(texts),
        )
        if fixed:
            schema = schema.replace(crosses=[one for one in fixed.crosses if {*one} <= {*names}])
    return with_shared_tables(measure(schema, source), source)


def with_join_keys(features: Sequence[Feature], source: Source) -> tuple[Feature, ...]:
    keys = source.join_keys()
    return tuple(one.replace(join=keys.get(one.name)) if keys else one for one in features)


def _incidental(source: Source, candidates: set[str]) -> list[str]:
    found = {n: reason for n, reason in source.incidental_columns().items() if n in candidates}
    for reason in dict.fromkeys(found.values()):
        names = sorted(name for name in found if found[name] == reason)
        log.info("%s; --features would use them.", reason.format(listed(names)))
    return list(found)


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
            "If those are not names, the file has no header: give its --columns or --format"
        )
    return found[0]


def _as_clicks(column: pd.Series, target: Target) -> np.ndarray:
    """Any label as two classes, by which to tell whether a column's order means anything."""
    if target.kind == "class":
        return (column == column.mode().iloc[0]).to_numpy(bool, na_value=False)
    labels = cells.try_labels(column, target)
    return labels > (np.nanmedian(labels) if target.is_number else 0)
