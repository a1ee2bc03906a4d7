"""What all text formats share: byte ranges as work units, read by ops."""

import abc
import copy
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from zoo.core.mirror import url_of
from zoo.core.settings import ID_RULE
from zoo.data.bad_rows import BadRow
from zoo.data.batch import Batch, SampleTable
from zoo.data.cells import class_ids
from zoo.data.formats.text_file import WINDOW_BYTES, TextFile
from zoo.data.schema import Schema
from zoo.data.source import Source, Units
from zoo.data.units import PIECES_PER_UNIT, UNIT_BYTES, Order, deal_units
from zoo.ops.library import kernels, plain_errors
from zoo.ops.lists import shaped_lists

_PIECE_BYTES = UNIT_BYTES // PIECES_PER_UNIT
_SAMPLE_BYTES = 4 << 20

# Takes the numbers of some blocks' files, and then what every parser op takes. Gives its outputs.
Parser = Callable[..., Any]


class Field(NamedTuple):
    """One use of a column; ops/core/fields.h lists the roles."""

    role: str
    column: str
    separator: int = 0
    width: int = 1
    tidy: bool = False
    id_rule: int = ID_RULE
    classes: Sequence[int] = ()  # The ids of their names.
    splits_items: bool = False
    is_bag: bool = False


def fields_of(schema: Schema, keep: Sequence[str]) -> list[Field]:
    fields = []
    for feature in schema.features:
        separator = ord(feature.separator) if feature.is_list else 0
        _, tidy, splits = feature.syntax(schema.id_rule)
        if feature.holds_ids:
            is_bag = feature.kind == "ids" and feature.combiner != "concat" and not feature.weights
            listed = Field("ids", feature.name, separator, tidy=tidy)
            fields.append(listed._replace(splits_items=splits, is_bag=is_bag))
        else:
            fields.append(Field("numbers", feature.name, separator, feature.width, tidy))
        if feature.weights:
            fields.append(Field("id_weights", feature.weights, separator, tidy=tidy))
    for target in schema.label_targets:
        classes = class_ids(target.named_classes or target.classes).tolist()
        role = "named" if target.positive else target.kind
        fields.append(Field(role, target.name, width=len(classes) or 1, classes=classes))
    fields += [Field("weight", schema.weight)] if schema.weight else []
    fields += [Field("group", schema.group)] if schema.group else []
    joints = {feature.name: feature.separator for feature in schema.features}
    fields += [Field("text", name, ord(joints.get(name, "|"))) for name in keep]
    return [one._replace(id_rule=schema.id_rule) for one in fields]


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
    names = ("roles", "columns", "separators", "widths", "tidy", "id_rules")
    by_field = {name: [one[at] for one in fields] for at, name in enumerate(names)}
    by_field["splits_items"] = [one.splits_items for one in fields]
    by_field["bags"] = [one.is_bag for one in fields]
    return by_field | {"classes": [id for one in fields for id in one.classes]}


class TextSource(Source):
    def __init__(self, files: Sequence[TextFile]) -> None:
        self.files = list(files)
        self.name = self.name_for([file.name for file in files])
        self._unpacked: dict[int, TextFile] = {}

    @abc.abstractmethod
    def parser(self, schema: Schema, order: Order, keep: Sequence[str]) -> Parser: ...

    def holding(self, records: bytes) -> "TextSource":
        self.sample()
        other = copy.copy(self)
        other.files, other._checked = [self.files[0].holding(records)], frozenset()
        other.opened_by = None
        return other

    def sample_blocks(self) -> list[tuple[TextFile, bytes]]:
        """A few MiB of records, from all over the files where they allow it."""
        chosen = self.files[:: math.ceil(len(self.files) / 16)]
        budget = _SAMPLE_BYTES // len(chosen)
        return [(file, block) for file in chosen for block in file.spread_blocks(budget)]

    def sample_text(self) -> str:
        return "\n".join(file.decode(block) for file, block in self.sample_blocks())

    @property
    def _strictness(self) -> dict[str, bool]:
        return {"needs_utf8": self.files[0].needs_utf8, "skips_bad": bool(self.tolerance)}

    def _parse_block(
        self, parse: Parser, number: int, block: bytes, start: int, **rules: bool
    ) -> Any:
        file, options = self.files[number], self._strictness | rules
        with plain_errors():
            return parse(
                [number], [block], [bytes(file.path)], [start], [bytes(file.name)], **options
            )

    def bad_rows(self, schema: Schema, order: Order, keep: Sequence[str]) -> Iterator[BadRow]:
        parse = self.parser(schema, order, keep)
        for number, file in enumerate(self.files):
            start, line = file.start, 1 + file.count(next(file.blocks(0), b"")[: file.start])
            for block in file.blocks():
                parsed = self._parse_block(parse, number, block, start, skips_bad=True)
                found = (one.numpy() for one in parsed[-3:])
                for at, text, cause in zip(*found, strict=True):
                    yield BadRow(str(file.name), line + at, cause.decode(), file.as_text(text))
                start, line = start + len(block), line + file.count(block)

    def estimate_samples(self) -> int:
        blocks = [block for _, block in self.sample_blocks()]
        lines, size = sum(map(self.files[0].count, blocks)), sum(map(len, blocks))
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
        names = tf.constant([bytes(file.name) for file in files])
        delimiters = tf.constant([file.quote_delimiter for file in files])

        def read(unit: tf.Tensor) -> tf.data.Dataset:
            pieces = tf.boolean_mask(plan[unit], plan[unit] >= 0)
            owner, bounds = tf.gather(owner_of, pieces), tf.gather(range_of, pieces)
            reader = kernels().zoo_open_text(
                tf.gather(paths, owner), bounds[:, 0], bounds[:, 1], tf.gather(delimiters, owner)
            )

            def parse_window(text: tf.Tensor, which: tf.Tensor, offsets: tf.Tensor) -> Batch:
                file = tf.gather(owner, which)
                places = tf.gather(paths, file), offsets, tf.gather(names, file)
                return parsed_batch(parse(file, text, *places, **self._strictness), schema, keep)

            return (
                tf.data.Dataset.counter()
                .map(lambda _: tuple(kernels().zoo_read_text(reader, WINDOW_BYTES)))
                .take_while(lambda text, *_: tf.size(text) > 0)
                .prefetch(1)  # Unpacks the next window of a gzip file while this one is parsed.
                .map(parse_window)
            )

        are_shared = all(file.path == file.name and not url_of(file.path) for file in files)
        return Units(len(dealt), read, are_shared and bool(sizes.max() <= UNIT_BYTES), are_shared)

    def _unpack_if_sorted(self, parse: Parser) -> None:
        """A gzip file is shuffled only within a window, which fails if it is sorted by label."""
        for number, file in enumerate(self.files):
            if not (file.is_gzip and file.size > UNIT_BYTES) or number in self._unpacked:
                continue
            self._unpacked[number] = file
            head = self._parse_block(parse, number, file.head(1 << 20), file.start)
            if np.count_nonzero(np.diff(head.labels, axis=0)) <= 1:
                self._unpacked[number] = file.unpacked()


def parsed_batch(outputs: Sequence[tf.Tensor], schema: Schema, keep: Sequence[str]) -> Batch:
    """A flat Batch from the outputs of a parser op."""
    ids, offsets, id_weights, numbers, labels, weights, groups, kept = outputs[:8]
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
