"""The ids of a batch that have rows: its features', its numbers' buckets, and its crosses."""

import dataclasses
import functools
import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import tensorflow as tf

from zoo.data.batch import Batch, SampleTable
from zoo.data.feature import Feature
from zoo.data.numbers import bucket_numbers, signed_log
from zoo.data.schema import Schema, TableLayout
from zoo.ops.crosses import cross
from zoo.ops.ids import text_to_ids
from zoo.ops.lists import IdLists, concat_lists, take_lists

EMBEDDING, WIDE, VECTOR = "embedding", "wide", "vector"  # The parts of a row.


def salt_of(vocabulary: str) -> int:
    """A key is id ^ salt, which keeps the vocabularies of one Table apart."""
    digest = hashlib.blake2b(vocabulary.encode(), digest_size=8).digest()
    return int.from_bytes(digest, "little", signed=True)


@dataclass(frozen=True)
class Block:
    """Features of one sample table that have their rows in one Table.

    Once pulled, the values of `lists` point into `rows`, which has each part's weights by name,
    and into `keys`.
    """

    table: SampleTable
    features: tuple[Feature, ...]
    lists: IdLists
    rows: Mapping[str, tf.Tensor] = dataclasses.field(default_factory=dict)
    keys: tf.Tensor | None = None

    def select(self, wanted: Callable[[Feature], bool]) -> "Block | None":
        slots = [slot for slot, feature in enumerate(self.features) if wanted(feature)]
        if not slots:
            return None
        lists = self.lists.select(slots, len(self.features), self.table.num_rows)
        return dataclasses.replace(
            self, features=tuple(self.features[i] for i in slots), lists=lists
        )


def id_blocks(batch: Batch, schema: Schema) -> list[Block]:
    pairs = zip(batch.tables, batch.layouts(schema), strict=True)
    blocks = [
        block for table, layout in pairs for block in _own_blocks(table, layout, schema.id_rule)
    ]
    return blocks + _crossed_blocks(batch, schema, blocks)


def _own_blocks(table: SampleTable, layout: TableLayout, id_rule: int) -> list[Block]:
    blocks = []
    if layout.id_features:
        lists = _scaled(_without_padding(table, layout, id_rule), table, layout)
        blocks.append(Block(table, layout.id_features, lists))
    if bucketed := tuple(feature for feature in layout.number_features if feature.buckets):
        numbers = table.numbers
        if bucketed != layout.number_features:
            numbers = tf.gather(numbers, layout.number_columns(bucketed), axis=1)
        blocks.append(Block(table, bucketed, bucket_numbers(numbers, bucketed)))
    return blocks


def _without_padding(table: SampleTable, layout: TableLayout, id_rule: int) -> IdLists:
    paddings = [feature.padding for feature in layout.id_features]
    if all(padding is None for padding in paddings):
        return table.lists
    feature, _ = table.lists.places(table.num_rows)
    is_padded = tf.gather([padding is not None for padding in paddings], feature)
    padding = tf.gather(text_to_ids(tf.constant([one or "" for one in paddings]), id_rule), feature)
    return table.lists.keep(~is_padded | (table.lists.values != padding))


def _scaled(lists: IdLists, table: SampleTable, layout: TableLayout) -> IdLists:
    logs = [feature.scale == "log" for feature in layout.id_features]
    if not (any(logs) and lists.weighted):
        return lists
    spreads = [feature.spread or 1.0 for feature in layout.id_features]
    if all(logs) and len({*spreads}) == 1:
        return lists._replace(weights=signed_log(lists.weights) / spreads[0])
    feature = lists.places(table.num_rows)[0]
    scaled = signed_log(lists.weights) / tf.gather(spreads, feature)
    return lists._replace(weights=tf.where(tf.gather(logs, feature), scaled, lists.weights))


def _crossed_blocks(batch: Batch, schema: Schema, blocks: Sequence[Block]) -> list[Block]:
    """A cross of one shared table's features is made at that table's size."""

    def alone(name: str) -> Block:
        return next(filter(None, (block.select(lambda f: f.name == name) for block in blocks)))

    def lists_at(home: SampleTable, side: Block) -> IdLists:
        if side.table is home:
            return side.lists
        return take_lists(side.lists, side.table.row_of, 1, side.table.num_rows)

    by_home: dict[int, list[Block]] = {}
    for names, feature in zip(schema.crosses, schema.cross_features, strict=True):
        sides = [alone(name) for name in names]
        home = sides[0].table
        home = home if all(side.table is home for side in sides) else batch.tables[0]
        lists = functools.reduce(cross, [lists_at(home, side) for side in sides])
        by_home.setdefault(id(home), []).append(Block(home, (feature,), lists))
    return [
        Block(
            some[0].table,
            tuple(block.features[0] for block in some),
            concat_lists([block.lists for block in some]),
        )
        for some in by_home.values()
    ]
