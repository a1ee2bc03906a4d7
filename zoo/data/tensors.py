"""Dicts of tensors as a Batch, for `tf.data` input and for the export."""

import itertools
from collections.abc import Mapping, Sequence
from typing import TypeAlias

import tensorflow as tf

from zoo.core.errors import InputError
from zoo.core.settings import ID_RULE
from zoo.data import cells
from zoo.data.batch import Batch, SampleTable
from zoo.data.feature import MAIN, Feature, ListSyntax
from zoo.data.schema import Schema, TableLayout
from zoo.data.source import require_columns
from zoo.data.targets import NOT_A, NOT_NAMED, Target
from zoo.ops.ids import text_to_ids
from zoo.ops.library import marked
from zoo.ops.list_text import may_split, split_lists
from zoo.ops.lists import IdLists, concat_lists

Column: TypeAlias = tf.Tensor | tf.RaggedTensor | tf.SparseTensor
Columns = Mapping[str, Column]


def encode_columns(columns: Columns, schema: Schema) -> Batch:
    """Any `texts` are its kept columns."""
    require_columns([*schema.columns, *schema.texts], list(columns))
    texts = [_scalars(name, columns[name]) for name in schema.texts]
    if any(text.dtype != tf.string for text in texts):
        raise InputError(f"{' and '.join(schema.texts)} must be of the type string")
    if schema.features:
        table = encode_table(columns, schema.flat_layout, schema.id_rule)
    else:
        table = Batch.blank(schema, tf.size(texts[0])).tables[0]
    labels = [to_labels(_scalars(one.name, columns[one.name]), one) for one in schema.label_targets]
    weights = groups = None
    if schema.weight:
        weights = _floats(_scalars(schema.weight, columns[schema.weight]))
        fine = (weights >= 0) & tf.math.is_finite(weights)
        weights = checked(weights, fine, schema.weight, f"a value {cells.NOT_A_WEIGHT}")
    if schema.group:
        keys = _scalars(schema.group, columns[schema.group])
        ids, present = _ids(_exact(schema.group, keys), schema.id_rule)
        groups = tf.where(present, ids, text_to_ids([""]))
    stacked = tf.stack(labels, axis=1) if labels else None
    return Batch.of(
        table,
        labels=stacked,
        weights=weights,
        groups=groups,
        kept=tf.stack(texts, 1) if texts else None,
    )


def encode_shared(columns: Columns, schema: Schema) -> Batch:
    """The columns of each shared table have one row for all the samples, or a row for each."""
    layouts = [layout for layout in schema.layouts if layout.features]
    tables = [encode_table(columns, layout, schema.id_rule) for layout in layouts]
    if layouts[0].name != MAIN:
        rows = tf.reduce_max([table.num_rows for table in tables])
        tables.insert(0, SampleTable(concat_lists([]), tf.zeros([rows, 0])))
    main, *shared = tables
    for at, (table, layout) in enumerate(zip(shared, schema.layouts[1:], strict=True)):
        fits = (table.num_rows == 1) | (table.num_rows == main.num_rows)
        row_of = tf.minimum(tf.range(main.num_rows), table.num_rows - 1)
        cause = "it needs one row, or one for each candidate"
        shared[at] = table._replace(row_of=checked(row_of, fits, layout.features[0].name, cause))
    return Batch.of(main, *shared)


def encode_table(columns: Columns, layout: TableLayout, rule: int) -> SampleTable:
    rows = _num_rows(columns[layout.features[0].name])
    parts = []
    # Neighbours of one type are converted together, which keeps a request's graph small.
    for (is_list, _), group in itertools.groupby(
        layout.id_features, lambda feature: (feature.is_list, columns[feature.name].dtype)
    ):
        if is_list:
            parts += [_list_ids(columns, feature, rows, rule) for feature in group]
        else:
            parts.append(_scalar_ids(columns, list(group), rows, rule))
    numbers = [_numbers(columns[f.name], f, f.syntax(rule)) for f in layout.number_features]
    joined = tf.concat([tf.zeros([rows, 0]), *numbers], axis=1)
    if numbers:
        names = [feature.name for feature in layout.number_features for _ in range(feature.width)]
        infinite = tf.reduce_any(tf.math.is_inf(joined), axis=0)
        joined = checked(joined, ~infinite, tf.boolean_mask(names, infinite), "a value is infinite")
    return SampleTable(concat_lists(parts), joined)


