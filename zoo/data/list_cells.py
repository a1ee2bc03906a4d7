"""The items in a DataFrame's cells, which hold lists or their text."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import tensorflow as tf

from zoo.core.settings import ID_RULE
from zoo.data.cells import from_arrow, is_arrow_list, is_list
from zoo.data.feature import Feature, ListSyntax
from zoo.ops.ids import text_to_ids
from zoo.ops.list_text import may_split, split_lists


def to_items(column: pd.Series, syntax: ListSyntax) -> tuple[pd.Series, np.ndarray]:
    """All the items, under their cells' index, and how many each cell has."""
    if is_arrow_list(column):
        arrow = pa.array(column.array)
        lengths = pc.list_value_length(arrow).fill_null(0).to_numpy().astype(np.int32)
        values = from_arrow(pc.list_flatten(arrow))
        items = pd.Series(values, column.index.repeat(lengths), name=column.name)
    else:
        cells = list(column)
        pieces = iter(split_texts([cell for cell in cells if _is_text(cell)], syntax))
        lists = [next(pieces) if _is_text(cell) else _listed(cell) for cell in cells]
        items, lengths = _flattened(lists, column)
        if not any(map(is_list, cells)):
            return items, lengths
    if not (syntax.splits_items and (splits := _splitting_items(items, syntax))):
        return items, lengths
    pieces_of = [splits.get(item, [item]) if _is_text(item) else [item] for item in items]
    items, counts = _flattened(pieces_of, items)
    return items, np.diff(np.r_[0, np.cumsum(counts)][np.r_[0, np.cumsum(lengths)]]).astype("i4")


def with_whole_items(feature: Feature, column: pd.Series) -> Feature:
    """Where a column has real lists, its items show whether they may be split or trimmed."""
    lists = column if is_arrow_list(column) else column[[*map(is_list, column)]]
    syntax = feature.syntax(ID_RULE)
    items = to_items(lists, syntax._replace(splits_items=False))[0]
    return feature.replace(whole_items=True) if _splitting_items(items, syntax) else feature


def _splitting_items(items: pd.Series, syntax: ListSyntax) -> dict[Any, list[bytes]]:
    """The items that would not stay as they are if read as a list's text, with their pieces."""
    if items.dtype.kind in "biufMm":
        return {}
    is_typed = items.dtype != object or pd.api.types.infer_dtype(items) in ("string", "bytes")
    texts = list(filter(_is_text, items.unique() if is_typed else items))
    doubtful = [texts[at] for at in np.flatnonzero(may_split(_encoded(texts), syntax.separator))]
    pairs = zip(doubtful, split_texts(doubtful, syntax), _encoded(doubtful).numpy(), strict=True)
    return {text: [*filter(None, some)] for text, some, whole in pairs if [*some] != [whole]}


def split_texts(texts: Sequence[str | bytes], syntax: ListSyntax) -> list[np.ndarray]:
    """Each one's items, as bytes."""
    if not texts:
        return []
    lists = split_lists(_encoded(texts), syntax.separator, tidy=syntax.tidy)
    return np.split(lists.values.numpy(), lists.row_splits.numpy()[1:-1])


def spelled_ids(cells: tf.Tensor, feature: Feature, id_rule: int) -> tuple[np.ndarray, np.ndarray]:
    """The ids in cells that were kept as text, and their spellings."""
    if feature.is_list:
        cells = split_lists(cells, feature.separator, tidy=feature.syntax(id_rule).tidy).values
    tokens = tf.unique(cells).y
    return text_to_ids(tokens, id_rule).numpy(), tokens.numpy()


def _is_text(cell: object) -> bool:
    return isinstance(cell, str | bytes)


def _encoded(texts: Sequence[str | bytes]) -> tf.Tensor:
    raw = [one.encode(errors="surrogateescape") if isinstance(one, str) else one for one in texts]
    return tf.constant(np.array(raw, object), tf.string)


def _listed(cell: Any) -> Any:
    return cell if is_list(cell) else () if pd.isna(cell) else (cell,)


def _flattened(lists: Sequence[Any], column: pd.Series) -> tuple[pd.Series, np.ndarray]:
    lengths = np.array([len(some) for some in lists], np.int32)
    kinds = {some.dtype if isinstance(some, np.ndarray) else None for some in lists if len(some)}
    if len(kinds) == 1 and None not in kinds:
        flat = np.concatenate([some for some in lists if len(some)])
    else:  # Left to guess a common type, NumPy would round large integers to floats.
        flat = np.fromiter((item for some in lists for item in some), object, lengths.sum())
    dtype = None if flat.dtype.kind in "Mm" else flat.dtype
    return pd.Series(flat, column.index.repeat(lengths), dtype, column.name), lengths
