"""The formats in which each record names its own values: JSON Lines, and TFRecord of tf.Example."""

import abc
import base64
import functools
import json
import struct
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import tensorflow as tf
from google.protobuf.message import DecodeError

from zoo.core.errors import InputError, within
from zoo.core.settings import Json
from zoo.data.cells import is_list
from zoo.data.feature import Feature
from zoo.data.formats.csv import MAX_COLUMNS
from zoo.data.formats.text import Field, Parser, TextSource, attributes, fields_of
from zoo.data.formats.text_file import TextFile
from zoo.data.names import respelled
from zoo.data.plain_text import is_tfrecord
from zoo.data.schema import Schema
from zoo.data.source import check_names
from zoo.data.units import Order
from zoo.ops.library import kernels

_HEADER, _FOOTER = struct.Struct("<Q4x"), 4  # Around a TFRecord's bytes.
_LARGE = 100  # A vector with such values holds counts or sums, and is no embedding.
_MOST_CELLS = 20_000_000  # Of the sample, which has one for each record and column.


class NamedSource(TextSource):
    op: str

    @abc.abstractmethod
    def rows(self, file: TextFile, block: bytes) -> Iterator[Json]:
        """For samples only: what does not parse is left for the real reader to report."""

    def column(self, cells: list[Any]) -> pd.Series:
        return pd.Series(np.fromiter(cells, object, len(cells)), dtype=object)

    @functools.cached_property
    def _sample(self) -> pd.DataFrame:
        rows = [row for pair in self.sample_blocks() for row in self.rows(*pair)]
        names = dict.fromkeys(name for row in rows for name in row)
        if len(names) > MAX_COLUMNS or len(names) * len(rows) > _MOST_CELLS:
            raise InputError(
                f"{self.name}: its first records have {len(names):,} names between them, which is "
                "too many. If ids stand as keys, write them as a list"
            )
        if not rows and self.files[0].head().strip():  # The op says why.
            parse = self._parser([Field("text", "")])
            self._parse_block(parse, 0, self.files[0].head(), self.files[0].start)
        return pd.DataFrame({name: self.column([row.get(name) for row in rows]) for name in names})

    def sample(self) -> pd.DataFrame:
        return self._sample

    def parser(self, schema: Schema, order: Order, keep: Sequence[str]) -> Parser:
        fields = fields_of(schema, keep)
        if not self.sample().empty:
            present = list(self.sample().columns)
            as_wanted = respelled(present, [one.column for one in fields])
            with within(self.name):
                _require_some_features(schema, as_wanted)
                check_names(schema, keep, as_wanted, order)
            spelling = dict(zip(as_wanted, present, strict=True))
            fields = [one._replace(column=spelling.get(one.column, one.column)) for one in fields]
        return self._parser(fields)

    def _parser(self, fields: Sequence[Field]) -> Parser:
        parse = getattr(kernels(), self.op)
        return lambda _, *blocks, **options: parse(*blocks, **attributes(fields), **options)


def _require_some_features(schema: Schema, present: Sequence[str]) -> None:
    """A record may leave out any feature, but all are absent only from the wrong data."""
    if len(schema.features) > 1 and not {*schema.input_columns} & {*present}:
        raise InputError(f"it has none of the features, such as {schema.input_columns[0]!r}")


class JsonLinesSource(NamedSource):
    op = "zoo_parse_json_lines"

    def __init__(self, paths: Sequence[Path]) -> None:
        super().__init__([TextFile(path) for path in paths])

    def rows(self, file: TextFile, block: bytes) -> Iterator[Json]:
        for line in file.decode(block).split("\n"):
            with suppress(ValueError, RecursionError):
                # Numbers stay as they were written, as the op reads them.
                record = json.loads(line, parse_float=str, parse_int=str, strict=False)
                if isinstance(record, dict):
                    yield dict(_flattened(record))

    def column(self, cells: list[Any]) -> pd.Series:
        return super().column([str(one).lower() if type(one) is bool else one for one in cells])


def _flattened(record: Json, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in record.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{key}.")
        elif value is not None:  # It may stand for an inner object.
            yield prefix + key, value


class FramedFile(TextFile):
    quote_delimiter = ord("\n")  # TextRange::kFramed, in ops/core/text_reader.h.

    def __init__(self, path: Path) -> None:
        self.name = path
        self._use(path)
        if self.size and not is_tfrecord(self.path) and self.path.stat().st_size > 32:
            raise InputError(f"{path}: this is not a TFRecord file, plain, gzip, zstd or bzip2")

    def count(self, block: bytes) -> int:
        return sum(1 for _ in _records_in(block))

    def as_text(self, record: bytes) -> bytes:
        return base64.b64encode(record[_HEADER.size : -_FOOTER])


def _records_in(block: bytes) -> Iterator[bytes]:
    start = 0
    while start < len(block):
        (length,), start = _HEADER.unpack_from(block, start), start + _HEADER.size
        yield block[start : start + length]
        start += length + _FOOTER


def framed(records: Sequence[bytes]) -> bytes:
    """As a TFRecord file holds them."""
    return kernels().zoo_frame_records(np.array(records, object)).numpy()


def example_cells(record: bytes) -> Json | None:
    """Each feature's values, if it is a tf.Example."""
    try:
        features = tf.train.Example.FromString(record).features.feature
    except DecodeError:
        return None
    cells: Json = {}
    for name in sorted(features):
        kind = features[name].WhichOneof("kind")
        values = getattr(features[name], kind).value[:] if kind else []
        if kind == "bytes_list":
            values = [one.decode(errors="surrogateescape") for one in values]
        cells[name] = list(np.array(values, "f4")) if kind == "float_list" else values
    return cells


class TfRecordSource(NamedSource):
    op = "zoo_parse_examples"

    def __init__(self, paths: Sequence[Path]) -> None:
        super().__init__([FramedFile(path) for path in paths])

    def rows(self, file: TextFile, block: bytes) -> Iterator[Json]:
        return filter(None, map(example_cells, _records_in(block)))

    def typed_features(self) -> dict[str, Feature]:
        """Lists of floats that are all as long are vectors, even if they are whole numbers."""
        found = {}
        for name, column in self.sample().items():
            lists = [cell for cell in column if is_list(cell) and cell]
            if len({*map(len, lists)}) == 1 and isinstance(lists[0][0], np.float32):
                scale = "log" if (np.abs(lists) > _LARGE).any() else "auto"
                found[name] = Feature(name, "vector", length=len(lists[0]), scale=scale)
        return found

    def column(self, cells: list[Any]) -> pd.Series:
        """Every feature is a list, and one that never has two items stands for a value."""
        if any(is_list(cell) and len(cell) > 1 for cell in cells):
            return super().column([cell and [one for one in cell if one != ""] for cell in cells])
        values = super().column([cell[0] if cell else None for cell in cells])
        is_float = pd.api.types.infer_dtype(values) == "floating"
        return values.astype(np.float32) if is_float else values
