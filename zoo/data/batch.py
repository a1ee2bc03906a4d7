"""The structured compressed sample."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import tensorflow as tf

from zoo.data.feature import MAIN
from zoo.data.schema import Schema, TableLayout
from zoo.ops.library import kernels
from zoo.ops.lists import IdLists, append_rows, take_columns, take_lists


class SampleTable(NamedTuple):
    """The features of the samples themselves, or of the users, queries or ads that they share."""

    lists: IdLists
    numbers: tf.Tensor  # [rows, numbers]; NaN where missing
    row_of: tf.Tensor | None = None  # [samples]: each sample's row; None in the main table

    @property
    def num_rows(self) -> tf.Tensor:
        return tf.unstack(tf.shape(self.numbers), 2)[0]  # Indexing takes far longer to trace.

    def expand(self, values: tf.Tensor) -> tf.Tensor:
        """From a row of `values` per row of this table to one per sample."""
        return values if self.row_of is None else tf.gather(values, self.row_of)

    def samples_per_row(self) -> tf.Tensor:
        if self.row_of is None:
            return tf.ones([self.num_rows], tf.int32)
        return tf.math.unsorted_segment_sum(tf.ones_like(self.row_of), self.row_of, self.num_rows)

    def shared(self, layout: TableLayout) -> "SampleTable":
        """From a row per sample to each distinct row once."""
        features = len(layout.id_features)
        firsts, row_of = kernels().zoo_distinct_rows(*self.lists, self.numbers, features)
        firsts.set_shape([None])
        row_of.set_shape([None])
        return self.take(firsts, layout)._replace(row_of=row_of)

    def flat(self, layout: TableLayout) -> "SampleTable":
        """With a row per sample."""
        return self if self.row_of is None else self._replace(row_of=None).take(self.row_of, layout)

    def take(self, samples: tf.Tensor, layout: TableLayout) -> "SampleTable":
        """The rows that these samples use."""
        rows, row_of = samples, None
        if self.row_of is not None:
            rows, row_of = tf.unique(tf.gather(self.row_of, samples))
        single = [at for at, feature in enumerate(layout.id_features) if not feature.is_list]
        lists = take_lists(self.lists, rows, len(layout.id_features), self.num_rows, single)
        return SampleTable(lists, take_columns([self.numbers], rows)[0], row_of)

    def followed_by(self, other: "SampleTable", layout: TableLayout) -> "SampleTable":
        rows = self.num_rows, other.num_rows
        lists = append_rows(self.lists, other.lists, len(layout.id_features), *rows)
        row_of = (
            None if self.row_of is None else tf.concat([self.row_of, other.row_of + rows[0]], 0)
        )
        return SampleTable(lists, tf.concat([self.numbers, other.numbers], 0), row_of)


class Pieces(NamedTuple):
    """The samples' texts as the numbers of their word pieces, end to end."""

    ids: tf.Tensor  # [pieces]
    offsets: tf.Tensor  # [samples + 1]
    types: tf.Tensor  # [pieces]: 1 in a pair's second text; for a tagger, at each token's first

    @classmethod
    def spec(cls) -> "Pieces":
        return cls(*[tf.TensorSpec([None], tf.int32)] * 3)

    def take(self, samples: tf.Tensor) -> "Pieces":
        bounds = (tf.gather(one, samples) for one in (self.offsets, self.offsets[1:]))
        places = tf.ragged.range(*bounds, row_splits_dtype=tf.int32)
        ids, types = (tf.gather(one, places.values) for one in (self.ids, self.types))
        return Pieces(ids, places.row_splits, types)

    def of_type(self, wanted: int) -> "Pieces":
        is_kept = self.types == wanted
        before = tf.pad(tf.cumsum(tf.cast(is_kept, tf.int32)), [[1, 0]])
        ids, types = (tf.boolean_mask(one, is_kept) for one in (self.ids, self.types))
        return Pieces(ids, tf.gather(before, self.offsets), types)

    def followed_by(self, other: "Pieces") -> "Pieces":
        other = other._replace(offsets=other.offsets[1:] + self.offsets[-1])
        return Pieces(*(tf.concat(pair, 0) for pair in zip(self, other, strict=True)))


class Located(NamedTuple):
    """The distinct keys that a batch has in one Table."""

    keys: tf.Tensor
    vocabularies: tf.Tensor
    counts: tf.Tensor  # Of the samples that hold each.
    lists: tuple[IdLists, ...]  # Their values are places among the keys.


