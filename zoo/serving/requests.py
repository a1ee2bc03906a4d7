"""A request's inputs: read as training read its data, measured, and cut into slices of rows.

A few kilobytes can ask for much: attention takes each item of a history once for each candidate,
and a cross takes every pair. So the work of a request is counted before any of it is done.
"""

import functools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf
from google.protobuf.message import DecodeError

from zoo.artifacts.loaded import LoadedExport
from zoo.artifacts.saved_model import input_name
from zoo.data.feature import ListSyntax
from zoo.data.formats.tagged import TEXT
from zoo.data.list_cells import split_texts
from zoo.data.schema import Schema
from zoo.ops.list_text import may_split

Arrays = Mapping[str, np.ndarray]
SLICE_WORK = 1 << 17  # DIN takes about 1 KB for each.
_EXAMPLES, _BYTES_PER_VALUE, _TOKENS_PER_WORK = "examples", 4, 64
_WORK_PER_PIECE = 8  # Of an encoder. A text has at most a piece for each byte.
_LEAST_SEARCH = 2048  # What a beam or an index compares.


class Work(NamedTuple):
    rows: int
    per_row: int  # History items, crossed pairs, characters to tag, or neighbours.
    beside: int  # The other values of a row, whose cost the request's size bounds.


def list_syntaxes(schema: Schema | None) -> dict[str, ListSyntax]:
    """By input. Under id rule 1, only a separator other than the default was surely used."""
    if not schema:
        return {}
    found = {}
    for feature in schema.features:
        syntax = feature.syntax(schema.id_rule)
        if feature.holds_ids and feature.separator != "|" and not feature.whole_items:
            syntax = syntax._replace(splits_items=not feature.weights)
        if feature.is_list:
            found[input_name(feature.name)] = syntax
        if feature.weights:
            found[input_name(feature.weights)] = syntax
    return found


def split_rows(padded: np.ndarray, syntax: ListSyntax) -> list[list[bytes]] | None:
    """Each row's items, if any holds the text of a list, as in ["39,68"]."""
    if not syntax.splits_items or padded.ndim != 2:
        return None
    joined = b"\0".join(texts := padded.reshape(-1).tolist())
    if not any(mark.encode() in joined for mark in (syntax.separator, *" [({")):
        return None
    at = np.flatnonzero(may_split(tf.constant(texts, tf.string), syntax.separator))
    pieces = dict(zip(at.tolist(), split_texts([texts[one] for one in at], syntax), strict=True))
    places = np.arange(padded.size).reshape(padded.shape).tolist()
    return [
        [item for at in row for item in pieces.get(at, texts[at : at + 1]) if item]
        for row in places
    ]


def example_lists(serialized: np.ndarray, schema: Schema) -> dict[str, list[list[Any]]]:
    """The ids in tf.Examples, by input and row. The graph reports one that does not parse."""
    features = [feature for feature in schema.features if feature.holds_ids]
    found: dict[str, list[list[Any]]] = {input_name(feature.name): [] for feature in features}
    for text in serialized:
        try:
            given = tf.train.Example.FromString(text).features.feature
        except DecodeError:
            continue
        for feature, rows in zip(features, found.values(), strict=True):
            one = given[feature.name]
            items = list(getattr(one, one.WhichOneof("kind") or "bytes_list").value)
            if feature.is_list and one.HasField("bytes_list"):
                row = np.array(items, object)[None]
                (items,) = split_rows(row, feature.syntax(schema.id_rule)) or [items]
            rows.append(items)
    return found


def measure(model: LoadedExport, inputs: Arrays) -> Work:
    """Rows count as long as the longest, since that is how they are padded."""
    sizes = {len(array) for array in inputs.values() if array.ndim}
    rows, schema = max(sizes - {1}, default=1), model.schema
    widths = {name: math.prod(array.shape[1:]) for name, array in inputs.items() if array.ndim}
    beside = sum(width for name, width in widths.items() if len(inputs[name]) == rows)
    if not schema or not rows:
        return Work(rows, 0, beside)
    if model.tokenizer:
        texts = zip(*(inputs[input_name(name)] for name in schema.texts), strict=True)
        longest = max(sum(map(len, some)) for some in texts)
        kept = (model.tokenizer.library.truncation or {}).get("max_length", longest)
        return Work(rows, _WORK_PER_PIECE * (2 + min(longest, kept)), beside)
    if schema.takes_text:
        longest = max(len(text.decode(errors="replace")) for text in inputs[TEXT])
        return Work(rows, longest, beside)
    if schema.events:
        compared = 0 if model.index else min(model.num_items // _TOKENS_PER_WORK, SLICE_WORK // 2)
        found = min(int(inputs["k"].max()), model.num_items) if "k" in inputs else 0
        return Work(rows, max(compared, _LEAST_SEARCH) + max(found, 0), beside)
    if "k" in inputs and not model.export.about:
        tokens = model.vocabulary_size
        compared = min(tokens // _TOKENS_PER_WORK, SLICE_WORK // 2)
        return Work(rows, compared + min(int(inputs["k"].max()), tokens), beside)
    multiplies = schema.crosses or any(feature.kind == "sequence" for feature in schema.features)
    if [*inputs] == [_EXAMPLES] and inputs[_EXAMPLES].ndim == 1:
        beside = max(map(len, inputs[_EXAMPLES])) // _BYTES_PER_VALUE
        lists = example_lists(inputs[_EXAMPLES], schema) if multiplies else {}
        widths = {name: max(map(len, some), default=0) for name, some in lists.items()}

    joins = model.export.about.get("joins", {}).values()
    looked_up = {name: length for one in joins for name, length in one["features"].items()}
    beside += sum(looked_up.values())

    def width(name: str) -> int:
        return max(widths.get(input_name(name), 1), looked_up.get(name, 0))

    histories = [width(f.name) for f in schema.features if f.kind == "sequence"]
    crossed = [math.prod(map(width, names)) for names in schema.crosses]
    return Work(rows, max(histories, default=0) + sum(one for one in crossed if one > 1), beside)


def sliced(inputs: Arrays, work: Work) -> Iterator[Arrays]:
    """An input of one row, as a user's in `rank`, goes with every slice."""
    step = max(SLICE_WORK // max(work.per_row + work.beside, 1), 1)
    for start in range(0, max(work.rows, 1), step):
        yield {
            name: array[start : start + step] if array.shape[:1] == (work.rows,) else array
            for name, array in inputs.items()
        }


def joined(parts: Sequence[np.ndarray], no_score: float) -> np.ndarray:
    """The slices of an output, whose rows are filled up to one length."""
    if len(parts) == 1 or parts[0].ndim != 2:
        return parts[0] if len(parts) == 1 else np.concatenate(parts)
    width = max(part.shape[1] for part in parts)
    filler = b"" if parts[0].dtype == object else no_score if parts[0].dtype.kind == "f" else 0
    pad = functools.partial(np.full, fill_value=filler, dtype=parts[0].dtype)
    return np.concatenate([np.hstack([p, pad([len(p), width - p.shape[1]])]) for p in parts])
