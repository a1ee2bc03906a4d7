"""A linear model keeps every weight in one Table: of ids, of numbers, and the intercept."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import tensorflow as tf

from zoo.core.errors import InputError
from zoo.data.batch import Batch
from zoo.data.feature import Feature
from zoo.data.numbers import scale_numbers
from zoo.data.schema import Schema
from zoo.embedding.blocks import WIDE, Block, salt_of
from zoo.embedding.embedder import Embedder
from zoo.embedding.optimizers import RowOptimizer
from zoo.embedding.sharding import BlockCopy
from zoo.embedding.table import HOST, Part, Uses
from zoo.ops.ids import text_to_ids
from zoo.ops.library import kernels
from zoo.ops.lists import IdLists

NUMBERS = Feature("(numbers)", "ids")  # A number's id is its name.
INTERCEPT = Feature("(intercept)")  # Every sample has the id 0.


def with_slopes(numbers: Sequence[Feature]) -> list[Feature]:
    """Buckets fit any shape. A slope beside them would only run on past the values in training."""
    return [feature for feature in numbers if not feature.buckets]


def number_names(features: Sequence[Feature]) -> list[str]:
    return [
        f"{feature.name}[{place}]" if feature.is_list else feature.name
        for feature in features
        for place in range(feature.width)
    ]


def number_ids(names: Sequence[str]) -> tf.Tensor:
    return text_to_ids(tf.constant(names, tf.string), rule=1)  # Names are no values to respell.


def _mean_square(batch: Batch, blocks: Sequence[Block]) -> tf.Tensor:
    """Of a sample's values, summed."""
    total = tf.zeros([batch.size])
    for block in blocks:
        lists, rows = block.lists, block.table.num_rows
        squares = (
            tf.square(lists.weights) if lists.weighted else tf.ones_like(lists.values, tf.float32)
        )
        total += block.table.expand(
            tf.math.unsorted_segment_sum(squares, lists.places(rows)[1], rows)
        )
    return tf.reduce_mean(total)


class Learned(NamedTuple):
    logits: tf.Tensor  # Each from before its sample was trained on.
    loss: tf.Tensor
    moved: tf.Tensor


class LinearEmbedder(Embedder):
    def __init__(
        self, schema: Schema, optimizer: RowOptimizer, settings: Any, *, intercept: bool
    ) -> None:
        self.optimizer, self.intercept = optimizer, intercept
        parts = [Part(WIDE, 1, optimizer)]
        if any(feature.project for feature in schema.features):
            raise InputError("`project` is for embeddings, and a linear model has none")
        super().__init__(schema, 1, lambda _: parts, 0, settings)
        if self.frozen:
            raise InputError("`frozen` is for embeddings, and a linear model has none")
        self.table = self.tables[1]
        with tf.device(HOST):
            self.updates = tf.Variable(0, dtype=tf.int64, trainable=False, name="updates")
        self.own_weights = {"updates": self.updates}

    def embedded_features(self, schema: Schema) -> list[Feature]:
        own = [feature.replace(dim=None) for feature in super().embedded_features(schema)]
        return [*own, NUMBERS, INTERCEPT]

    def blocks(self, batch: Batch, schema: Schema) -> list[Block]:
        blocks = super().blocks(batch, schema)
        for table, layout in zip(batch.tables, batch.layouts(schema), strict=True):
            if sloped := with_slopes(layout.number_features):
                numbers = tf.gather(table.numbers, layout.number_columns(sloped), axis=1)
                names = number_names(sloped)
                lists = IdLists(
                    tf.tile(number_ids(names), [table.num_rows]),
                    tf.range(table.num_rows + 1) * len(names),
                    tf.reshape(scale_numbers(numbers, sloped), [-1]),
                )
                blocks.append(Block(table, (NUMBERS,), lists))
        if self.intercept:
            zeros = IdLists(
                tf.zeros([batch.size], tf.int64), tf.range(batch.size + 1), tf.zeros([0])
            )
            blocks.append(Block(batch.tables[0], (INTERCEPT,), zeros))
        return blocks

    def learn(self, batch: Batch, schema: Schema, loss: str, rate: tf.Tensor) -> Learned:
        """Updates the rows where they stand, sample by sample or group by group."""
        pulled, step = self.read_statistics(batch, schema), self.steps.assign_add(1)
        blocks = self.blocks(pulled.batch, pulled.schema)
        copy = (
            BlockCopy(self.table, Uses(*self.locate(blocks)[:3]), step)
            if self.table.is_sharded
            else None
        )
        learned = kernels().zoo_learn_online(
            **self.sample_inputs(batch, blocks),
            table=(copy or self.table).handle,
            groups=batch.groups,
            step=step,
            updates_done=self.updates.read_value(),
            loss=loss,
            learning_rate=rate,
            intercept=self.intercept,
        )
        mean_loss = learned.summed_loss / tf.cast(tf.maximum(batch.size, 1), tf.float32)
        if copy:
            with tf.control_dependencies([mean_loss]):
                overlaps = self.steps.read_value() - step
            # All of a sample's weights correct the same error, and log loss bends less as it falls.
            curvature = _mean_square(batch, blocks) * mean_loss / 4
            changes = self._changes(copy.before, copy.after(), rate)
            copy.merge(changes, overlaps, rate, curvature, list(self.dims).index(INTERCEPT.name))
        self.count_statistics(pulled, step)
        self.updates.assign_add(tf.reshape(learned.updates, []))
        return Learned(tf.reshape(learned.scores, [-1, 1]), mean_loss, learned.moved)

    def _changes(self, before: tf.Tensor, after: tf.Tensor, rate: tf.Tensor) -> tf.Tensor:
        """FTRL's z also holds a pull towards the weights on the way, which a server adds anew."""
        if self.optimizer.name != "ftrl":
            return after - before
        old, new = (
            tf.sqrt(one[:, 1:2] + self.optimizer.initial_accumulator) for one in (before, after)
        )
        pull = tf.math.divide_no_nan(new - old, rate) * before[:, :1]
        return after - before + tf.pad(pull, [(0, 0), (2, 0)])

    def sample_inputs(self, batch: Batch, blocks: Sequence[Block]) -> dict[str, tf.Tensor]:
        """A batch as the ops on linear samples take it."""
        ids, offsets, values = zip(*(block.lists for block in blocks), strict=True)
        names = [feature.vocabulary_name for block in blocks for feature in block.features]
        no_rows = tf.zeros([0], tf.int32)
        return {
            "ids": ids,
            "offsets": offsets,
            "values": values,
            "row_of": [no_rows if b.table.row_of is None else b.table.row_of for b in blocks],
            "labels": batch.labels[:, 0],
            "weights": batch.weights,
            "features": [len(block.features) for block in blocks],
            "salts": [salt_of(name) for name in names],
            "vocabularies": [list(self.dims).index(name) for name in names],
        }
