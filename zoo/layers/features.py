"""What a model's `call` gets: the embedded features of a batch."""

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import tensorflow as tf

from zoo.core.errors import InputError
from zoo.data.batch import Batch, Pieces, SampleTable
from zoo.data.feature import Feature
from zoo.data.numbers import scale_numbers
from zoo.data.schema import Schema
from zoo.data.tensors import checked
from zoo.embedding.blocks import EMBEDDING, Block, salt_of
from zoo.ops.add_up import add_up
from zoo.ops.library import using_twins
from zoo.ops.lists import runs
from zoo.ops.pool import Combiner, pool, take_rows


class Piece(NamedTuple):
    """Some of the model's input columns, at the size of the sample table that they live in."""

    table: SampleTable
    values: tf.Tensor  # [rows, len(columns)]
    columns: list[int]  # Where they stand in `Features.concat()`.


@dataclass(frozen=True)
class History:
    """Sequences as they are stored: unpadded, and once for all the samples that share them."""

    keys: tf.Tensor  # [items, dim]: the embeddings
    ids: tf.Tensor  # [items]
    offsets: tf.Tensor  # [histories + 1]: where each one's items start
    row_of: tf.Tensor  # [samples]: each one's history

    @property
    def lengths(self) -> tf.Tensor:
        """Of each sample's history."""
        return tf.gather(self.offsets[1:] - self.offsets[:-1], self.row_of)

    def sample_items(self) -> tf.RaggedTensor:
        """For each sample, the rows of `keys` that its history has."""
        starts = tf.gather(self.offsets, self.row_of)
        return tf.ragged.range(starts, starts + self.lengths, row_splits_dtype=tf.int32)

    def sample_ids(self) -> tf.RaggedTensor:
        places = self.sample_items()
        return places.with_values(tf.gather(self.ids, places.values))


@dataclass(frozen=True)
class Objective:
    """Lets a layer add losses on the labels. They are trained on, but not shown."""

    summed_loss: Callable[[tf.Tensor], tf.Tensor]  # The task's, of some logits.
    weights: tf.Tensor  # [samples]
    added: list[tf.Tensor] = field(default_factory=list)  # Each is a sum over the batch.


