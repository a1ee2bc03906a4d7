"""The sparse half of a step: dedupe the keys, pull their rows once, push their gradient once."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from zoo.core.errors import InputError
from zoo.data.batch import Batch, Located
from zoo.data.feature import Feature
from zoo.data.limits import RowLimits
from zoo.data.schema import Schema
from zoo.embedding import statistics
from zoo.embedding.blocks import VECTOR, Block, id_blocks, salt_of
from zoo.embedding.frozen import FrozenTable
from zoo.embedding.optimizers import RowOptimizer
from zoo.embedding.sharding import new_table
from zoo.embedding.table import HOST, Admission, Part, Uses
from zoo.embedding.upkeep import STATISTICS, Upkeep, limits_by_vocabulary
from zoo.ops.dedupe import dedupe


class Pulled(NamedTuple):
    batch: Batch  # With the numbers of its statistics, which the schema has too.
    schema: Schema
    reading: statistics.Reading | None
    blocks: list[Block]
    rows: dict[int, list[tf.Tensor]]  # By Table: what the gradient tape watches.
    uses: dict[int, Uses]
    # By vocabulary with `project`: where its keys stand among its Table's, and their vectors.
    vectors: dict[str, tuple[tf.Tensor, tf.Tensor]]


class Embedder:
    """A model's Tables, one for each embedding width, and one for statistics.

    The vectors of a feature with `project` are in one more, which goes by their width's negative.
    """

    def __init__(
        self,
        schema: Schema,
        dim: int,
        parts: Callable[[int], Sequence[Part]],
        seed: int,
        settings: Any,
    ) -> None:
        """`parts` gives the layout of a row for a width; `dim` is the default width."""
        self.dims: dict[str, int] = {}  # By vocabulary, in the order that numbers them.
        embedded = self.embedded_features(schema)
        for name in dict.fromkeys(feature.vocabulary_name for feature in embedded):
            given = {f.embed_size for f in embedded if f.vocabulary_name == name and f.embed_size}
            if len(given) > 1:
                raise InputError(f"the vocabulary {name!r} is given the dims {sorted(given)}")
            self.dims[name] = given.pop() if given else dim
        self.frozen = {feature.vocabulary_name for feature in embedded if feature.frozen}
        self.started: set[str] = set()  # The vocabularies that need their `init_from` no more.
        with_ids = [*(f for f in schema.features if f.holds_ids), *schema.cross_features]
        limited = limits_by_vocabulary(
            with_ids, settings if isinstance(settings, RowLimits) else RowLimits()
        )
        limits = {name: limited.get(name) for name in self.dims}
        layouts = {width: parts(width) for width in sorted({*self.dims.values()})}
        if schema.has_statistics:
            layouts[STATISTICS] = [statistics.PART]
        self.tables = {
            width: new_table(
                layout,
                seed,
                getattr(settings, "expected_rows", 0) // len(layouts),
                store=settings.store,
                frozen=[n for n, name in enumerate(self.dims) if name in self.frozen and width],
                admission=_admission(list(limits.values()), settings),
            )
            for width, layout in layouts.items()
        }
        self.upkeep = Upkeep(dict(self.tables), limits)
        self.projected = {f.vocabulary_name: -(f.dim or 0) for f in embedded if f.project}
        for key in sorted({*self.projected.values()}):
            fixed = Part(VECTOR, -key, RowOptimizer("sgd", 0))
            self.tables[key] = new_table([fixed], seed, 0, store=settings.store)
        self.own_weights: dict[str, tf.Variable] = {}  # Stored with the dense ones.
        with tf.device(HOST):
            self.steps = tf.Variable(0, dtype=tf.int64, trainable=False, name="steps")

    def embedded_features(self, schema: Schema) -> list[Feature]:
        return [*(f for f in schema.features if f.is_embedded), *schema.cross_features]

    def blocks(self, batch: Batch, schema: Schema) -> list[Block]:
        return id_blocks(batch, schema)

    @property
    def num_rows(self) -> int:
        return sum(len(table) for dim, table in self.tables.items() if dim > STATISTICS)

    def has_rows(self, vocabulary: str, ids: np.ndarray) -> np.ndarray:
        own = self.dims[vocabulary], self.projected.get(vocabulary)
        return np.any([self.tables[dim].has(ids ^ salt_of(vocabulary)) for dim in own if dim], 0)

    def locate(self, blocks: Sequence[Block]) -> Located:
        names = [[feature.vocabulary_name for feature in block.features] for block in blocks]
        numbers = {name: number for number, name in enumerate(self.dims)}
        keys, counts, vocabularies, positions = dedupe(
            [block.lists for block in blocks],
            [[salt_of(name) for name in some] for some in names],
            [block.table.samples_per_row() for block in blocks],
            [numbers[name] for some in names for name in some],
        )
        pairs = zip(blocks, positions, strict=True)
        lists = tuple(block.lists._replace(values=index) for block, index in pairs)
        return Located(keys, vocabularies, counts, lists)

    def with_keys(self, batch: Batch, schema: Schema) -> Batch:
        """Does the part of a pull that needs no row, so that it can run while another step does."""
        if STATISTICS in self.tables:  # Those are numbers of the batch, and may have buckets.
            return batch
        blocks = self.by_width(self.blocks(batch, schema))
        return batch._replace(located=tuple(map(self.locate, blocks.values())))

    def pull(
        self,
        batch: Batch,
        schema: Schema,
        training: bool,
        frozen: Mapping[int, FrozenTable] | None = None,
    ) -> Pulled:
        pulled = self.read_statistics(batch, schema, frozen)
        by_width = self.by_width(self.blocks(pulled.batch, pulled.schema))
        located = batch.located or map(self.locate, by_width.values())
        for (dim, blocks), found in zip(by_width.items(), located, strict=True):
            table, uses = self.tables[dim], Uses(*found[:3])
            rows = (frozen[dim] if frozen else table).pull(uses.keys, training)
            by_part = {part.name: some for part, some in zip(table.parts, rows, strict=True)}
            pulled.blocks.extend(
                dataclasses.replace(block, lists=lists, rows=by_part, keys=uses.keys)
                for block, lists in zip(blocks, found.lists, strict=True)
            )
            pulled.rows[dim], pulled.uses[dim] = rows, uses
        if frozen:  # An export's rows are projected already.
            return pulled
        for name, key in self.projected.items():
            if own_uses := pulled.uses.get(self.dims[name]):
                places = tf.where(own_uses.vocabularies == [*self.dims].index(name))
                vectors = self.tables[key].pull(tf.gather_nd(own_uses.keys, places))[0]
                pulled.vectors[name] = places, vectors
        return pulled

    def read_statistics(
        self, batch: Batch, schema: Schema, frozen: Mapping[int, FrozenTable] | None = None
    ) -> Pulled:
        """The start of a pull."""
        reading = None
        if STATISTICS in self.tables:
            table = (frozen or self.tables)[STATISTICS]
            batch, reading = statistics.read_statistics(
                batch, schema, table, [*self.dims], self.steps
            )
        return Pulled(batch, statistics.with_statistics(schema), reading, [], {}, {}, {})

    def by_width(self, blocks: Sequence[Block]) -> dict[int, list[Block]]:
        found = {dim: self._of_width(blocks, dim) for dim in self.tables if dim > STATISTICS}
        return {dim: some for dim, some in found.items() if some}

    def _of_width(self, blocks: Sequence[Block], dim: int) -> list[Block]:
        chosen = [block.select(lambda f: self.dims[f.vocabulary_name] == dim) for block in blocks]
        return [block for block in chosen if block]

    def push(self, pulled: Pulled, gradients: Mapping[int, Sequence[tf.Tensor]]) -> tf.Tensor:
        """Takes the gradients of the summed loss, like `pulled.rows`; returns the movement."""
        return self.push_summed([(pulled, gradients)])

    def push_summed(
        self, parts: Sequence[tuple[Pulled, Mapping[int, Sequence[tf.Tensor]]]]
    ) -> tf.Tensor:
        """One step for the parts of a batch. Each may have been pulled on another machine."""
        step = self.steps.assign_add(1)
        moved = tf.constant(0.0)
        for dim in parts[0][0].uses:
            each = [(pulled.uses[dim], gradients[dim]) for pulled, gradients in parts]
            moved += self.tables[dim].push_summed(each, step)
        for pulled, _ in parts:
            self.count_statistics(pulled, step)
        return tf.reshape(moved, [])

    def count_statistics(self, pulled: Pulled, step: tf.Tensor) -> None:
        if pulled.reading:
            statistics.count_batch(pulled.batch, pulled.reading, self.tables[STATISTICS], step)


def _admission(limits: Sequence[RowLimits | None], settings: Any) -> Admission | None:
    if not any(limits):
        return None
    counts = [(one and one.admit_count) or 1 for one in limits]
    probabilities = [(one and one.admit_probability) or 1.0 for one in limits]
    return Admission(counts, probabilities, (max(counts) > 1) * settings.admit_memory_mb << 20)
