"""Scores vectors on files of analogies, `a b c d`, or of rated pairs, `a b 7.5`."""

import math
import re
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from zoo.data.plain_text import NUMBER, text_lines
from zoo.errors import InputError
from zoo.skipgram.neighbours import nearest, unit_length

_NUMBER = re.compile(NUMBER)


def judge(model: Any, path: Path, analogy_tokens: int) -> dict[str, float]:
    """An item with a token that has no vector is skipped, and counted as such."""
    items = _read_items(path)
    is_analogy = len(items[0]) == 4
    tokens = np.array([cells if is_analogy else cells[:2] for cells in items], object)
    places = model.find(tokens.reshape(-1)).reshape(tokens.shape)
    limit = analogy_tokens if is_analogy else math.inf
    known = ((places >= 0) & (places < limit)).all(axis=1)
    places = places[known]
    if not known.any():
        score = math.nan
        warnings.warn(
            f"{path}: no item's tokens all have a vector; do their case and type match?",
            stacklevel=2,
        )
    elif is_analogy:
        vectors = unit_length(model.vectors_at(slice(analogy_tokens)))
        a, b, c = (vectors[places[:, column]] for column in range(3))
        answers, _ = nearest(b - a + c, vectors, places[:, :3], 1)
        score = float(np.mean(answers[:, 0] == places[:, 3]))
    else:
        a, b = (unit_length(model.vectors_at(places[:, column])) for column in range(2))
        ratings = np.array([float(cells[2]) for cells in items])[known]
        both = pd.DataFrame({"ours": np.einsum("ij,ij->i", a, b), "theirs": ratings})
        score = float(both.corr("spearman").iloc[0, 1])
    name = "analogy" if is_analogy else "spearman"
    return {name: score, "items": len(places), "skipped": len(items) - len(places)}


def _read_items(path: Path) -> list[list[str]]:
    items: list[list[str]] = []
    may_be_header = True
    for number, line in text_lines(path):
        if line.startswith(("#", ": ")):
            continue
        separator = "\t" if "\t" in line else "," if line.count(",") > line.count(" ") else None
        cells = [cell.strip() for cell in line.split(separator)]
        is_pair = len(cells) == 3 and _NUMBER.fullmatch(cells[2])
        if (is_pair or (len(cells) == 4 and (items or not _NUMBER.fullmatch(cells[2])))) and len(
            cells
        ) == len(items[0] if items else cells):
            items.append(cells)
        elif not (may_be_header and len(cells) == 3):
            raise InputError(
                f"{path}, line {number}: expected an analogy of four tokens on every line, or two "
                "tokens and a rating"
            )
        may_be_header = False
    if not items:
        raise InputError(f"{path}: there are no analogies or rated pairs")
    return items