class Batch(NamedTuple):
    """Samples, with what they share stored once. Three samples of two users:

        main table        user table           tables[1].row_of
        ad 4              age 31, clicks 7 8   0
        ad 5              age 58, clicks 9     0
        ad 4                                   1

    A flat batch is the case with the main table alone.
    """

    tables: tuple[SampleTable, ...]
    labels: tf.Tensor  # [samples, labels]
    weights: tf.Tensor  # [samples]
    groups: tf.Tensor  # [samples], int64
    kept: tf.Tensor  # [samples, columns]: text that `predict --keep` copies through
    times: tf.Tensor | None = None  # [samples], as text: the event times, if rows expire by them
    text: tf.Tensor | None = None  # [samples]: what the task reads as text, such as tags
    pieces: Pieces | None = None  # Of the schema's `texts`.
    located: tuple[Located, ...] = ()  # By Table, if the reader has found them ahead of the step.

    @classmethod
    def of(
        cls,
        *tables: SampleTable,
        labels: tf.Tensor = None,
        weights: tf.Tensor = None,
        groups: tf.Tensor = None,
        kept: tf.Tensor = None,
    ) -> "Batch":
        size = tables[0].num_rows
        return cls(
            tables,
            tf.zeros([size, 0]) if labels is None else labels,
            tf.ones([size]) if weights is None else weights,
            tf.zeros([size], tf.int64) if groups is None else groups,
            tf.zeros([size, 0], tf.string) if kept is None else kept,
        )

    @classmethod
    def blank(cls, schema: Schema, size: int) -> "Batch":
        """Samples in which every feature is missing."""
        layout = schema.flat_layout
        lists = IdLists.of(tf.zeros([0], tf.int64), tf.zeros([len(layout.id_features) * size]))
        batch = cls.of(SampleTable(lists, tf.fill([size, layout.num_numbers], float("nan"))))
        pieces = Pieces(
            tf.zeros([2 * size], tf.int32), 2 * tf.range(size + 1), tf.tile([0, 1], [size])
        )
        return batch._replace(pieces=pieces) if schema.texts else batch

    @classmethod
    def spec(cls, schema: Schema, keep: Sequence[str]) -> "Batch":
        """The TensorSpecs of a batch with the schema's tables."""

        def of(dtype: tf.DType, *sizes: int) -> tf.TensorSpec:
            return tf.TensorSpec([None, *sizes], dtype)

        def table(layout: TableLayout) -> SampleTable:
            weights = of(tf.float32) if layout.weighted else tf.TensorSpec([0])
            lists = IdLists(of(tf.int64), of(tf.int32), weights)
            row_of = None if layout.name == MAIN else of(tf.int32)
            return SampleTable(lists, of(tf.float32, layout.num_numbers), row_of)

        labels, kept = of(tf.float32, len(schema.labels)), of(tf.string, len(keep))
        return cls(tuple(map(table, schema.layouts)), labels, of(tf.float32), of(tf.int64), kept)

    def tensors(self) -> list[tf.Tensor]:
        """Or their specs. The main table's `row_of` is None, or a spec without a dtype."""
        return tensors_of(self)

    def with_tensors(self, tensors: Sequence[tf.Tensor]) -> "Batch":
        """The opposite of `tensors`, on a Batch or a spec of the same structure."""
        return filled(self, iter(tensors))

    @property
    def size(self) -> tf.Tensor:
        return self.tables[0].num_rows

    def layouts(self, schema: Schema) -> tuple[TableLayout, ...]:
        return (schema.flat_layout,) if len(self.tables) == 1 else schema.layouts

    def take(self, samples: tf.Tensor, schema: Schema) -> "Batch":
        """The chosen samples of a window, with just the shared rows that they use."""
        pairs = zip(self.tables, self.layouts(schema), strict=True)
        tables = tuple(table.take(samples, layout) for table, layout in pairs)
        columns = take_columns([self.labels, self.weights, self.groups], samples)
        texts = self.kept, self.times, self.text
        own = (one if one is None else tf.gather(one, samples) for one in texts)
        return Batch(tables, *columns, *own)._replace(
            pieces=self.pieces and self.pieces.take(samples)
        )

    def split(self, parts: int, schema: Schema, whole_groups: bool) -> list["Batch"]:
        """Into runs of about as many samples, or groups. A group's samples must be adjacent."""
        if parts == 1:
            return [self]
        numbers = tf.unique(self.groups).idx if whole_groups else tf.range(self.size)
        firsts = (numbers[-1] + 1) * tf.range(parts + 1) // parts
        bounds = tf.unstack(tf.searchsorted(numbers, firsts), parts + 1)
        return [self.take(tf.range(*pair), schema) for pair in itertools.pairwise(bounds)]

    def followed_by(self, other: "Batch", schema: Schema) -> "Batch":
        tables = map(SampleTable.followed_by, self.tables, other.tables, self.layouts(schema))
        columns = zip(self[1:5], other[1:5], strict=True)
        pieces = self.pieces and other.pieces and self.pieces.followed_by(other.pieces)
        return Batch(tuple(tables), *(tf.concat(pair, 0) for pair in columns))._replace(
            pieces=pieces
        )


def tensors_of(nested: tuple) -> list[tf.Tensor]:
    return [part for part in tf.nest.flatten(nested) if hasattr(part, "dtype")]


def filled(part: Any, tensors: Iterator[tf.Tensor]) -> Any:
    """Not a closure: one that calls itself is a cycle, which would keep every batch in memory."""
    if not isinstance(part, tuple):
        return next(tensors) if hasattr(part, "dtype") else None
    return getattr(part, "_make", tuple)([filled(one, tensors) for one in part])
