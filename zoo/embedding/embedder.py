"""The sparse half of a step: dedupe the keys, pull their rows once, push their gradient once."""

import dataclasses
import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import tensorflow as tf

from zoo.data.batch import Batch, SampleTable
from zoo.data.numbers import bucket_numbers
from zoo.data.schema import Feature, Schema, TableLayout
from zoo.embedding.frozen import FrozenTable
from zoo.embedding.table import HOST, Part, Table
from zoo.errors import InputError
from zoo.ops.dedupe import Deduped, dedupe
from zoo.ops.ids import text_to_ids
from zoo.ops.lists import IdLists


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


@dataclass(frozen=True)
class Pulled:
    blocks: list[Block]
    rows: dict[int, list[tf.Tensor]]  # By Table: what the gradient tape watches.
    keys: dict[int, Deduped]
    vocabularies: dict[int, list[int]]  # By Table: the vocabulary of each deduped feature.


class Embedder:
    """A model's Tables, one for each embedding width."""

    def __init__(
        self,
        schema: Schema,
        dim: int,
        parts: Callable[[int], Sequence[Part]],
        seed: int,
        expected_rows: int = 0,
    ) -> None:
        """`parts` gives the layout of a row for a width; `dim` is the default width."""
        self.dims: dict[str, int] = {}  # By vocabulary, in the order that numbers them.
        embedded = [feature for feature in schema.features if feature.is_embedded]
        for name in dict.fromkeys(feature.vocabulary_name for feature in embedded):
            given = {f.dim for f in embedded if f.vocabulary_name == name and f.dim}
            if len(given) > 1:
                raise InputError(f"the vocabulary {name!r} is given the dims {sorted(given)}")
            self.dims[name] = given.pop() if given else dim
        widths = sorted({*self.dims.values()})
        self.tables = {one: Table(parts(one), seed, expected_rows // len(widths)) for one in widths}
        with tf.device(HOST):
            self.steps = tf.Variable(0, dtype=tf.int64, trainable=False, name="steps")

    @property
    def num_rows(self) -> int:
        return sum(len(table) for table in self.tables.values())

    def pull(
        self,
        batch: Batch,
        schema: Schema,
        training: bool,
        frozen: Mapping[int, FrozenTable] | None = None,
    ) -> Pulled:
        pairs = zip(batch.tables, batch.layouts(schema), strict=True)
        id_blocks = [block for table, layout in pairs for block in _id_blocks(table, layout)]
        numbers = {name: number for number, name in enumerate(self.dims)}
        pulled = Pulled([], {}, {}, {})
        for dim, table in self.tables.items():
            blocks = self._of_width(id_blocks, dim)
            names = [[feature.vocabulary_name for feature in block.features] for block in blocks]
            deduped = dedupe(
                [block.lists for block in blocks],
                [[salt_of(name) for name in some] for some in names],
                [block.table.samples_per_row() for block in blocks],
            )
            rows = (frozen[dim] if frozen else table).pull(deduped.keys, training)
            by_part = {part.name: some for part, some in zip(table.parts, rows, strict=True)}
            pulled.blocks.extend(
                Block(
                    block.table,
                    block.features,
                    block.lists._replace(values=index),
                    by_part,
                    deduped.keys,
                )
                for block, index in zip(blocks, deduped.positions, strict=True)
            )
            pulled.rows[dim], pulled.keys[dim] = rows, deduped
            pulled.vocabularies[dim] = [numbers[name] for some in names for name in some]
        return pulled

    def _of_width(self, blocks: Sequence[Block], dim: int) -> list[Block]:
        chosen = [block.select(lambda f: self.dims[f.vocabulary_name] == dim) for block in blocks]
        return [block for block in chosen if block]

    def push(self, pulled: Pulled, gradients: Mapping[int, Sequence[tf.Tensor]]) -> tf.Tensor:
        """Takes the gradients of the summed loss, like `pulled.rows`; returns the movement."""
        step = self.steps.assign_add(1)
        moved = tf.constant(0.0)
        for dim, table in self.tables.items():
            keys, counts, features, _ = pulled.keys[dim]
            vocabularies = tf.gather(pulled.vocabularies[dim], features)
            moved += table.push(keys, gradients[dim], step, vocabularies, counts)
        return tf.reshape(moved, [])


def _id_blocks(table: SampleTable, layout: TableLayout) -> list[Block]:
    blocks = []
    if layout.id_features:
        blocks.append(Block(table, layout.id_features, _without_padding(table, layout)))
    if bucketed := tuple(feature for feature in layout.number_features if feature.buckets):
        numbers = table.numbers
        if bucketed != layout.number_features:
            numbers = tf.gather(numbers, layout.number_columns(bucketed), axis=1)
        blocks.append(Block(table, bucketed, bucket_numbers(numbers, bucketed)))
    return blocks


def _without_padding(table: SampleTable, layout: TableLayout) -> IdLists:
    paddings = [feature.padding for feature in layout.id_features]
    if all(padding is None for padding in paddings):
        return table.lists
    feature, _ = table.lists.places(table.num_rows)
    is_padded = tf.gather([padding is not None for padding in paddings], feature)
    padding = tf.gather(text_to_ids(tf.constant([one or "" for one in paddings])), feature)
    return table.lists.keep(~is_padded | (table.lists.values != padding))
