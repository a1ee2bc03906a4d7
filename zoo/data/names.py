"""Finds columns by name, whatever its letter case, spaces, hyphens or underscores."""

import collections
import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import TypeVar

_Name = TypeVar("_Name", str, str | None)
_USUAL_LABELS = ("label", "click", "clicked", "is_click", "target", "y")


def _folded(name: str) -> str:
    return re.sub(r"[\s_\-\ufeff\u200b]+", "", unicodedata.normalize("NFKC", name).casefold())


def respelled(present: Iterable[str], wanted: Iterable[str]) -> list[str]:
    """`present`, spelled as wanted. A name that two could stand for is left alone."""
    present, wanted = list(present), set(wanted)
    if not (absent := wanted.difference(present)):
        return present
    sought = collections.defaultdict(list)
    for name in absent:
        sought[_folded(name)].append(name)
    folds = {name: _folded(name) for name in present if name and name not in wanted}
    offers = collections.Counter(folds.values())
    found = {
        name: sought[fold][0]
        for name, fold in folds.items()
        if offers[fold] == len(sought.get(fold, ())) == 1
    }
    return [found.get(name, name) for name in present]


def as_spelled(name: _Name, present: Sequence[str]) -> _Name:
    """A user's name for a column, as the data spells it."""
    return respelled([name], present)[0] if name and name not in present else name


def usual_labels(columns: Sequence[str]) -> list[str]:
    return [name for name in columns if re.sub(r"[ -]", "_", name.lower()) in _USUAL_LABELS]
