"""A shard is a TFRecord file, so each of its records has a CRC-32C:

    header   JSON: the format's name and version, the schema, and the columns kept as text
    blocks   compressed samples, column by column; each block stands alone
    index    JSON: where each block starts, and its number of samples
    trailer  8 bytes: where the index starts

A block is columns of integers, in the order that `column_numbers` gives. A column is a u32 count,
a u8 width (0, 1, 2, 4 or 8) and an i64 base, then each value less the base in `width` bytes, all
little-endian. A float is stored as its bits.
"""

import itertools
import json
import struct
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import tensorflow as tf

from zoo.core.errors import InputError, within
from zoo.core.settings import Count, check_version
from zoo.data.batch import Batch
from zoo.data.feature import MAIN
from zoo.data.schema import Schema
from zoo.ops.library import kernels, plain_errors

VERSION = 1
SUFFIX = ".zoo"
_NAME = "sparse-zoo shard"
_FRAMING_BYTES = 16  # That TFRecord puts around a record.
_TRAILER = struct.Struct("<Q")
_BLOCK_VALUES = 1 << 15
_FILE_BYTES = 256 << 20


def column_numbers(schema: Schema, keep: Sequence[str]) -> dict[tuple[str, str], int]:
    """Where each thing starts. Ids take lengths, values and weights; text, lengths and bytes."""
    widths = {("weight", ""): 1, ("group", ""): 3}
    widths |= {("label", name): 1 for name in schema.labels}
    widths |= {("text", name): 2 for name in keep}
    for layout in schema.layouts:
        widths["size", layout.name] = 1
        if layout.name != MAIN:
            widths["row_of", layout.name] = 3
        widths |= {("feature", f.name): 3 if f.holds_ids else f.width for f in layout.features}
    return dict(zip(widths, itertools.accumulate(widths.values(), initial=0), strict=False))


def _block_columns(block: Batch, schema: Schema) -> Iterator[np.ndarray]:
    nothing, ones = np.zeros(0, np.int32), np.ones(int(block.size), np.int32)
    yield from (block.weights.numpy(), ones, block.groups.numpy(), nothing, *block.labels.numpy().T)
    for text in block.kept.numpy().T:
        yield from (np.array([len(one) for one in text]), np.frombuffer(b"".join(text), np.uint8))
    for table, layout in zip(block.tables, schema.layouts, strict=True):
        numbers = table.numbers.numpy()
        yield np.zeros(rows := len(numbers), np.int32)
        if table.row_of is not None:
            yield from (ones, table.row_of.numpy(), nothing)
        values, offsets, weights = (part.numpy() for part in table.lists)
        for number, feature in enumerate(layout.id_features):
            own = offsets[number * rows : (number + 1) * rows + 1]
            span = slice(own[0], own[-1])
            yield from (
                own[1:] - own[:-1],
                values[span],
                weights[span] if feature.weights else nothing,
            )
        yield from numbers.T


def _packed(column: np.ndarray) -> bytes:
    if column.dtype.kind == "f":
        column = column.view(np.uint32)
    base, top = (int(column.min()), int(column.max())) if len(column) else (0, 0)
    width = next(width for width in (0, 1, 2, 4, 8) if top - base < 256**width)
    values = (column.astype(np.int64) - base).astype(f"<u{width}").tobytes() if width else b""
    return struct.pack("<IBq", len(column), width, base) + values


def values_per_sample(batch: Batch, schema: Schema) -> tuple[np.ndarray, np.ndarray]:
    """How many ids and numbers each sample has, and how many of those it is the first to use."""
    flat, first = np.zeros([2, int(batch.size)], np.int64)
    for table, layout in zip(batch.tables, schema.layouts, strict=True):
        rows = int(table.num_rows)
        lengths = table.lists.lengths.numpy().reshape(len(layout.id_features), rows)
        sizes = lengths.sum(axis=0) + layout.num_numbers
        row_of = np.arange(rows) if table.row_of is None else table.row_of.numpy()
        used, firsts = np.unique(row_of, return_index=True)
        flat += sizes[row_of]
        first[firsts] += sizes[used]
    return flat, first


class ShardWriter:
    """Fills a folder with shards. Nothing is readable until `close`."""

    def __init__(self, folder: Path, schema: Schema, keep: Sequence[str] = ()) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.folder, self.schema, self._keep = folder, schema, list(keep)
        self.label_sum = 0.0  # Of the first label.
        self.samples = self.bytes = self._files = 0
        self.flat_values = self.stored_values = 0
        self._file: tf.io.TFRecordWriter | None = None

    def write(self, batch: Batch) -> None:
        """`batch` has the schema's tables."""
        flat, first = values_per_sample(batch, self.schema)
        blocks = np.cumsum(first + 1) // _BLOCK_VALUES
        bounds = [*np.unique(blocks, return_index=True)[1], len(blocks)]
        for begin, end in itertools.pairwise(bounds):
            block = batch.take(tf.range(begin, end, dtype=tf.int32), self.schema)
            if self._file is None:
                self._open()
            self._index["starts"].append(self._size)
            self._index["samples"].append(int(end - begin))
            self._append(b"".join(map(_packed, _block_columns(block, self.schema))))
            for table in block.tables:
                self.stored_values += (
                    table.lists.values.shape[0] + table.numbers.shape.num_elements()
                )
            if self._size >= _FILE_BYTES:
                self.close()
        self.samples += len(flat)
        self.label_sum += batch.labels[:, :1].numpy().sum(dtype=np.float64)
        self.flat_values += int(flat.sum())

    def _open(self) -> None:
        self._file = tf.io.TFRecordWriter(str(self.folder / f"part-{self._files:05}{SUFFIX}"))
        self._files, self._size = self._files + 1, 0
        self._index: dict[str, list[int]] = {"starts": [], "samples": []}
        header = {"format": _NAME, "version": VERSION, "schema": self.schema.to_dict()}
        self._append(json.dumps(header | {"keep": self._keep}).encode())

    def _append(self, record: bytes) -> None:
        assert self._file
        self._file.write(record)
        self._size += len(record) + _FRAMING_BYTES

    def close(self) -> None:
        if self._file:
            start = self._size
            self._append(json.dumps(self._index).encode())
            self._append(_TRAILER.pack(start))
            self._file.close()
            self._file, self.bytes = None, self.bytes + self._size


class ShardFile:
    """A shard's header and index. Opening one that is cut short fails."""

    def __init__(self, path: Path) -> None:
        self.path, size = path, path.stat().st_size
        try:
            header = json.loads(self._record(0))
            if header["format"] != _NAME:
                raise KeyError("format")
            check_version(path, header["version"], VERSION)
            trailer = self._record(max(size - _TRAILER.size - _FRAMING_BYTES, 0))
            (index_start,) = _TRAILER.unpack(trailer)
            index = json.loads(self._record(index_start))
            msgspec.convert(header["keep"], list[str])
            msgspec.convert([index["starts"], index["samples"]], list[list[Count]])
            with within(path):
                self.schema, self.keep = Schema.from_dict(header["schema"]), header["keep"]
            self.starts, self.samples = np.array(index["starts"], np.int64), sum(index["samples"])
            self.sizes = np.diff(self.starts, append=index_start)
            if not len(self.starts) or len(index["samples"]) != len(self.starts):
                raise ValueError("the index")
        except InputError:
            raise
        except (KeyError, TypeError, ValueError, struct.error):
            raise InputError(f"{path} is not a whole sparse-zoo shard") from None

    def _record(self, start: int) -> Any:
        with plain_errors():
            return kernels().zoo_read_records([bytes(self.path)], [start]).numpy()[0]
