"""What all text formats share: byte ranges as work units, read by ops."""

import abc
import codecs
import math
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from zoo.data.batch import Batch, SampleTable
from zoo.data.schema import Schema
from zoo.data.source import Source, Units
from zoo.data.units import PIECES_PER_UNIT, UNIT_BYTES, Order, deal_units
from zoo.files import atomic
from zoo.ops.library import kernels, plain_errors
from zoo.ops.lists import shaped_lists

TO_THE_END = -1
_PIECE_BYTES = UNIT_BYTES // PIECES_PER_UNIT
_WINDOW_BYTES = UNIT_BYTES * 9 // 8  # A unit's pieces run on to the ends of their lines.
_SAMPLE_BYTES = 4 << 20
_GZIP_RATIO = 4  # A guess, for planning only.

# Takes blocks of text, their files' numbers, their paths and their offsets.
Parser = Callable[[tf.Tensor, tf.Tensor, tf.Tensor, tf.Tensor], Batch]


class Field(NamedTuple):
    """One use of a column; ops/core/fields.h lists the roles."""

    role: str
    column: str
    separator: int = 0
    width: int = 1


def fields_of(schema: Schema, keep: Sequence[str]) -> list[Field]:
    fields = []
    for feature in schema.features:
        separator = ord(feature.separator) if feature.is_list else 0
        if feature.holds_ids:
            fields.append(Field("ids", feature.name, separator))
        else:
            fields.append(Field("numbers", feature.name, separator, feature.width))
        if feature.weights:
            fields.append(Field("id_weights", feature.weights, separator))
    fields += [Field("grade" if schema.graded else "label", name) for name in schema.labels]
    fields += [Field("weight", schema.weight)] if schema.weight else []
    fields += [Field("group", schema.group)] if schema.group else []
    return fields + [Field("text", name) for name in keep]


def paired_fields(schema: Schema, keep: Sequence[str]) -> list[Field]:
    """For the formats that write an id's weight beside it."""
    return [
        one._replace(role="pairs" if schema[one.column].weights else "keys")
        if one.role == "ids"
        else one
        for one in fields_of(schema, keep)
        if one.role != "id_weights"
    ]


def attributes(fields: Sequence[Field]) -> dict[str, Any]:
    """The fields as a parser op takes them."""
    return {f"{name}s": [getattr(one, name) for one in fields] for name in Field._fields}


@dataclass
class TextFile:
    path: Path
    start: int = 0  # Of the first record.
    quote_delimiter: int = 0  # The delimiter's byte, in a format whose cells may be quoted.
    in_order: bool = False  # Whether its records cannot be found from the middle.

    def __post_init__(self) -> None:
        self.size = self.path.stat().st_size
        with self.path.open("rb") as stream:
            self.is_gzip = stream.read(2) == b"\x1f\x8b"
            if self.is_gzip:  # Its last bytes give the size of its last member, modulo 2^32.
                stream.seek(max(self.size - 4, 0))
                stated = int.from_bytes(stream.read(4), "little")
                self.size = stated if stated > self.size else self.size * _GZIP_RATIO

    @classmethod
    def without_bom(cls, path: Path) -> "TextFile":
        file = cls(path)
        file.start = len(codecs.BOM_UTF8) * file.head().startswith(codecs.BOM_UTF8)
        return file

    def pieces(self, piece_bytes: int) -> np.ndarray:
        """[n, 2]: byte ranges that cover the records."""
        if self.is_gzip or self.in_order or self.size - self.start <= piece_bytes:
            return np.array([[self.start, TO_THE_END]])
        begins = np.arange(self.start, self.size, piece_bytes)
        return np.stack([begins, begins + piece_bytes], axis=1)

    def windows(self, pieces: np.ndarray, window_bytes: int) -> Iterator[list[bytes]]:
        """Reads the pieces at once, as blocks of whole records."""
        paths, delimiters = [bytes(self.path)] * len(pieces), [self.quote_delimiter] * len(pieces)
        with plain_errors():
            reader = kernels().zoo_open_text(paths, pieces[:, 0], pieces[:, 1], delimiters)
            while blocks := list(kernels().zoo_read_text(reader, window_bytes).text.numpy()):
                yield blocks

    def blocks(self) -> Iterator[bytes]:
        for blocks in self.windows(np.array([[self.start, TO_THE_END]]), _WINDOW_BYTES):
            yield from blocks

    def head(self, size: int = 1) -> bytes:
        """At least `size` bytes of whole records, if there are as many."""
        return b"".join(next(self.windows(np.array([[self.start, TO_THE_END]]), size), []))


