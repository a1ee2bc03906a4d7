"""Finds out whether ids that a model has not seen are known to it in another spelling."""

import functools
import itertools
import unicodedata
from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from zoo.data.cells import to_ids

_MOST_TRIED, _MOST_DIGITS = 100, 24
_NOTABLE = 0.02  # Of a feature's uses.


def _with_zeros(text: str) -> list[str]:
    digits = text.removesuffix(".0").lstrip("0") or "0"
    return [digits.zfill(n) for n in range(len(digits), _MOST_DIGITS)] if digits.isdecimal() else []


def _normalised(text: str) -> list[str]:
    visible = "".join(one for one in text if unicodedata.category(one) != "Cf")
    return [unicodedata.normalize(form, visible) for form in ("NFC", "NFD", "NFKC")]


_CHANGES: dict[str, Callable[[str], list[str]]] = {
    "after trimming": lambda text: [text.strip(), text.strip().strip("\"'")],
    "with the spaces that training had": lambda text: [f" {text}", f"{text} "],
    "after case folding": lambda text: [
        change(text.strip())
        for change in (str.lower, str.upper, str.casefold, str.title, str.capitalize)
    ],
    "after Unicode normalisation": _normalised,
    "with other leading zeros": _with_zeros,
}


def respelling(
    spelled: Sequence[str], has_rows: Callable[[np.ndarray], np.ndarray], id_rule: int
) -> str | None:
    """Such as "'BERLIN' would match 'Berlin' after case folding", if that holds for enough uses."""
    is_known = functools.partial(_is_known, has_rows, id_rule)
    counts = pd.Series(spelled, dtype=object).value_counts()
    unseen = counts[~is_known(list(counts.index))]
    if unseen.sum() <= _NOTABLE * counts.sum():
        return None
    tried = unseen[:_MOST_TRIED]
    pairs = [
        (how, text, new)
        for how, change in _CHANGES.items()
        for text in tried.index
        for new in set(change(text)) - {"", text}
    ]
    matches = sorted(itertools.compress(pairs, is_known([new for *_, new in pairs])))
    for how in _CHANGES:
        found = {text: new for way, text, new in matches if way == how}
        if (
            found
            and tried[list(found)].sum() / tried.sum() * unseen.sum() > _NOTABLE * counts.sum()
        ):
            text, new = next(iter(found.items()))
            show = ascii if _CHANGES[how] is _normalised else repr
            return f"{show(text[:40])} would match {show(new[:40])} {how}"
    return None


def _is_known(
    has_rows: Callable[[np.ndarray], np.ndarray], rule: int, texts: list[str]
) -> np.ndarray:
    return has_rows(to_ids(pd.Series(texts, dtype=object), rule)[0]) if texts else np.zeros(0, bool)
