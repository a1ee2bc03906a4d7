"""Spark's ML vectors and maps, as plain lists: ids under the column's name, and their weights."""

from collections.abc import Collection

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from zoo.core.errors import InputError
from zoo.data.cells import MAX_LIST_ITEMS

_VECTOR_FIELDS = ["type", "size", "indices", "values"]  # Of VectorUDT. Type 1 is dense.


def is_vector(kind: pa.DataType) -> bool:
    return pa.types.is_struct(kind) and [field.name for field in kind] == _VECTOR_FIELDS


def is_pairs(kind: pa.DataType) -> bool:
    return is_vector(kind) or (pa.types.is_map(kind) and not pa.types.is_nested(kind.item_type))


def weights_name(field: pa.Field) -> str | None:
    """A map to text has no weights: each `key=value` is an id."""
    values = field.type.item_type if pa.types.is_map(field.type) else pa.null()
    is_number = pa.types.is_floating(values) or pa.types.is_integer(values)
    return f"{field.name}_weights" if is_number or is_vector(field.type) else None


def is_dense(vectors: pa.ChunkedArray) -> bool:
    return bool(pc.all(pc.equal(pc.struct_field(vectors, "type"), 1)).as_py())


def as_lists(table: pa.Table, dense: Collection[str]) -> pa.Table:
    """The vectors that are named `dense` become lists of all their numbers."""
    for at, field in enumerate(table.schema):
        if not is_pairs(field.type):
            continue
        column = table.column(at).combine_chunks()
        rows, keys, values = (_of_vectors if is_vector(field.type) else _of_maps)(column)
        if field.name in dense and is_vector(field.type):
            table = table.set_column(
                at, field.name, _filled(field.name, column, rows, keys, values)
            )
            continue
        if weights := weights_name(field):
            is_kept = np.nan_to_num(values := values.to_numpy(False), nan=0, posinf=1) != 0
            rows, keys = rows[is_kept], keys.filter(is_kept)
            table = table.append_column(weights, _lists(rows, len(table), values[is_kept]))
        else:
            text = (one.cast(pa.string()).fill_null("") for one in (keys, values))
            keys = pc.binary_join_element_wise(*text, "=")
        table = table.set_column(at, field.name, _lists(rows, len(table), keys))
    return table


def _lists(rows: np.ndarray, size: int, items: object) -> pa.Array:
    return pa.LargeListArray.from_arrays(np.searchsorted(rows, np.arange(size + 1)), items)


def _lengths(lists: pa.Array) -> np.ndarray:
    return pc.list_value_length(lists).fill_null(0).to_numpy()


def _of_maps(maps: pa.MapArray) -> tuple[np.ndarray, pa.Array, pa.Array]:
    lists = maps.cast(pa.list_(pa.struct([maps.type.key_field, maps.type.item_field])))
    keys, values = pc.list_flatten(lists).flatten()
    return np.repeat(np.arange(len(maps)), _lengths(lists)), keys, values


def _of_vectors(vectors: pa.StructArray) -> tuple[np.ndarray, pa.Array, pa.Array]:
    kinds, _, indices, values = vectors.flatten()
    lengths, is_sparse = _lengths(values), kinds.fill_null(1).to_numpy() == 0
    if (_lengths(indices) != lengths * is_sparse).any():
        raise InputError("a sparse vector has not one value for each index")
    rows = np.repeat(np.arange(len(vectors)), lengths)
    places = np.arange(len(rows)) - (np.cumsum(lengths) - lengths)[rows]
    places[is_sparse[rows]] = pc.list_flatten(indices).to_numpy()
    return rows, pa.array(places), pc.list_flatten(values)


def _filled(
    name: str, vectors: pa.StructArray, rows: np.ndarray, places: pa.Array, values: pa.Array
) -> pa.Array:
    _, sizes, _, listed = vectors.flatten()
    lengths = np.where(sizes.is_valid(), sizes.fill_null(0), _lengths(listed)).astype(np.int64)
    at = places.to_numpy()
    if ((at < 0) | (at >= lengths[rows])).any() or not lengths.min(initial=0) >= 0:
        raise InputError(f"column {name!r}: a sparse vector has an index past its size")
    if lengths.max(initial=0) > MAX_LIST_ITEMS:
        raise InputError(f"column {name!r} is too wide for `kind: vector`; give it `kind: ids`")
    offsets = np.r_[0, np.cumsum(lengths)]
    numbers = np.zeros(offsets[-1])
    numbers[offsets[rows] + at] = values.to_numpy(False)
    return pa.LargeListArray.from_arrays(offsets, numbers)
