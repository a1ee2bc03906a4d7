"""What is odd about a column's text, once its kind is chosen."""

import functools
import unicodedata
import warnings

import pandas as pd

from zoo.core.errors import InputError
from zoo.data import cells

_AMOUNT_WITH_UNIT = r"-?[$€£¥] ?[\d.,]+|-?[\d.,]+( ?[%$€£¥]| [^\W\d]{1,4})"


def missing_word(column: pd.Series) -> str | None:
    """How a column of ids spells a missing one. `NA` among codes is Namibia, and `none` a value."""
    if column.dtype.kind in "biuf":
        return None
    counts = cells.as_text(column).value_counts().drop("", errors="ignore")
    is_word = counts.index.str.lower().isin(cells.MISSING_NUMBERS)
    others, words = counts.index[~is_word], list(counts.index[is_word])
    if words and not others.str.fullmatch(r"-?\d+(\.0)?").all():
        has_codes = others.str.fullmatch("[A-Za-z]{2}").any()
        words = [one for one in words if one.lower() not in ("none", "?", "na" * has_codes)]
    return words[0] if words else None


def warn_of_odd_ids(name: str, column: pd.Series) -> None:
    if column.dtype.kind in "biuf" or (text := cells.as_text(column.drop_duplicates())).empty:
        return
    if not cells.any_holds(text, "+ $%") and "".join(text.tolist()).isascii():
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


def warn_of_thousands(name: str, column: pd.Series) -> None:
    """Whole numbers below 1,000, beside others that all have three places, as in 12 and 37.552."""
    if column.dtype.kind in "biuf":
        return
    text = cells.as_text(column.drop_duplicates())
    text = text[text.str.contains(r"\d")]
    pointed = text.str.fullmatch(r"-?[1-9]\d{0,2}\.\d{3}")
    if 0 < pointed.sum() < len(text) and text[~pointed].str.fullmatch(r"-?\d{1,3}").all():
        example, doubt = text[pointed].iloc[0], "drop the point if it marks thousands"
        warnings.warn(f"column {name!r}: {example!r} is read as a decimal; {doubt}", stacklevel=2)


def warn_of_merged_ids(name: str, column: pd.Series) -> None:
    """The versions 1.1 and 1.10 differ, though the numbers do not."""
    if column.dtype.kind in "biuf":
        return
    text = cells.as_text(column.drop_duplicates())
    if not cells.any_holds(text, "."):
        return
    text = text[text.str.fullmatch(r"-?\d+\.\d*[1-9]\d*")].drop_duplicates()
    values = text.str.rstrip("0")
    if values.duplicated().any():
        one, other, *_ = text[values == values[values.duplicated()].iloc[0]]
        warnings.warn(
            f"column {name!r}: {one!r} and {other!r} are one number, and so one id; to keep them "
            "apart, give the schema `id_rule: 1`",
            stacklevel=2,
        )
