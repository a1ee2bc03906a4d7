"""The formats whose lines list their non-zero features: LIBSVM, libFM, libffm and VW's."""

import abc
import functools
import itertools
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import tensorflow as tf

from zoo.core.errors import InputError, within
from zoo.data.feature import Feature
from zoo.data.formats.detection import is_side_file
from zoo.data.formats.lightgbm_files import line_weights, query_keys, query_starts
from zoo.data.formats.text import Parser, TextSource, attributes, paired_fields
from zoo.data.formats.text_file import TextFile
from zoo.data.schema import Schema
from zoo.data.source import check_names
from zoo.data.targets import Target
from zoo.data.units import Order
from zoo.ops.library import kernels

_OWN_COLUMNS = ("label", "qid", "comment", "importance", "tag")
_VALUE = re.compile(r":(?![01](\.0*)?(\s|$))")  # Other than 0 or 1.
_FILE_SPAN = 1 << 44  # Sets the files' bytes end to end, so that one number names a place in any.


class SparseSource(TextSource):
    """A column of features is a list of ids, with their values as its weights."""

    format: str
    query_starts = query_keys = line_starts = np.zeros(0, np.int64)
    line_weights = np.zeros(0, np.float32)
    vocabulary: str | None = None  # If the ids of all columns are one set.
    op_names: Mapping[str, str] = {}  # Of the columns that the user has named.

    def __init__(self, paths: Sequence[Path]) -> None:
        super().__init__([TextFile(path) for path in paths])

    @abc.abstractmethod
    def cells(self, line: str) -> dict[str, str]:
        """For samples only: what does not parse is left for the real reader to report."""

    def is_comment(self, line: str) -> bool:
        return line[:1] in "#"

    @functools.cached_property
    def _sample(self) -> pd.DataFrame:
        text = self.sample_text()
        lines = [line for line in map(str.strip, text.split("\n")) if not self.is_comment(line)]
        frame = pd.DataFrame(list(map(self.cells, lines)), dtype=object).fillna("")
        return frame[sorted(frame, key=lambda name: (len(name), name))]

    def sample(self) -> pd.DataFrame:
        return self._sample

    @property
    def _feature_columns(self) -> list[str]:
        return [name for name in self.sample() if name not in _OWN_COLUMNS]

    def default_schema(self) -> Schema:
        features = []
        for name in self._feature_columns:
            weights = f"{name}_weights" if self.sample()[name].map(_VALUE.search).any() else None
            listed = Feature(name, "ids", combiner="sum", weights=weights, separator=" ")
            features.append(listed.replace(vocabulary=self.vocabulary))
        if not features or "label" not in self.sample():
            hint = " In VW's, a label needs a space before the |." * (self.format == "vw")
            raise InputError(
                f"{self.name}: no line has both a label and features; is the --format right?{hint}"
            )
        weight, group = (name if name in self.sample() else None for name in ("importance", "qid"))
        return Schema(tuple(features), ("label",), weight, group)

    def parser(self, schema: Schema, order: Order, keep: Sequence[str]) -> Parser:
        with within(self.name):
            self._check(schema, order, keep)
        fields = [
            one._replace(column=self.op_names.get(one.column, one.column))
            for one in paired_fields(schema, keep)
        ]
        dialect = {
            "format": self.format,
            "skipped": [self.op_names.get(name, name) for name in self._feature_columns],
            "skips_all": order.scoring,
        }
        queries = tf.constant(self.query_starts), tf.constant(self.query_keys)
        weights = tf.constant(self.line_starts), tf.constant(self.line_weights)

        def parse(file: tf.Tensor, *blocks: tf.Tensor, **options: Any) -> Any:
            places = tf.cast(file, tf.int64) * _FILE_SPAN + tf.cast(blocks[2], tf.int64)
            return kernels().zoo_parse_sparse(
                *blocks, *queries, places, *weights, **dialect, **attributes(fields), **options
            )

        return parse

    def _check(self, schema: Schema, order: Order, keep: Sequence[str]) -> None:
        for feature in schema.features:
            if not feature.holds_ids or feature.name in _OWN_COLUMNS:
                raise InputError(
                    f"{feature.name!r} cannot be a feature of kind {feature.kind} in this format, "
                    f"whose features are the lists of ids {', '.join(self._feature_columns[:5])}"
                )
        if not self.sample().empty:
            check_names(schema, keep, list(self.sample().columns), order)


