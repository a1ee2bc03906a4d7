"""The text of `--columns`, `--label_from`, `--positive` and `--join`. None of it needs data."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from zoo.core.errors import InputError, listed
from zoo.core.files import PathLike
from zoo.core.remote import is_remote
from zoo.data.names import as_spelled
from zoo.data.plain_text import text_lines

Joins = Mapping[str, PathLike]  # Side tables, by their keys.
_TOKENS = re.compile(r"""'[^']*'|"[^"]*"|.""", re.DOTALL)
_NAMED = re.compile(r'(.*\S)\s+AS\s+(?:"([^"]+)"|(\w+))', re.DOTALL | re.IGNORECASE)


def column_names(given: PathLike | Sequence[str]) -> tuple[str, ...]:
    """Names, or a file of them: one on each line, or all on one between commas or tabs."""
    names = [*given] if isinstance(given, list | tuple) else str(given).split(",")
    if len(names) == 1 and (is_remote(names[0]) or Path(names[0]).is_file()):
        lines = [line for _, line in text_lines(names[0])]
        names = re.split("[,\t]", lines[0]) if len(lines) == 1 else lines
    elif len(names) == 1 and re.search(r"/|\.(txt|csv|names)$", names[0]):
        raise InputError(f"--columns={names[0]}: no such file")
    return tuple(name.strip() for name in names) if any(names) else ()


def label_conditions(text: str, labels: Sequence[str] = ()) -> dict[str, str]:
    """By label. They are written as after SELECT; those without `AS NAME` take `labels` in turn."""
    parts, depth = [""], 0
    for token in _TOKENS.findall(text):
        depth += (token in "([") - (token in ")]")
        if token in ",;" and not depth:
            parts.append("")
        else:
            parts[-1] += token
    found = [(one, _NAMED.fullmatch(one)) for one in map(str.strip, parts) if one]
    taken = [named[2] or named[3] for _, named in found if named]
    free = [name for name in labels or ["label"] if name not in taken]
    if len(found) - len(taken) not in (0, len(free)) or len({*taken}) < len(taken):
        raise InputError(
            "--label_from needs a condition for each --label, or a name of its own for each "
            "condition, as in 'rating >= 4 AS liked, price > 0 AS bought'"
        )
    pairs = ((m[2] or m[3], m[1]) if m else (free.pop(0), one) for one, m in found)
    return dict(pairs)


def spelled_conditions(conditions: Mapping[str, str]) -> str:
    return ", ".join(f'{condition} AS "{name}"' for name, condition in conditions.items())


def positive_classes(given: str | Sequence[str], labels: Sequence[str]) -> dict[str, str]:
    """By label. A class may itself hold commas and colons."""
    starts = "|".join(map(re.escape, labels))
    entries = re.split(rf",\s*(?=(?:{starts}):)", given) if isinstance(given, str) else given
    found = {}
    for entry in filter(None, map(str, entries)):
        label, _, name = entry.partition(":")
        if (label := as_spelled(label, labels)) in labels and name:
            found[label] = name.strip()
        elif len(labels) == 1:
            found[labels[0]] = entry.strip()
        else:
            raise InputError(f"--positive: write {entry!r} as LABEL:CLASS, of {listed(labels)}")
    return found


def join_pairs(pairs: Sequence[str]) -> dict[str, str]:
    joins: dict[str, str] = {}
    for key, _, path in (pair.partition("=") for pair in pairs):
        if not path:
            raise InputError(f"join: {key!r} is not KEY=FILE")
        if joins.setdefault(key, path) != path:
            raise InputError(
                f"join: {key!r} has two tables; join those first, or use `data convert`"
            )
    return joins