class Features:
    """Pooled embeddings and scaled numbers. Nothing is computed until it is asked for.

    features.concat()         [samples, width]: everything, side by side
    features["user"]          [samples, dim]: one feature
    features.stacked()        [samples, fields, dim]: the embeddings
    features.select("a", "b") the Features of just those; `without` is the opposite
    features.history("seen")  a sequence's items, unpooled

    The layers in `zoo.layers` take Features whole, and then work once per shared row.
    Tensors that `call` puts in `notes` come out of `predict_batches` beside the score.
    """

    def __init__(
        self,
        schema: Schema,
        batch: Batch,
        blocks: Sequence[Block],
        chosen: Sequence[Feature] | None = None,
        num_logits: int = 1,
        objective: Objective | None = None,
    ) -> None:
        self.num_logits, self.objective = num_logits, objective  # The latter only in training.
        self.schema, self._batch, self.blocks = schema, batch, blocks
        self._chosen = (
            (*schema.features, *schema.cross_features) if chosen is None else tuple(chosen)
        )
        self.notes: dict[str, tf.Tensor] = {}

    def __repr__(self) -> str:
        return f"Features({', '.join(feature.name for feature in self._chosen)})"

    def select(self, *names: str) -> "Features":
        """The Features of just these names."""
        chosen = [self._named(name) for name in names]
        parts = (block.select(lambda feature: feature.name in names) for block in self.blocks)
        blocks = [block for block in parts if block]
        return Features(self.schema, self._batch, blocks, chosen, self.num_logits, self.objective)

    def without(self, *names: str) -> "Features":
        """The Features of all but these names."""
        dropped = [self._named(name) for name in names]
        return self.select(*(feature.name for feature in self._chosen if feature not in dropped))

    def of_part(self, part: str) -> "Features":
        """The same features, with another part of each id's row for its embedding."""
        blocks = [replace(block, rows={EMBEDDING: block.rows[part]}) for block in self.blocks]
        rest = self._chosen, self.num_logits, self.objective
        return Features(self.schema, self._batch, blocks, *rest)

    def _named(self, name: str) -> Feature:
        crosses = {feature.name: feature for feature in self.schema.cross_features}
        return crosses.get(name) or self.schema[name]

    def __getitem__(self, name: str) -> tf.Tensor:
        """[samples, width]. For a bucketed number: its bucket's embedding, then the number."""
        return self.select(name).concat()

    def history(self, *names: str) -> History:
        """The items of a list, not pooled.

        Args:
            *names: One list, or parallel ones such as items and their categories, whose embeddings
                then stand side by side.
        """
        blocks = [block for name in names for block in self.select(name).blocks]
        if len(blocks) != len(names) or any(one.table is not blocks[0].table for one in blocks):
            raise InputError(f"{', '.join(names)} must be lists of ids in one sample table")
        table, first, keys = blocks[0].table, blocks[0], []
        for name, block in zip(names, blocks, strict=True):
            parallel = block.lists.offsets == first.lists.offsets
            cause = f"a list is not as long as that of `{names[0]}`"
            items = checked(block.lists.values, parallel, name, cause)
            keys.append(take_rows(block.rows[EMBEDDING], items, block.lists.weights))
        salt = tf.constant(salt_of(first.features[0].vocabulary_name), tf.int64)
        ids = tf.bitwise.bitwise_xor(tf.gather(first.keys, first.lists.values), salt)
        row_of = tf.range(table.num_rows) if table.row_of is None else table.row_of
        return History(tf.concat(keys, axis=1), ids, first.lists.offsets, row_of)

    @property
    def pieces_of_text(self) -> Pieces:
        assert self._batch.pieces, "the schema has no `texts`"
        return self._batch.pieces

    @property
    def num_samples(self) -> tf.Tensor:
        return self._batch.size

    @property
    def width(self) -> int:
        return sum(map(len, self._columns.values()))

    @property
    def column_names(self) -> list[str]:
        """Of `concat()`."""
        named = self._columns.items()
        return [f"{key} {place}" for key, columns in named for place in range(len(columns))]

    @property
    def field_names(self) -> list[str]:
        """Of `stacked()`."""
        return self.column_names[: self.width - len(self.number_names) : self.dim]

    @property
    def number_names(self) -> list[str]:
        """Of the columns at the end of `concat()`."""
        embedded = sum(len(some) for (_, is_row), some in self._columns.items() if is_row)
        return self.column_names[embedded:]

    def concat(self) -> tf.Tensor:
        """The ids' embeddings, then the buckets', then the numbers; each in the schema's order."""
        return self._side_by_side(self.pieces)

    def stacked(self) -> tf.Tensor:
        """The embeddings, [samples, fields, dim]. They must have one width."""
        dim = self.dim
        joined = self._side_by_side(self.embeddings)
        return tf.reshape(joined, [-1, joined.shape[1] // dim, dim])

    @property
    def dim(self) -> int:
        """The width that all the embeddings have."""
        dims = sorted({block.rows[EMBEDDING].shape[1] for block in self.blocks})
        if len(dims) != 1:
            raise InputError(f"this model needs embeddings of one width, and has {dims or 'none'}")
        return dims[0]

    @property
    def pieces(self) -> list[Piece]:
        return self.embeddings + self.numbers

    @functools.cached_property
    def embeddings(self) -> list[Piece]:
        return [self._pooled(block) for block in self.blocks]

    def _pooled(self, block: Block) -> Piece:
        combiners = [Combiner(f.combiner if f.is_list else "sum", f.width) for f in block.features]
        pooled = pool(block.rows[EMBEDDING], block.lists, combiners, block.table.num_rows)
        return Piece(block.table, pooled, self._columns_of(block))

    def _columns_of(self, block: Block) -> list[int]:
        return [column for f in block.features for column in self._columns[f.name, True]]

    @functools.cached_property
    def _lookups(self) -> tuple[list[Block], list[Piece]]:
        """`embeddings`, for the fused ops, which read a sample's own single id from its row as it
        was pulled: the blocks of those ids, and the others' pieces."""
        if using_twins():
            return [], self.embeddings
        lookups, pieces = [], []
        for block in self.blocks:
            is_plain = block.table.row_of is None and not block.lists.weighted
            singles = {f for f in block.features if is_plain and not f.is_list and f.width == 1}
            if own := block.select(singles.__contains__):
                lookups.append(own)
            if rest := block.select(({*block.features} - singles).__contains__):
                pieces.append(self._pooled(rest))
        return lookups, pieces

    @functools.cached_property
    def numbers(self) -> list[Piece]:
        pieces = []
        for table, layout in zip(self._batch.tables, self._batch.layouts(self.schema), strict=True):
            if chosen := tuple(f for f in layout.number_features if f in self._chosen):
                values = table.numbers
                if chosen != layout.number_features:
                    values = tf.gather(values, layout.number_columns(chosen), axis=1)
                columns = [column for f in chosen for column in self._columns[f.name, False]]
                pieces.append(Piece(table, scale_numbers(values, chosen), columns))
        return pieces

    @functools.cached_property
    def _columns(self) -> dict[tuple[str, bool], range]:
        """By name, and by whether embedded. It does not depend on where the features live."""
        dims = {f.name: b.rows[EMBEDDING].shape[1] for b in self.blocks for f in b.features}
        ordered = sorted(self._chosen, key=lambda feature: not feature.holds_ids)
        widths = {(f.name, True): f.width * dims[f.name] for f in ordered if f.is_embedded}
        widths |= {(f.name, False): f.width for f in ordered if not f.holds_ids}
        bounds = itertools.pairwise(itertools.accumulate(widths.values(), initial=0))
        return {key: range(*bound) for key, bound in zip(widths, bounds, strict=True)}

    def total(self, terms: Sequence[tuple[SampleTable, tf.Tensor]], width: int) -> tf.Tensor:
        """Adds up [rows, width] terms within each sample table, and only then expands them."""
        sums = []
        for table in self._batch.tables:
            if own := [values for home, values in terms if home is table]:
                sums.append(table.expand(tf.add_n(own)))
        return tf.add_n(sums) if sums else tf.zeros([self.num_samples, width])

    def _side_by_side(self, pieces: Sequence[Piece]) -> tf.Tensor:
        by_start: dict[int, tf.Tensor] = {}
        for piece in pieces:
            stretches = runs(piece.columns)
            sizes = [end - start for start, end in stretches]
            values = piece.table.expand(piece.values)
            split = tf.split(values, sizes, axis=1) if len(sizes) > 1 else [values]
            by_start |= {start: some for (start, _), some in zip(stretches, split, strict=True)}
        if not by_start:
            return tf.zeros([self.num_samples, 0])
        return tf.concat([by_start[start] for start in sorted(by_start)], axis=1)


def added_up(
    blocks: Sequence[Block], part: str, *, squares: bool = False
) -> Iterator[tuple[SampleTable, list[tf.Tensor]]]:
    """`add_up` on a part of the rows, once for the blocks of each sample table and Table."""
    alike: dict[tuple[int, int], list[Block]] = {}
    for block in blocks:
        alike.setdefault((id(block.table), id(block.rows[part])), []).append(block)
    for some in alike.values():
        table, rows = some[0].table, some[0].rows[part]
        lists, sizes = [b.lists for b in some], [len(b.features) for b in some]
        yield table, add_up(rows, lists, sizes, table.num_rows, squares=squares)


def name_axis(weight: tf.Variable, axis: int, names: Sequence[str]) -> None:
    """Says which input each entry belongs to, so that a warm start can add and remove features."""
    weight.axis_names = {**getattr(weight, "axis_names", {}), axis: tuple(names)}


def rows_of(kernel: tf.Tensor, pieces: Sequence[Piece]) -> list[tf.Tensor]:
    """For each piece, the rows of `kernel` that belong to its columns."""
    per_piece = [runs(piece.columns) for piece in pieces]
    stretches = sorted(itertools.chain(*per_piece))
    sizes = [end - start for start, end in stretches]
    split = dict(zip(stretches, tf.split(kernel, sizes) if sizes else [], strict=True))
    return [tf.concat([split[stretch] for stretch in own], axis=0) for own in per_piece]
