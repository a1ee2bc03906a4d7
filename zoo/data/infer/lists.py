"""Whether a column holds lists, how they are written, and whether they are of ids or numbers."""

import warnings

import numpy as np
import pandas as pd
import tensorflow as tf

from zoo.core.errors import InputError
from zoo.data import cells
from zoo.data.feature import Feature, ListSyntax
from zoo.data.infer.quantities import is_named_like_ids
from zoo.data.list_cells import to_items, with_whole_items
from zoo.ops.ids import TIME_PATTERN
from zoo.ops.list_text import is_bracketed

_NUMBER_WITH_COMMAS = r"-?(\d+(,\d+)?|\d{1,3}(,\d{3})+(\.\d+)?|\d{1,3}(\.\d{3})+(,\d+)?)"
_CODE = r"[A-Za-z_]*[-_:]?-?\d[\w.+-]*"  # Such as N17, item_3 or 0.25.
_USUAL, _UNUSUAL = "\x02|,;\t ", "^#:/\uff0c\u3001"  # The latter are only asked about.
_SOME, _MOSTLY = 0.02, 0.95
_DECLARE = "give the feature `kind: ids` and its `separator` in a --config"


def infer_list(name: str, column: pd.Series) -> Feature | None:
    if cells.holds_lists(column):
        feature = _of_items(name, column, "|")
        return with_whole_items(feature, column) if feature.holds_ids else feature
    if column.dtype.kind in "biufMm":
        return None
    text = cells.as_text(column)
    if not cells.any_holds(text, _USUAL + _UNUSUAL + "[({"):
        return None
    is_absent = text.str.lower().isin([*cells.MISSING_NUMBERS, "set()"])
    if (filled := text[~is_absent]).empty:
        return None
    if filled.str.fullmatch(r"(?s)\[.*\]|\(.*\)|\{.*\}").mean() <= 0.5:
        separator = _separator(name, text[text != ""])
        return _of_items(name, column, separator) if separator else None
    if not (separator := _bracket_separator(name, filled)):
        return None
    feature, words = _of_items(name, filled, separator), text[is_absent & (text != "")]
    return feature.replace(padding=words.mode()[0]) if feature.holds_ids and len(words) else feature


def _doubt(name: str, example: str, doubt: str) -> None:
    warnings.warn(f"column {name!r}: {example[:40]!r} {doubt}", stacklevel=2)


def _bracket_separator(name: str, text: pd.Series) -> str | None:
    """One that no item holds; or the one that parts items without quotes."""
    if (cut := text.str.contains(r"[ ,]\.\.\.[ ,]")).any() and not text.str.contains("['\"]").any():
        raise InputError(
            f"column {name!r}: {text[cut].iloc[0][:40]!r} is an array that NumPy has shortened, "
            "so most of its items are lost; save the data as Parquet, or --ignore the column"
        )
    tensor = tf.constant(text.str.encode("utf-8", "surrogateescape").tolist())
    if np.mean(is_bracketed(tensor, "|")) > _MOSTLY:
        if (escaped := text.str.contains("\\", regex=False)).any():
            _doubt(name, text[escaped].iloc[0], "holds escapes, which stay in its ids as written")
        return "\x1f" if text.str.contains(r"""['"].*\|""").any() else "|"
    separator = "," if text.str.contains(",").any() else _separator(name, text.str[1:-1])
    if not separator:  # Such as `(not set)`.
        return None
    if separator == "|" or np.mean(is_bracketed(tensor, separator)) > _MOSTLY:
        return separator
    _doubt(name, text.iloc[0], "is read as one id: it is no flat list. Flatten or --ignore it")
    return None


def _separator(name: str, text: pd.Series) -> str | None:
    text, doubted = text[~text.str.fullmatch(TIME_PATTERN)].str.strip(" "), None
    for separator in (one for one in _USUAL + _UNUSUAL if cells.any_holds(text, one)):
        is_joined = text.str.contains(separator, regex=False)
        if is_joined.mean() < _SOME:
            continue
        if separator == "," and _may_be_numbers(text, is_joined):
            raise InputError(
                f"column {name!r}: {text[is_joined].iloc[0]!r} may be a number or a list. Write "
                "numbers without commas, or declare the feature's `kind` in a --config"
            )
        if separator == " " and text.str.fullmatch(r"-?\d{1,3}( \d{3})*").all():
            doubted = text[is_joined].iloc[0]  # Spaces may mark thousands.
            continue
        distinct = text.drop_duplicates()
        lists = distinct.str.split(" +" if separator == " " else separator, regex=separator == " ")
        items, lengths = lists.explode().str.strip(" "), lists.map(len)
        if separator in _USUAL and (items != "").all() and _is_list(separator, items, lengths):
            return separator
        if not doubted and _may_be_list(separator, items, lengths):
            doubted = text[is_joined].iloc[0]
    if doubted:
        _doubt(name, doubted, f"is read as one id; if it is a list, {_DECLARE}")
    return None


def _may_be_numbers(text: pd.Series, has_comma: pd.Series) -> bool:
    fits = text.str.fullmatch(_NUMBER_WITH_COMMAS)
    return fits[has_comma].any() and (fits | ~text.str.contains(r"\d")).mean() > 0.999