def checked(value: tf.Tensor, holds: tf.Tensor, column: str | tf.Tensor, cause: str) -> tf.Tensor:
    """`value`, once all of `holds` is true. Otherwise the error names the column, or columns."""
    message = marked(tf.strings.join(["column `", column, f"`: {cause}"]))
    assertion = tf.raw_ops.Assert(condition=tf.reduce_all(holds), data=[message])
    with tf.control_dependencies([assertion]):
        return tf.identity(value)


def _num_rows(column: Column) -> tf.Tensor:
    return column.nrows(tf.int32) if isinstance(column, tf.RaggedTensor) else tf.shape(column)[0]


def _scalars(name: str, column: Column) -> tf.Tensor:
    if isinstance(column, tf.Tensor) and column.shape[1:].as_list() in ([], [1]):
        return column if column.shape.rank == 1 else column[:, 0]
    raise InputError(f"column {name!r} holds lists; give it `kind: ids` or `kind: vector`")


def _ragged(column: Column, feature: Feature, syntax: ListSyntax) -> tf.RaggedTensor:
    if isinstance(column, tf.SparseTensor):
        column = tf.RaggedTensor.from_sparse(column)
    if column.shape.rank == 1 and column.dtype == tf.string:
        pieces = split_lists(column, syntax.separator, tidy=syntax.tidy)
        return tf.ragged.boolean_mask(pieces, pieces != "")
    if isinstance(column, tf.Tensor):
        column = tf.RaggedTensor.from_tensor(column[:, None] if column.shape.rank == 1 else column)
    if column.shape.rank != 2:
        raise InputError(f"column {feature.name!r} must hold one flat list per sample")
    lists = column.with_row_splits_dtype(tf.int32)
    return (
        _split_items(lists, syntax) if syntax.splits_items and lists.dtype == tf.string else lists
    )


def _split_items(lists: tf.RaggedTensor, syntax: ListSyntax) -> tf.RaggedTensor:
    def split() -> tuple[tf.Tensor, tf.Tensor]:
        pieces = split_lists(lists.values, syntax.separator, tidy=syntax.tidy)
        return pieces.values, tf.gather(pieces.row_splits, lists.row_splits)

    is_needed = tf.reduce_any(may_split(lists.values, syntax.separator))
    parts = tf.cond(is_needed, split, lambda: (lists.values, lists.row_splits))
    return tf.RaggedTensor.from_row_splits(*parts, validate=False)


def _exact(name: str, values: tf.Tensor) -> tf.Tensor:
    if not values.dtype.is_floating:
        return values
    limit = cells.exact_limit(values.dtype.as_numpy_dtype)
    values = checked(values, ~(tf.abs(values) >= limit), name, f"a value {cells.LOST_DIGITS}")
    whole = tf.math.is_nan(values) | (values == tf.round(values))
    return checked(values, whole, name, "a float id has a fraction; pass such ids as text")


def _ids(values: tf.Tensor, rule: int) -> tuple[tf.Tensor, tf.Tensor]:
    """The ids of a vector of values, and which of them are present."""
    if values.dtype == tf.bool:
        values = tf.where(values, "True", "False")
    if values.dtype == tf.string:
        return text_to_ids(values, rule), values != ""
    if values.dtype.is_floating:
        return tf.cast(values, tf.int64), ~tf.math.is_nan(values)
    return tf.cast(values, tf.int64), tf.ones_like(values, tf.bool)


def _scalar_ids(
    columns: Columns, features: Sequence[Feature], rows: tf.Tensor, rule: int
) -> IdLists:
    values = [_exact(f.name, _scalars(f.name, columns[f.name])) for f in features]
    ids, present = _ids(tf.reshape(tf.stack(values), [len(features) * rows]), rule)
    return IdLists.of(tf.boolean_mask(ids, present), present)