class LibsvmSource(SparseSource):
    format = "libsvm"

    def __init__(self, paths: Sequence[Path]) -> None:
        data = [path for path in paths if not is_side_file(path)]
        if not data:
            raise InputError(f"{paths[0]}: name the file of samples that this one stands beside")
        super().__init__(data)
        if starts := query_starts(self.files):
            self.query_starts = _end_to_end(starts)
            self.query_keys = np.concatenate(list(map(query_keys, self.files, starts)))
        if weighted := line_weights(self.files):
            self.line_starts = _end_to_end([starts for starts, _ in weighted])
            self.line_weights = np.concatenate([weights for _, weights in weighted])

    def default_schema(self) -> Schema:
        """Many of LIBSVM's own sets call their two classes 1 and 2."""
        schema, labels = super().default_schema(), pd.to_numeric(self.sample()["label"], "coerce")
        if schema.group or {*labels.dropna()} != {1, 2}:
            return schema
        return schema.replace(targets=[Target("label", positive="2", negative="1")])

    def cells(self, line: str) -> dict[str, str]:
        cells, rest = _label_and_comment(line)
        if (query := re.match(r"qid:(\S*)", rest)) or len(self.query_starts):
            cells["qid"] = query[1] if query else ""
            rest = rest[query.end() :] if query else rest
        weight = {"importance": "1"} if len(self.line_starts) else {}
        return cells | self._features(rest) | weight

    def _features(self, terms: str) -> dict[str, str]:
        return {"features": terms}


class LibfmSource(LibsvmSource):
    """LIBSVM's lines, in which each position is a field."""

    format, vocabulary = "libfm", "features"

    def __init__(self, paths: Sequence[Path], names: Sequence[str] = ()) -> None:
        super().__init__(paths)
        self._names = [name for name in names if name != "label"]
        self.op_names = {name: f"field_{at}" for at, name in enumerate(self._names)}

    def _features(self, terms: str) -> dict[str, str]:
        names = itertools.chain(
            self._names, map("field_{}".format, itertools.count(len(self._names)))
        )
        return dict(zip(names, terms.split(), strict=False))


class LibffmSource(SparseSource):
    format = "libffm"

    def cells(self, line: str) -> dict[str, str]:
        cells, rest = _label_and_comment(line)
        for field, term in re.findall(r"(?:^|\s)0*(\d+):(\d+:\S*)", rest):
            cells[f"field_{field}"] = f"{cells.get(f'field_{field}', '')} {term}"
        return cells


class VwSource(SparseSource):
    format = "vw"

    def is_comment(self, line: str) -> bool:
        return super().is_comment(line) and not re.match(r"#(\S.*)?\|", line)  # Or it is a tag.

    def sampled_ids(self, feature: Feature, id_rule: int) -> pd.Series:
        return super().sampled_ids(feature, id_rule).str.replace(":.*", "", regex=True)

    def cells(self, line: str) -> dict[str, str]:
        head, *namespaces = line.split("|")
        *before, touching = re.split(r"\s+", head)  # A word that touches the bar is the tag.
        numbers = [word for word in before if word[0] != "'"]
        cells = {"importance": "1", "tag": head.partition("'")[2].strip() or touching}
        cells |= dict(zip(("label", "importance"), numbers, strict=False))
        for text in namespaces:
            title, _, names = text.replace("\t", " ").partition(" ")
            space, colon, scale = title.partition(":")
            if names.strip():
                column = f"ns_{space}" if space else "features"
                cells[column] = f"{cells.get(column, '')} {names} {colon}{scale}"
        return cells


def _end_to_end(starts: Sequence[np.ndarray]) -> np.ndarray:
    return np.concatenate([some + number * _FILE_SPAN for number, some in enumerate(starts)])


def _label_and_comment(line: str) -> tuple[dict[str, str], str]:
    """Those two cells, and what stands between them."""
    line, _, comment = line.partition("#")
    first, *rest = line.split(maxsplit=1)
    if ":" in first:
        return {"comment": comment.strip()}, line
    return {"label": first, "comment": comment.strip()}, "".join(rest)
