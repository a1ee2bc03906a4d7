"""Moves features between a Batch's sample tables, and shuffles samples without parting them."""

from collections.abc import Sequence
from typing import NamedTuple

import tensorflow as tf

from zoo.data.batch import Batch, SampleTable
from zoo.data.feature import MAIN
from zoo.data.schema import Schema, TableLayout
from zoo.ops.lists import concat_lists


class Laid(NamedTuple):
    """A sample table, and which features it holds."""

    table: SampleTable
    layout: TableLayout


def arrange(given: Sequence[Laid], schema: Schema) -> tuple[SampleTable, ...]:
    """The schema's tables, from the same features in any tables. `given` starts with a main one."""
    tables = []
    for layout in schema.layouts:
        names = {feature.name for feature in layout.features}
        parts = [
            _select(laid, [f.name for f in laid.layout.features if f.name in names])
            for laid in given
        ]
        parts = [part for part in parts if part.layout.features] or parts[:1]
        if layout.name == MAIN or len(parts) > 1 or parts[0].table.row_of is None:
            parts = [_side_by_side(parts)]
        table = _select(parts[0], [feature.name for feature in layout.features]).table
        is_placed = layout.name == MAIN or table.row_of is not None
        tables.append(table if is_placed else table.shared(layout))
    return tuple(tables)


def compress(batch: Batch, schema: Schema) -> Batch:
    """A flat batch with each distinct row of the schema's shared tables stored once."""
    if len(batch.tables) == len(schema.layouts):
        return batch
    return batch._replace(tables=arrange([Laid(batch.tables[0], schema.flat_layout)], schema))


def with_features_of(batch: Batch, donors: tf.Tensor, names: Sequence[str], flat: Schema) -> Batch:
    """A flat batch in which sample i has these features of sample `donors[i]`."""
    laid = Laid(batch.tables[0], flat.flat_layout)
    kept = _select(laid, [f.name for f in flat.features if f.name not in names])
    table, layout = _select(laid, names)
    return batch._replace(tables=arrange([kept, Laid(table._replace(row_of=donors), layout)], flat))


def _select(laid: Laid, names: Sequence[str]) -> Laid:
    table, layout = laid
    by_name = {feature.name: feature for feature in layout.features}
    chosen = TableLayout.of(layout.name, [by_name[name] for name in names])
    slots = [layout.id_features.index(feature) for feature in chosen.id_features]
    lists = table.lists.select(slots, len(layout.id_features), table.num_rows)
    if not chosen.weighted:
        lists = lists._replace(weights=tf.zeros([0]))
    numbers = table.numbers
    if chosen.number_features != layout.number_features:
        columns = tf.constant(layout.number_columns(chosen.number_features), tf.int32)
        numbers = tf.gather(numbers, columns, axis=1)
    return Laid(SampleTable(lists, numbers, table.row_of), chosen)


def _side_by_side(parts: Sequence[Laid]) -> Laid:
    tables = [table.flat(layout) for table, layout in parts]
    lists = concat_lists([table.lists for table in tables])
    features = [feature for _, layout in parts for feature in layout.features]
    joined = SampleTable(lists, tf.concat([table.numbers for table in tables], axis=1))
    return Laid(joined, TableLayout.of(MAIN, features))


def shuffled_samples(window: Batch, longest_run: int, seed: tf.Tensor) -> tf.Tensor:
    """A permutation that keeps together the runs of samples that share a row.

    Of several shared tables, it follows the one whose runs spare the most values.
    """
    samples = tf.range(window.size)
    if len(window.tables) == 1:
        return tf.random.experimental.stateless_shuffle(samples, seed)
    repeats, savings = [], []
    for table in window.tables[1:]:
        repeats.append((table.row_of == tf.roll(table.row_of, 1, 0)) & (samples > 0))
        row_size = (tf.size(table.lists.values) + tf.size(table.numbers)) / table.num_rows
        savings.append(row_size * tf.math.count_nonzero(repeats[-1], dtype=tf.float64))
    continues = tf.gather(tf.stack(repeats), tf.argmax(tf.stack(savings)))
    run = tf.cumsum(tf.cast(~continues, tf.int32)) - 1
    place_in_run = samples - tf.gather(tf.boolean_mask(samples, ~continues), run)
    starts = tf.boolean_mask(samples, place_in_run % longest_run == 0)
    ends = tf.concat([starts[1:], [window.size]], 0)
    order = tf.random.experimental.stateless_shuffle(tf.range(tf.size(starts)), seed)
    return tf.ragged.range(tf.gather(starts, order), tf.gather(ends, order)).values
