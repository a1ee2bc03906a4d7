"""The sparse half of a step: dedupe the keys, pull their rows once, push their gradient once."""

import dataclasses
import hashlib
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import tensorflow as tf

from zoo.data.batch import Batch
from zoo.data.schema import Feature, Schema
from zoo.embedding.blocks import Block, id_blocks
from zoo.embedding.frozen import FrozenTable
from zoo.embedding.table import HOST, Part, Table, Uses
from zoo.errors import InputError
from zoo.ops.dedupe import dedupe


def salt_of(vocabulary: str) -> int:
    """A key is id ^ salt, which keeps the vocabularies of one Table apart."""
    digest = hashlib.blake2b(vocabulary.encode(), digest_size=8).digest()
    return int.from_bytes(digest, "little", signed=True)


class Pulled(NamedTuple):
    blocks: list[Block]
    rows: dict[int, list[tf.Tensor]]  # By Table: what the gradient tape watches.
    uses: dict[int, Uses]


class Embedder:
    """A model's Tables, one for each embedding width."""

    def __init__(
        self,
        schema: Schema,
        dim: int,
        parts: Callable[[int], Sequence[Part]],
        seed: int,
        expected_rows: int = 0,
        store: str | None = None,
    ) -> None:
        """`parts` gives the layout of a row for a width; `dim` is the default width."""
        self.dims: dict[str, int] = {}  # By vocabulary, in the order that numbers them.
        embedded = self.embedded_features(schema)
        for name in dict.fromkeys(feature.vocabulary_name for feature in embedded):
            given = {f.dim for f in embedded if f.vocabulary_name == name and f.dim}
            if len(given) > 1:
                raise InputError(f"the vocabulary {name!r} is given the dims {sorted(given)}")
            self.dims[name] = given.pop() if given else dim
        widths = sorted({*self.dims.values()})
        self.frozen = {feature.vocabulary_name for feature in embedded if feature.frozen}
        frozen = [number for number, name in enumerate(self.dims) if name in self.frozen]
        self.tables = {
            width: Table(
                parts(width), seed, expected_rows // len(widths), store=store, frozen=frozen
            )
            for width in widths
        }
        with tf.device(HOST):
            self.steps = tf.Variable(0, dtype=tf.int64, trainable=False, name="steps")

    def embedded_features(self, schema: Schema) -> list[Feature]:
        return [*(f for f in schema.features if f.is_embedded), *schema.cross_features]

    def blocks(self, batch: Batch, schema: Schema) -> list[Block]:
        return id_blocks(batch, schema)

    @property
    def num_rows(self) -> int:
        return sum(len(table) for table in self.tables.values())

    def _locate(self, blocks: Sequence[Block]) -> tuple[list[Block], Uses]:
        """The blocks' distinct keys, and the blocks with positions among those for values."""
        names = [[feature.vocabulary_name for feature in block.features] for block in blocks]
        keys, counts, features, positions = dedupe(
            [block.lists for block in blocks],
            [[salt_of(name) for name in some] for some in names],
            [block.table.samples_per_row() for block in blocks],
        )
        numbers = {name: number for number, name in enumerate(self.dims)}
        vocabularies = tf.gather([numbers[name] for some in names for name in some], features)
        located = [
            dataclasses.replace(block, lists=block.lists._replace(values=index), keys=keys)
            for block, index in zip(blocks, positions, strict=True)
        ]
        return located, Uses(keys, vocabularies, counts)

    def pull(
        self,
        batch: Batch,
        schema: Schema,
        training: bool,
        frozen: Mapping[int, FrozenTable] | None = None,
    ) -> Pulled:
        all_blocks, pulled = self.blocks(batch, schema), Pulled([], {}, {})
        for dim, table in self.tables.items():
            blocks, uses = self._locate(self._of_width(all_blocks, dim))
            rows = (frozen[dim] if frozen else table).pull(uses.keys, training)
            by_part = {part.name: some for part, some in zip(table.parts, rows, strict=True)}
            pulled.blocks.extend(dataclasses.replace(block, rows=by_part) for block in blocks)
            pulled.rows[dim], pulled.uses[dim] = rows, uses
        return pulled

    def _of_width(self, blocks: Sequence[Block], dim: int) -> list[Block]:
        chosen = [block.select(lambda f: self.dims[f.vocabulary_name] == dim) for block in blocks]
        return [block for block in chosen if block]

    def push(self, pulled: Pulled, gradients: Mapping[int, Sequence[tf.Tensor]]) -> tf.Tensor:
        """Takes the gradients of the summed loss, like `pulled.rows`; returns the movement."""
        step = self.steps.assign_add(1)
        moved = tf.constant(0.0)
        for dim, table in self.tables.items():
            moved += table.push(pulled.uses[dim], gradients[dim], step)
        return tf.reshape(moved, [])
