"""Checks labels against their tasks, and measures their scales and classes."""

import collections
from collections.abc import Sequence

import numpy as np
import pandas as pd

from zoo.core.errors import InputError, listed, unknown, within
from zoo.data import cells
from zoo.data.named_classes import refuse_alike
from zoo.data.numbers import measure_numbers
from zoo.data.options import positive_classes
from zoo.data.reader import BatchReader
from zoo.data.schema import Schema
from zoo.data.source import Source, require_columns
from zoo.data.targets import MOST_CLASSES, NOT_A, Target

_SOME_GRADES = 0.001


def measure(schema: Schema, source: Source) -> Schema:
    """Fills in what the schema leaves open: its numbers' scales and buckets, and its labels'."""
    schema, targets = measure_numbers(schema, source), []
    for target in schema.targets:
        if not target.is_measured:
            with within(source.name):
                column = _sampled(source, target.name)
                check_label(column, target)
            if target.is_number:
                target = _with_scale(target, cells.try_labels(column, target))
            else:
                target = target.replace(classes=find_classes(schema, target.name, [source]))
        targets.append(target)
    return schema.replace(targets=targets)


def _sampled(source: Source, label: str) -> pd.Series:
    sample = source.sample_of([label])
    if source.unnamed_label and label not in sample:
        return sample[source.unnamed_label].rename(label)
    require_columns([label], list(sample.columns))
    return sample[label]


def _with_scale(target: Target, labels: np.ndarray) -> Target:
    labels = labels[~np.isnan(labels)].astype(np.float32).astype(np.float64)
    center, spread = (float(str(np.float32(one))) for one in (labels.mean(), labels.std()))
    given = target.center
    return target.replace(
        center=center if given is None else given, spread=target.spread or spread or 1
    )


def find_classes(schema: Schema, label: str, sources: Sequence[Source]) -> list[str]:
    """In sorted order. All the data is read for them, as a sample would miss the rare ones."""
    counts = collections.Counter[str]()
    for source in sources:
        stored = source.default_schema() if not source.keeps(label) else None
        counts.update(
            n for t in (stored.targets if stored else ()) if t.name == label for n in t.classes
        )
        if not source.keeps(label):
            counts.update(cells.as_text(_sampled(source, label)))
            continue
        unlabelled = schema.replace(labels=(), weight=None, group=None).flattened()
        for batch in BatchReader(source, unlabelled, 1 << 16, [label]).read():
            found = collections.Counter(batch.kept.numpy()[:, 0].tolist())
            counts.update({name.decode(errors="replace"): n for name, n in found.items()})
            if len(counts) > 4 * MOST_CLASSES:  # There may be several spellings of each.
                break
    names = pd.Series([name.strip(" ") for name, _ in counts.most_common()], dtype=object)
    names = names[~pd.Index(cells.class_ids(names)).duplicated() & (names != "")]
    if not 2 <= len(names) <= min(MOST_CLASSES, max(counts.total() // 2, 10)):
        raise InputError(
            f"{sources[0].name}: this --task needs from 2 to {MOST_CLASSES:,} classes that recur, "
            f"and {label!r} holds {len(names):,}{' or more' * (len(names) > MOST_CLASSES)}: "
            f"{listed(names, 5)}. For a number, give --task=regression"
        )
    numbers = pd.to_numeric(names, errors="coerce")
    return sorted(names) if numbers.isna().any() else list(names.iloc[np.argsort(numbers)])


def with_positives(
    targets: Sequence[Target], positive: str | Sequence[str], source: Source
) -> tuple[Target, ...]:
    """Of two classes, the other is noted too. Then data that spells them otherwise is refused."""
    chosen = positive_classes(positive, [target.name for target in targets]) if positive else {}

    def named(target: Target, name: str) -> Target:
        target = target.replace(positive=name, negative=None)
        column = cells.as_text(_sampled(source, target.name)).str.strip(" ")
        labels = cells.try_labels(column, target)
        others = column[labels == 0].unique()
        if not (labels == 1).any():
            raise unknown(f"sampled class of {target.name!r} is named", name, others)
        refuse_alike(target.name, name, others)
        is_pair = len({*cells.class_ids(others)}) == 1
        return target.replace(negative=others[0]) if is_pair else target

    return tuple(named(one, chosen[one.name]) if one.name in chosen else one for one in targets)


def holds_grades(column: pd.Series) -> bool:
    """A stray 2 among clicks is no grade: it is an error for the reader to report."""
    return bool(np.mean(cells.try_labels(column, Target("", kind="grade")) > 1) > _SOME_GRADES)


def check_label(column: pd.Series, target: Target) -> None:
    if target.kind == "class" or target.positive:
        return
    labels = cells.try_labels(column, target)
    if np.isnan(labels).mean() > 0.5:  # The reader reports rarer ones, with their lines.
        example, cause = column[np.isnan(labels)].iloc[0], NOT_A[target.kind]
        hint = {
            "binary": ". Grades need a --group",
            "number": "; for classes, give --task=multiclass",
        }
        raise InputError(
            f"column {column.name!r}: {str(example)[:40]!r} {cause}{hint.get(target.kind, '')}"
        )
    if not target.is_number and (labels == 0).any() and (labels == -1).any():
        raise InputError(
            f"the label {column.name!r} holds both 0 and -1, and only one can mean 'no'; "
            "drop or recode the other's rows, or give another --task"
        )
