"""Scores vectors on files of analogies, `a b c d`, or of rated pairs, `a b 7.5`."""

import math
import re
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from zoo.core.errors import InputError
from zoo.data.rated_lines import cell_lines, is_header, number_in
from zoo.vectors.neighbours import nearest, unit_length


def evaluate_file(model: Any, path: Path, analogy_tokens: int) -> dict[str, float]:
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
        ratings = np.array([cells[2] for cells in items])[known]
        both = pd.DataFrame({"ours": np.einsum("ij,ij->i", a, b), "theirs": ratings})
        score = float(both.corr("spearman").iloc[0, 1])
    name = "analogy" if is_analogy else "spearman"
    return {name: score, "items": len(places), "skipped": len(items) - len(places)}


def _read_items(path: Path) -> list[list[Any]]:
    lines = [
        (number, cells)
        for number, cells in cell_lines(path)
        if not re.match(r"#|:( |$)", cells[0])  # Comments, and the titles of sections.
    ]
    if lines and len(lines[0][1]) == 3 and is_header(path, *lines[0]):
        del lines[0]
    if not lines:
        raise InputError(f"{path}: there are no analogies or rated pairs")
    items: list[list[Any]] = []
    for number, cells in lines:
        rating = number_in(cells[2]) if len(cells) > 2 else None
        is_pair = len(cells) == 3 and rating is not None
        is_analogy = len(cells) == 4 and (items or rating is None)
        if not (is_pair or is_analogy) or len(cells) != len(lines[0][1]) or "" in cells:
            raise InputError(
                f"{path}, line {number}: expected an analogy of four tokens on every line, or two "
                "tokens and a rating"
            )
        items.append([*cells[:2], rating] if is_pair else cells)
    return items