def _is_list(separator: str, items: pd.Series, lengths: pd.Series) -> bool:
    """Of the distinct cells. Commas and spaces also stand in names, whose pieces seldom recur."""
    if separator in "\x02|":
        return True
    is_coded = items.str.fullmatch(_CODE).mean() > _MOSTLY
    if separator != " ":
        return is_coded or items.nunique() < 0.8 * len(lengths) or _is_mixed(items, lengths)
    varies = lengths.nunique() > 1
    if is_coded:  # But not a postcode or a telephone number.
        has_one_prefix = items.str.replace(r"-?\d.*", "", regex=True).nunique() <= 3
        return has_one_prefix and (
            lengths.nunique() > 2 or _is_mixed(items, lengths) or _are_decimals(items)
        )
    return varies and items.nunique() < 0.5 * len(lengths) and _is_mixed(items, lengths)


def _are_decimals(items: pd.Series) -> bool:
    return bool(items.str.fullmatch(r"-?\d*\.\d*(e[-+]?\d+)?").mean() > 0.5)


def _is_mixed(items: pd.Series, lengths: pd.Series) -> bool:
    """Whether the items that follow others also open a cell, unlike countries after cities."""
    is_first = np.zeros(len(items), bool)
    is_first[np.cumsum(lengths) - lengths] = True
    return bool(items[~is_first].isin(items[is_first]).mean() > 0.5)


def _may_be_list(separator: str, items: pd.Series, lengths: pd.Series) -> bool:
    if separator == " ":  # A category such as `New York` has few values, or few words.
        return len(lengths) > 100 and lengths.mean() > 2.5
    if separator in _UNUSUAL:
        is_coded = items.str.fullmatch(_CODE).mean() > _MOSTLY
        return lengths.nunique() > 2 and (is_coded or _is_mixed(items, lengths))
    is_one_value = (
        items.str.contains(r"^[\[($€£]|[\])]$|^\d{4}$").mean() >= 0.5
    )  # A range, sum or date.
    return not is_one_value and (lengths > 1).mean() > 0.5


def _of_items(name: str, column: pd.Series, separator: str) -> Feature:
    items, lengths = to_items(column, ListSyntax(separator, separator != "\x02", False))
    ids = Feature(name, "ids", separator=separator)
    if items.dtype == object and any(issubclass(kind, dict) for kind in {*map(type, items)}):
        raise InputError(
            f"column {name!r} holds lists of records, and the label is not among them. Store a "
            "history as plain lists, one for each field, or --ignore the column"
        )
    firsts = cells.as_text(items.iloc[(np.cumsum(lengths) - lengths)[lengths > 1][:100]])
    if firsts.str.fullmatch(r"\w*[\[(][^\])]*").mean() > 0.5:
        _doubt(name, firsts.iloc[0], "is an item with a bracket in it; remove the lists' brackets")
    if (
        items.empty
        or _as_numbers(items.iloc[:100]) is None
        or (numbers := _as_numbers(items)) is None
    ):
        return ids
    example = cells.as_text(column[lengths > 0].iloc[:1], separator).iloc[0]
    has_fractions, width = np.nansum(numbers % 1) > 0, int(lengths.max())
    if len(set(lengths[lengths > 0])) > 1:
        if has_fractions:
            _doubt(name, example, "is read as ids, as the lists differ in length; they may be "
                   "another feature's `weights`")  # fmt: skip
        return ids
    vector = Feature(name, "vector", length=width, separator=separator)
    if has_fractions:
        return vector
    rows = np.nan_to_num(numbers).reshape(-1, width)
    if width > 1 and np.isin(rows, (-1, 0, 1)).all():  # As a bag, all would be alike.
        return vector
    if width == 1 or is_named_like_ids(name):
        return ids
    signs = _has_float_type(items) + _places_matter(rows)
    if signs == 1:
        _doubt(name, example, "is read as a bag of ids; if its places have meanings, give the "
               f"feature `kind: vector` and `length: {width}` in a --config")  # fmt: skip
    return vector if signs == 2 else ids


def _as_numbers(items: pd.Series) -> np.ndarray | None:
    if pd.api.types.infer_dtype(items, skipna=False) == "bytes" and not items.is_unique:
        places, distinct = pd.factorize(items)
        found = _as_numbers(pd.Series(distinct, dtype=object))
        return None if found is None else found[places]
    numbers, bad = cells.try_numbers(items)
    if bad.any():
        numbers = np.where(bad, cells.try_labels(items), numbers)  # Booleans.
    return None if (bad & np.isnan(numbers)).any() else numbers


def _has_float_type(items: pd.Series) -> bool:
    return bool(cells.as_text(items.iloc[:1000]).str.contains(".", regex=False).all())


def _places_matter(rows: np.ndarray) -> bool:
    """Counts repeat within a list, and measurements differ from place to place. Ids do neither."""
    repeats = np.mean(np.diff(np.sort(rows, axis=1), axis=1) == 0)
    return repeats > 0.2 or rows.min() < 0 or rows.mean(axis=0).var() > 0.5 * rows.var()