def _list_ids(columns: Columns, feature: Feature, rows: tf.Tensor, rule: int) -> IdLists:
    lists = _ragged(columns[feature.name], feature, feature.syntax(rule))
    ids, present = _ids(_exact(feature.name, lists.values), rule)
    offsets = checked(
        lists.row_splits, lists.nrows() == rows, feature.name, "it has another number of rows"
    )
    weights = tf.zeros([0])
    if feature.weights:
        listed = _ragged(columns[feature.weights], feature, feature.syntax(rule))
        aligned = tf.reduce_all(tf.raw_ops.Equal(
            x=listed.row_splits, y=offsets, incompatible_shape_error=False
        ))  # fmt: skip
        weights = checked(_floats(listed.values), aligned, feature.weights, "not one weight per id")
        finite = tf.math.is_finite(weights) | ~present
        weights = checked(weights, finite, feature.weights, "a weight is not a number")
    return IdLists(ids, offsets, weights).keep(present)


def _floats(values: tf.Tensor) -> tf.Tensor:
    if values.dtype != tf.string:
        return tf.cast(values, tf.float32)
    text = tf.strings.lower(tf.strings.strip(values))
    missing = tf.reduce_any(text[..., None] == cells.MISSING_NUMBERS, axis=-1)
    return tf.cast(tf.strings.to_number(tf.where(missing, "nan", text), tf.float64), tf.float32)


def _numbers(column: Column, feature: Feature, syntax: ListSyntax) -> tf.Tensor:
    if not feature.is_list:
        return _floats(_scalars(feature.name, column))[:, None]
    if isinstance(column, tf.Tensor) and column.shape[1:] == [feature.width]:
        return _floats(column)
    lists = _ragged(column, feature, syntax)
    whole = (lists.row_lengths() == 0) | (lists.row_lengths() == feature.width)
    values = checked(_floats(lists.values), whole, feature.name, "a vector has another length")
    return lists.with_values(values).to_tensor(float("nan"), shape=[None, feature.width])


def to_labels(values: tf.Tensor, target: Target) -> tf.Tensor:
    cause = f"a value {NOT_NAMED if target.positive else NOT_A[target.kind]}"
    if names := target.named_classes or target.classes:
        values = tf.as_string(values) if values.dtype.is_floating else values
        values = tf.strings.strip(values) if values.dtype == tf.string else values
        ids, present = _ids(values, ID_RULE)
        hits = ids[:, None] == cells.class_ids(names)
        numbers = tf.cast(hits[:, 0] if target.positive else tf.argmax(hits, axis=1), tf.float32)
        is_known = present if len(names) == 1 else tf.reduce_any(hits, axis=1)
        return checked(numbers, is_known, target.name, cause)
    if values.dtype == tf.string:
        for word, label in cells.LABEL_WORDS.items():
            values = tf.where(tf.strings.lower(values) == word, str(label), values)
    labels = _floats(values)
    labels = checked(labels, cells.label_fits(labels, target), target.name, cause)
    return labels if target.is_number else tf.maximum(labels, 0)


def decode_table(table: SampleTable, layout: TableLayout) -> dict[str, tf.Tensor]:
    """The opposite of `encode_table`: columns as a request has them, with ids in decimal."""
    columns = {}
    for slot, feature in enumerate(layout.id_features):
        ids, offsets, weights = table.lists.select([slot], len(layout.id_features), table.num_rows)
        text = tf.RaggedTensor.from_row_splits(tf.strings.as_string(ids), offsets, validate=False)
        columns[feature.name] = (
            text.to_tensor("") if feature.is_list else text.to_tensor("", shape=[None, 1])[:, 0]
        )
        if feature.weights:
            columns[feature.weights] = text.with_values(weights).to_tensor(0.0)
    for feature in layout.number_features:
        numbers = tf.gather(table.numbers, layout.number_columns([feature]), axis=1)
        columns[feature.name] = numbers if feature.is_list else numbers[:, 0]
    return columns
