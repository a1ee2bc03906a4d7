"""DataFrames and dicts of columns."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import tensorflow as tf

from zoo.core.errors import InputError
from zoo.data import cells
from zoo.data.batch import Batch, SampleTable
from zoo.data.feature import MAIN, Feature, ListSyntax
from zoo.data.list_cells import to_items
from zoo.data.names import respelled
from zoo.data.schema import Schema, TableLayout
from zoo.data.sharing import Laid, arrange
from zoo.data.source import SAMPLE_ROWS, Source, Units, require_columns
from zoo.data.totals import warn_of_totals_in_frame
from zoo.data.units import Order
from zoo.ops.lists import IdLists


class FrameSource(Source):
    """Encoded once, and then shuffled as a whole: one unit of one window."""

    name = "the DataFrame"

    def __init__(self, data: pd.DataFrame | Mapping[str, Any]) -> None:
        self.frame = as_frame(data)
        self._encoded: tuple[tuple[Schema, tuple[str, ...]], Batch] | None = None

    def with_frame(self, frame: pd.DataFrame) -> "FrameSource":
        other = copy.copy(self)
        other.frame, other._encoded = frame, None
        return other

    def frame_for(self, schema: Schema) -> pd.DataFrame:
        return self.frame

    def sample(self) -> pd.DataFrame:
        if len(self.frame) <= SAMPLE_ROWS:
            return self.frame
        return self.frame.iloc[np.linspace(0, len(self.frame) - 1, SAMPLE_ROWS).astype(int)]

    def estimate_samples(self) -> int:
        return len(self.frame)

    def units(self, schema: Schema, order: Order, keep: Sequence[str]) -> Units:
        request = (schema.flattened(), tuple(keep))
        if self._encoded is None or self._encoded[0] != request:
            self._encoded = request, encode_frames(self.frame_for(schema), [], request[0], keep)
            if order.scoring:
                warn_of_totals_in_frame(self.name, self.frame)
        window = self._encoded[1]
        return Units(1, lambda _: tf.data.Dataset.from_tensors(window))


def as_frame(data: pd.DataFrame | Mapping[str, Any]) -> pd.DataFrame:
    if isinstance(data, Mapping):
        columns = {name: as_column(values) for name, values in data.items()}
        if len({len(column) for column in columns.values()}) > 1:
            sizes = ", ".join(f"{name!r} has {len(column)}" for name, column in columns.items())
            raise InputError(f"the columns differ in length: {sizes}")
        data = pd.DataFrame(columns)
    return data if all(isinstance(name, str) for name in data) else data.rename(columns=str)


def as_column(values: Any) -> pd.Series:
    if isinstance(values, pd.Series):
        return values.reset_index(drop=True)
    if isinstance(values, tf.RaggedTensor):
        values = values.to_list()
    elif not isinstance(values, list | tuple):
        array = np.asarray(values)
        if array.ndim == 1 or array.shape[1:] == (1,):
            return pd.Series(array.reshape(-1))
        values = list(array)
    # As objects, integers next to a None stay exact.
    return pd.Series(np.fromiter(values, object, len(values)), dtype=object)


def encode_frames(
    main: pd.DataFrame,
    shared: Sequence[tuple[pd.DataFrame, np.ndarray]],
    schema: Schema,
    keep: Sequence[str],
) -> Batch:
    """A Batch with the schema's tables. Each shared frame comes with every sample's row in it."""
    wanted = [*schema.columns, *keep]
    if not shared:
        main = main.set_axis(respelled(main.columns, wanted), axis=1)
    frames = [(main, None), *shared]
    require_columns(wanted, [name for frame, _ in frames for name in frame])
    given = []
    for frame, row_of in frames:
        layout = TableLayout.of(MAIN, [f for f in schema.features if f.name in frame])
        index = None if row_of is None else tf.constant(row_of)
        table = _encode_table(frame, layout, schema.id_rule)
        given.append(Laid(table._replace(row_of=index), layout))

    def column(name: str) -> pd.Series:
        frame, row_of = next(pair for pair in frames if name in pair[0])
        return frame[name] if row_of is None else frame[name].iloc[row_of]

    separators = {feature.name: feature.separator for feature in schema.features}
    labels = [cells.to_labels(column(one.name), one) for one in schema.label_targets]
    text = [cells.as_text(column(name), separators.get(name, "|")).to_numpy() for name in keep]
    groups = cells.to_ids(column(schema.group), schema.id_rule)[0] if schema.group else None
    return Batch.of(
        *arrange(given, schema),
        labels=_side_by_side(labels, len(main), tf.float32),
        weights=tf.constant(cells.to_weights(column(schema.weight))) if schema.weight else None,
        groups=None if groups is None else tf.constant(groups),
        kept=_side_by_side(text, len(main), tf.string),
    )


def _side_by_side(columns: list[np.ndarray], rows: int, dtype: tf.DType) -> tf.Tensor:
    return tf.constant(np.column_stack(columns), dtype) if columns else tf.zeros([rows, 0], dtype)


def _encode_table(frame: pd.DataFrame, layout: TableLayout, rule: int) -> SampleTable:
    ids, lengths, weights = [np.zeros(0, np.int64)], [np.zeros(0, np.int32)], []
    for feature in layout.id_features:
        some_ids, some_lengths = _id_lists(frame, feature, rule)
        ids.append(some_ids)
        lengths.append(some_lengths)
        if layout.weighted:
            weights.append(_id_weights(frame, feature, some_lengths, feature.syntax(rule)))
    if sum(map(len, ids)) >= 2**31:
        raise InputError("the DataFrame holds 2^31 ids or more; write it to files to stream it")
    lists = IdLists.of(
        tf.constant(np.concatenate(ids)),
        np.concatenate(lengths),
        tf.constant(np.concatenate(weights)) if weights else None,
    )
    numbers = [_numbers(frame[f.name], f, f.syntax(rule)) for f in layout.number_features]
    return SampleTable(lists, _side_by_side(numbers, len(frame), tf.float32))


def _id_lists(frame: pd.DataFrame, feature: Feature, rule: int) -> tuple[np.ndarray, np.ndarray]:
    if not feature.is_list:
        ids, present = cells.to_ids(frame[feature.name], rule)
        return ids[present], present.astype(np.int32)
    items, lengths = to_items(frame[feature.name], feature.syntax(rule))
    if (too_long := lengths > cells.MAX_LIST_ITEMS).any():
        cells.refuse(
            frame[feature.name], too_long, f"is a list of more than {cells.MAX_LIST_ITEMS:,} items"
        )
    ids, present = cells.to_ids(items, rule)
    if not present.all():
        cells.refuse(items, ~present, "is an empty item in a list")
    return ids, lengths


def _id_weights(
    frame: pd.DataFrame, feature: Feature, id_lengths: np.ndarray, syntax: ListSyntax
) -> np.ndarray:
    if not feature.weights:
        return np.ones(id_lengths.sum(), np.float32)
    items, lengths = to_items(frame[feature.weights], syntax)
    if (lengths != id_lengths).any():
        cells.refuse(frame[feature.weights], lengths != id_lengths, "is not one weight per id")
    weights, bad = cells.try_numbers(items)
    if (bad := bad | np.isnan(weights)).any():
        cells.refuse(items, bad, "is not a number")
    return weights.astype(np.float32)


def _numbers(column: pd.Series, feature: Feature, syntax: ListSyntax) -> np.ndarray:
    if not feature.is_list:
        return cells.to_numbers(column)
    items, lengths = to_items(column, syntax)
    if (wrong := (lengths != 0) & (lengths != feature.width)).any():
        cells.refuse(column, wrong, "is not of the vector's declared length")
    vectors = np.full([len(column), feature.width], np.nan, np.float32)
    vectors[lengths > 0] = cells.to_numbers(items).reshape(-1, feature.width)
    return vectors
