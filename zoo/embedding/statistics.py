"""Each id's decayed counts of shows and clicks, as numbers for the model."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import tensorflow as tf

from zoo.data.batch import Batch
from zoo.data.feature import Feature
from zoo.data.schema import Schema
from zoo.embedding.blocks import Block, id_blocks, salt_of
from zoo.embedding.optimizers import RowOptimizer
from zoo.embedding.table import Part, Table, Uses
from zoo.ops.dedupe import dedupe
from zoo.ops.pool import Combiner, pool

# Shows, clicks, and the step that they are decayed to.
PART = Part("statistics", 3, RowOptimizer("sgd", 1.0))
_NUMBERS, _LOG_SCALE = 3, 0.25


def with_statistics(schema: Schema) -> Schema:
    """As the model sees it: with a vector `NAME:statistics` for each feature that has them."""
    counted = [feature for feature in schema.features if feature.statistics]
    added = [Feature(f"{f.name}:statistics", "vector", f.table, length=_NUMBERS) for f in counted]
    return schema.replace(features=[*schema.features, *added]) if added else schema


class Reading(NamedTuple):
    """Where a batch's counts go."""

    blocks: list[Block]
    uses: Uses
    half_lives: tf.Tensor


def read_statistics(
    batch: Batch, schema: Schema, table: Any, vocabularies: Sequence[str], steps: tf.Variable
) -> tuple[Batch, Reading]:
    """The batch with the numbers of `with_statistics`: the logs of shows, clicks and their odds."""
    counted, found = [f for f in schema.features if f.statistics], id_blocks(batch, schema)
    blocks = [next(filter(None, (block.select(f.__eq__) for block in found))) for f in counted]
    keys, counts, features, positions = dedupe(
        [block.lists for block in blocks],
        [[salt_of(f"{feature.name}:statistics")] for feature in counted],
        [block.table.samples_per_row() for block in blocks],
    )
    stored, now = table.pull(keys)[0], tf.cast(steps, tf.float32)
    half_lives = tf.gather([float(f.statistics or 1) for f in counted], features)
    decayed = stored[:, :2] * 0.5 ** (tf.maximum(now - stored[:, 2], 0) / half_lives)[:, None]
    shows, clicks = tf.unstack(tf.maximum(decayed, 0), 2, axis=1)
    odds = (1 + clicks) / (1 + tf.maximum(shows - clicks, 0))
    logs = _LOG_SCALE * tf.math.log(tf.stack([1 + shows, 1 + clicks, odds**2], axis=1))

    tables = list(batch.tables)
    for number, index in enumerate(positions):
        home = blocks[number].table
        lists = blocks[number].lists._replace(values=index, weights=tf.zeros([0]))
        blocks[number] = Block(home, blocks[number].features, lists)
        at = next(at for at, one in enumerate(batch.tables) if one is home)
        pooled = pool(logs, lists, [Combiner("mean")], home.num_rows)
        tables[at] = home._replace(numbers=tf.concat([tables[at].numbers, pooled], axis=1))
    numbers = tf.gather([vocabularies.index(f.vocabulary_name) for f in counted], features)
    reading = Reading(blocks, Uses(keys, numbers, counts), half_lives)
    return batch._replace(tables=tuple(tables)), reading


def count_batch(batch: Batch, reading: Reading, table: Table, step: tf.Tensor) -> None:
    """Only once the batch has been scored, so that no sample sees its own label."""
    clicked = tf.minimum(batch.labels[:, 0], 1)
    by_sample = tf.stack([batch.weights, batch.weights * clicked], axis=1)
    counts = tf.zeros([tf.size(reading.uses.keys), 2])
    for block in reading.blocks:
        by_row, home = by_sample, block.table
        if home.row_of is not None:
            by_row = tf.math.unsorted_segment_sum(by_sample, home.row_of, home.num_rows)
        by_item = tf.gather(by_row, block.lists.places(home.num_rows)[1])
        counts = tf.tensor_scatter_nd_add(counts, block.lists.values[:, None], by_item)
    table.add_counts(reading.uses, counts, reading.half_lives, step)