class TextSource(Source):
    def __init__(self, files: Sequence[TextFile]) -> None:
        self.files = list(files)
        self.name = self.name_for([file.path for file in files])
        self._unpacked: dict[int, TextFile] = {}

    @abc.abstractmethod
    def parser(self, schema: Schema, order: Order, keep: Sequence[str]) -> Parser: ...

    def sample_blocks(self) -> list[tuple[TextFile, bytes]]:
        """A few MiB of records, from all over the files where they allow it."""
        chosen = self.files[:: math.ceil(len(self.files) / 16)]
        budget = _SAMPLE_BYTES // len(chosen)
        blocks = []
        for file in chosen:
            pieces = file.pieces(budget // 32)
            spread = np.unique(np.linspace(0, len(pieces) - 1, 32).astype(int))
            blocks += [(file, block) for block in next(file.windows(pieces[spread], budget), [])]
        return blocks

    def estimate_samples(self) -> int:
        blocks = [block for _, block in self.sample_blocks()]
        lines, size = sum(block.count(b"\n") for block in blocks), sum(map(len, blocks))
        return round(sum(file.size for file in self.files) * lines / max(size, 1))

    def units(self, schema: Schema, order: Order, keep: Sequence[str]) -> Units:
        parse = self.parser(schema, order, keep)
        if order.shuffle:
            self._unpack_if_sorted(parse)
        files = [self._unpacked.get(number, file) for number, file in enumerate(self.files)]
        per_file = [file.pieces(_PIECE_BYTES if order.shuffle else file.size) for file in files]
        ranges = np.concatenate(per_file)
        owners = np.repeat(np.arange(len(files)), [len(pieces) for pieces in per_file])
        sizes = np.array([file.size / len(own) for file, own in zip(files, per_file, strict=True)])
        dealt = deal_units(sizes[owners], order)

        plan, owner_of, range_of = tf.constant(dealt), tf.constant(owners), tf.constant(ranges)
        paths = tf.constant([bytes(file.path.absolute()) for file in files])
        names = tf.constant([bytes(file.path) for file in self.files])
        delimiters = tf.constant([file.quote_delimiter for file in files])

        def read(unit: tf.Tensor) -> tf.data.Dataset:
            pieces = tf.boolean_mask(plan[unit], plan[unit] >= 0)
            owner, bounds = tf.gather(owner_of, pieces), tf.gather(range_of, pieces)
            reader = kernels().zoo_open_text(
                tf.gather(paths, owner), bounds[:, 0], bounds[:, 1], tf.gather(delimiters, owner)
            )

            def parse_window(text: tf.Tensor, which: tf.Tensor, offsets: tf.Tensor) -> Batch:
                file = tf.gather(owner, which)
                return parse(text, file, tf.gather(names, file), offsets)

            return (
                tf.data.Dataset.counter()
                .map(lambda _: tuple(kernels().zoo_read_text(reader, _WINDOW_BYTES)))
                .take_while(lambda text, *_: tf.size(text) > 0)
                .prefetch(1)  # Unpacks the next window of a gzip file while this one is parsed.
                .map(parse_window)
            )

        return Units(
            len(dealt), read, is_portable=bool(sizes.max() <= UNIT_BYTES and not self._unpacked)
        )

    def _unpack_if_sorted(self, parse: Parser) -> None:
        """A gzip file is shuffled only within a window, which fails if it is sorted by label."""
        for number, file in enumerate(self.files):
            if not (file.is_gzip and file.size > UNIT_BYTES) or number in self._unpacked:
                continue
            self._unpacked[number] = file
            with plain_errors():
                head = parse([file.head(1 << 20)], [number], [bytes(file.path)], [file.start])
            if np.count_nonzero(np.diff(head.labels, axis=0)) <= 1:
                self._unpacked[number] = self._unpack(file)

    def _unpack(self, file: TextFile) -> TextFile:
        if not hasattr(self, "_folder"):
            self._folder = tempfile.TemporaryDirectory(prefix="zoo-unpacked-")
        path = Path(self._folder.name, str(len(self._unpacked)))
        with atomic(path) as temporary, temporary.open("wb") as stream:
            stream.writelines(TextFile(file.path).blocks())
        return TextFile(path, file.start, file.quote_delimiter, file.in_order)


def parsed_batch(outputs: Sequence[tf.Tensor], schema: Schema, keep: Sequence[str]) -> Batch:
    """A flat Batch from the outputs of a parser op."""
    ids, offsets, id_weights, numbers, labels, weights, groups, kept, _ = outputs
    layout = schema.flat_layout
    numbers.set_shape([None, layout.num_numbers])
    labels.set_shape([None, len(schema.labels)])
    kept.set_shape([None, len(keep)])
    return Batch.of(
        SampleTable(shaped_lists(ids, offsets, id_weights, weighted=layout.weighted), numbers),
        labels=labels,
        weights=tf.reshape(weights, [-1]) if schema.weight else None,
        groups=tf.reshape(groups, [-1]) if schema.group else None,
        kept=kept,
    )
