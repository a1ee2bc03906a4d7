"""Works out a schema from a sample of the data."""

import functools
import re
import unicodedata
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from zoo.data import cells
from zoo.data.dataset import GIVEN_WEIGHT, DatasetSource
from zoo.data.feature import MAIN, Feature
from zoo.data.formats import open_source
from zoo.data.grouping import with_shared_tables
from zoo.data.names import as_spelled
from zoo.data.numbers import DEFAULT_BUCKETS, measure_numbers
from zoo.data.schema import Schema
from zoo.data.source import require_columns
from zoo.data.tagged import open_tagged
from zoo.errors import InputError, within

_USUAL_LABELS = ("label", "click", "clicked", "is_click", "target", "y")
_ID_NAME = re.compile(r"(^|[\W_])(?i:u?u?ids?|key|code|zip)$|[a-z](Id|ID)s?$|(?i:(user|item)id)$")
_TIME_NAME = re.compile(r"(?i)time|date|(^|_)(ts|ms)$")
_NUMBER_WITH_COMMAS = r"-?(\d+(,\d+)?|\d{1,3}(,\d{3})+(\.\d+)?|\d{1,3}(\.\d{3})+(,\d+)?)|\D*"
_AMOUNT_WITH_UNIT = r"-?[$€£¥] ?[\d.,]+|-?[\d.,]+( ?[%$€£¥]| [^\W\d]{1,4})"
_FEW_VALUES = 12  # So few that each may as well have a row of its own.
_MOSTLY = 0.95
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
    if (
        label is None
        and labelled
        and list(source.sample().columns) in (["tokens", "tags"], ["tags", "tokens"])
    ):
        source = open_tagged(source)
    sample = source.sample()
    columns = list(sample.columns)
    features, ignore, given_labels = (
        [as_spelled(name, columns) for name in ([some] if isinstance(some, str) else some)]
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
        names = [name for name in features or others if name not in ignored]
        require_columns(names, columns)
        tables = source.shared_columns()

        def infer(name: str) -> Feature:
            feature = Feature(name) if name == group else _infer_feature(name, sample[name])
            return feature.replace(table=tables.get(name, MAIN))

        chosen = tuple(known.get(name) or infer(name) for name in names)
        for name in (feature.name for feature in chosen if feature.kind == "number"):
            _warn_of_thousands(name, sample[name])
        schema = Schema(chosen, tuple(labels), weight, group, graded=graded)
        if fixed:
            schema = schema.replace(crosses=[one for one in fixed.crosses if {*one} <= {*names}])
    return with_shared_tables(measure_numbers(schema, source), source)


def split_labels(label: str | Sequence[str] | None, columns: Sequence[str] = ()) -> list[str]:
    """Several may be joined by commas."""
    if isinstance(label, str) and label not in columns:
        return [name.strip() for name in label.split(",") if name.strip()]
    return [label] if isinstance(label, str) else list(label or ())


def usual_labels(columns: Sequence[str]) -> list[str]:
    return [name for name in columns if re.sub(r"[ -]", "_", name.lower()) in _USUAL_LABELS]


def _usual_label(columns: Sequence[str]) -> str:
    found = usual_labels(columns)
    if len(found) != 1:
        shown = ", ".join(map(repr, columns[:8])) + (", ..." if len(columns) > 8 else "")
        raise InputError(
            f"name the label with --label; the columns are {shown}. "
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


def _infer_feature(name: str, column: pd.Series) -> Feature:
    if cells.holds_lists(column):
        return _infer_list(name, column, "|")
    if column.dtype.kind not in "biuf" and (separator := _list_separator(name, column)):
        return _infer_list(name, column, separator)
    if isinstance(column.dtype, pd.CategoricalDtype) or not _holds_numbers(name, column):
        _warn_of_odd_ids(name, column)
        return Feature(name, padding=_missing_word(column))
    return Feature(name, "number", buckets=DEFAULT_BUCKETS)


def _missing_word(column: pd.Series) -> str | None:
    """How a column of ids spells a missing one. `NA` among codes is Namibia, and `none` a value."""
    if column.dtype.kind in "biuf":
        return None
    counts = cells.as_text(column).value_counts().drop("", errors="ignore")
    is_word = counts.index.str.lower().isin(cells.MISSING_NUMBERS)
    others, words = counts.index[~is_word], list(counts.index[is_word])
    if not others.str.fullmatch(r"-?\d+(\.0)?").all():
        has_codes = others.str.fullmatch("[A-Za-z]{2}").any()
        words = [one for one in words if one.lower() not in ("none", "?", "na" * has_codes)]
    return words[0] if words else None


def _warn_of_odd_ids(name: str, column: pd.Series) -> None:
    if column.dtype.kind in "biuf" or (text := cells.as_text(column.drop_duplicates())).empty:
        return
    if (rounded := text.str.fullmatch(r"\d[.,]\d+E\+[1-9]\d")).any():
        raise InputError(
            f"column {name!r}: {text[rounded].iloc[0]!r} is an id that a spreadsheet has rounded; "
            "export the column as text, or --ignore it"
        )
    if (spaced := text != text.str.strip(" ")).any():
        example, doubt = text[spaced].iloc[0], "the spaces around it are part of the id"
    elif (amounts := text.str.fullmatch(_AMOUNT_WITH_UNIT)).mean() > 0.5:
        example, doubt = text[amounts].iloc[0], "drop the unit if it is meant as a number"
    elif (split := text != text.map(functools.partial(unicodedata.normalize, "NFC"))).any():
        example, doubt = text[split].iloc[0], "its accents stand apart (NFD), unlike in most text"
    else:
        return
    warnings.warn(f"column {name!r}: {example[:40]!r} is read as an id; {doubt}", stacklevel=2)


def _warn_of_thousands(name: str, column: pd.Series) -> None:
    """Whole numbers below 1,000, beside others that all have three places, as in 12 and 37.552."""
    if column.dtype.kind in "biuf":
        return
    text = cells.as_text(column.drop_duplicates())
    text = text[text.str.contains(r"\d")]
    pointed = text.str.fullmatch(r"-?[1-9]\d{0,2}\.\d{3}")
    if 0 < pointed.sum() < len(text) and text[~pointed].str.fullmatch(r"-?\d{1,3}").all():
        example, doubt = text[pointed].iloc[0], "drop the point if it marks thousands"
        warnings.warn(f"column {name!r}: {example!r} is read as a decimal; {doubt}", stacklevel=2)


def _list_separator(name: str, column: pd.Series) -> str | None:
    text = cells.as_text(column)
    text = text[text != ""]
    for separator in "\x02|,;":
        if not len(text) or text.str.contains(separator, regex=False).mean() < 0.02:
            continue
        if separator == "," and text.str.fullmatch(_NUMBER_WITH_COMMAS).mean() > 0.999:
            raise InputError(
                f"column {name!r}: {text[text.str.contains(',')].iloc[0]!r} may be a number or a "
                "list. Write numbers without commas, or declare the feature's `kind` in a --config"
            )
        items = text.drop_duplicates().str.split(separator).explode()
        # Commas also stand in titles and ranges, whose pieces, unlike a list's items, seldom recur.
        recur = items.nunique() < 0.8 * text.nunique()
        if (items != "").all() and (
            separator in "\x02|" or recur or not cells.try_numbers(items)[1].any()
        ):
            return separator
    return None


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
