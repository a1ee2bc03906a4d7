"""What a DataFrame's cells mean as ids, numbers and labels. The rules are the C++ parser's."""

import functools
from collections.abc import Sequence
from typing import Any, NoReturn, TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa
import tensorflow as tf

from zoo.core.errors import InputError
from zoo.core.settings import ID_RULE
from zoo.data.targets import NOT_A, NOT_NAMED, TOP_GRADE, Target
from zoo.ops.ids import text_to_ids

MISSING_NUMBERS = ("", "nan", "na", "n/a", "#n/a", "<na>", "null", "none", "\\n", "?")
LABEL_WORDS = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}
LOST_DIGITS = (
    "is a float too large to hold an id exactly, so its last digits are already lost; "
    "load the column as text or as Int64"
)
NOT_A_NUMBER = "is not a finite number; empty the cell, or for ids give the column `kind: id`"
MAX_LIST_ITEMS = 1 << 20
NOT_A_WEIGHT = "is not a sample weight (0 or more)"
_BINARY = Target("label")
_Array = TypeVar("_Array", np.ndarray, tf.Tensor)


class BadCellsError(InputError):
    cells: pd.Series
    cause: str


def exact_limit(dtype: Any) -> float:
    """From here on, a float of this type may be a rounded integer."""
    return 2.0 ** (np.finfo(dtype).nmant + 1)


def refuse(column: pd.Series, bad: np.ndarray, cause: str) -> NoReturn:
    row = int(np.argmax(bad))
    value, place = column.iloc[row], column.index[row]
    value = value.decode(errors="replace") if isinstance(value, bytes) else value
    shown = repr(value[:40]) if isinstance(value, str) else str(value)[:40]
    error = BadCellsError(f"row {place}, column {column.name!r}: {shown} {cause}")
    error.cells, error.cause = column[np.asarray(bad)], f"column {column.name!r}: it {cause}"
    raise error


def to_ids(column: pd.Series, rule: int = ID_RULE) -> tuple[np.ndarray, np.ndarray]:
    """Each cell's id, and whether it has one. A cell without one gets the id of empty text."""
    column = _plain(column)
    if rule > 1:
        column = _with_pandas_durations(column)
    elif _is_arrow_duration(column):
        column = _as_counts(column)
    if is_arrow_list(column):
        column = pd.Series(list(column), column.index, object, column.name)
    if column.dtype.kind in "iu":
        present = column.notna().to_numpy()
        wide = np.uint64 if column.dtype.kind == "u" else np.int64
        ids = column.to_numpy(wide, na_value=0).view(np.int64)
        return (ids if present.all() else np.where(present, ids, missing_id())), present
    try:
        # Mixed cells go one by one: factorising would take True for 1, and 2.0**53 for 2**53.
        if column.dtype == object and pd.api.types.infer_dtype(column).startswith("mixed"):
            column = column.map(_id_text, na_action="ignore")
        codes, distinct = pd.factorize(column)
        text = [*map(_id_text, distinct.to_numpy()), b""]  # The code of a missing cell is -1.
    except _BadCell as error:
        refuse(column, np.array([_equal(cell, error.cell) for cell in column]), error.cause)
    present = np.array([bool(one) for one in text])
    return text_to_ids(text, rule).numpy()[codes], present[codes]


@functools.cache
def missing_id() -> int:
    with tf.init_scope():
        return int(text_to_ids([b""])[0])


class _BadCell(Exception):
    def __init__(self, cell: object, cause: str) -> None:
        self.cell, self.cause = cell, cause


def _equal(cell: object, other: object) -> bool:
    return cell is other or (isinstance(cell, float | np.floating) and bool(cell == other))


def _id_text(cell: object) -> bytes:
    if isinstance(cell, bytes):
        return cell
    if is_list(cell):
        raise _BadCell(cell, "is a list; give the feature `kind: ids`")
    if isinstance(cell, dict):
        raise _BadCell(cell, "is a record, which no kind of feature holds; ignore the column")
    if isinstance(cell, float | np.floating):
        if abs(float(cell)) >= exact_limit(type(cell)):
            raise _BadCell(cell, LOST_DIGITS)
        cell = int(cell) if cell == int(cell) else cell
    return str(cell).encode(errors="surrogateescape")


def is_list(cell: object) -> bool:
    return isinstance(cell, list | tuple | np.ndarray)


def is_arrow_list(column: pd.Series) -> bool:
    kind = getattr(column.dtype, "pyarrow_dtype", None)
    return isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def holds_lists(column: pd.Series) -> bool:
    return is_arrow_list(column) or (column.dtype == object and _has_a_list(column))


def _has_a_list(column: pd.Series) -> bool:
    return pd.api.types.infer_dtype(column) != "string" and any(map(is_list, column))


def without_views(column: pa.Array) -> pa.Array:
    """Polars and delta-rs write text as views, which little else can compute on."""
    plain = {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}
    is_list = isinstance(kind := column.type, pa.ListType | pa.LargeListType)
    for view, own in plain.items():
        if (kind.value_type if is_list else kind) == view:
            return column.cast(pa.large_list(own) if is_list else own)
    return column


def from_arrow(column: pa.Array) -> pd.Series:
    """An array for pandas in which integers stay exact beside a null."""
    column = without_views(column)
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if pa.types.is_floating(column.type):
        return column.to_numpy(zero_copy_only=False)
    if getattr(column.type, "extension_name", "").startswith("pandas."):  # Periods and intervals.
        return column.to_pandas().astype(object).to_numpy()
    as_strings = (pa.types.is_decimal, pa.types.is_temporal, pa.types.is_null)
    if any(test(column.type) for test in as_strings) and not pa.types.is_duration(column.type):
        column = column.cast(pa.string())
    if pa.types.is_struct(column.type) or pa.types.is_map(column.type):
        return np.array([None if one is None else dict(one) for one in column.to_pylist()], object)
    return pd.arrays.ArrowExtensionArray(column)


def _plain(column: pd.Series) -> pd.Series:
    if isinstance(column.dtype, pd.CategoricalDtype):
        return column.astype(object)
    if isinstance(getattr(column.dtype, "pyarrow_dtype", None), pa.BaseExtensionType):  # UUIDs.
        return pd.Series(pa.array(column.array).to_pylist(), column.index, object, column.name)
    return column


def _is_arrow_duration(column: pd.Series) -> bool:
    return isinstance(getattr(column.dtype, "pyarrow_dtype", None), pa.DurationType)


def _as_counts(durations: pd.Series) -> pd.Series:
    """In the column's own unit."""
    return durations.astype(pd.ArrowDtype(pa.int64()))


def _with_pandas_durations(column: pd.Series) -> pd.Series:
    """NumPy and Python each spell a duration otherwise than pandas writes it to a file."""
    if column.dtype == object and pd.api.types.infer_dtype(column).startswith("timedelta"):
        column = pd.to_timedelta(column)
    if column.dtype.kind != "m":
        return column
    if _is_arrow_duration(column):
        column = column.astype(f"timedelta64[{column.dtype.pyarrow_dtype.unit}]")
    return column.astype(str).astype(object).where(column.notna(), None)


def as_text(column: pd.Series, separator: str = "|") -> pd.Series:
    def text(cell: Any) -> str:
        if is_list(cell):
            return separator.join(map(text, cell))
        return cell.decode(errors="replace") if isinstance(cell, bytes) else str(cell)

    if column.dtype == np.float32:  # Widened, 0.7 would be spelled 0.699999988.
        column = column.astype(object).where(column.isna(), column.to_numpy().astype(str))
    column = column.astype(object).where(column.notna(), "")
    is_text = pd.api.types.infer_dtype(column) == "string"
    return column if is_text else column.map(text).astype(object)


def any_holds(text: pd.Series, characters: str) -> bool:
    """Far quicker than a test of each cell, so it spares most columns those."""
    joined = "".join(text.tolist())
    return any(one in joined for one in characters)


def try_numbers(column: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    """The cells as floats, NaN where missing, and a mask of the cells that are no numbers."""
    column = _as_counts(column) if _is_arrow_duration(column) else _plain(column)
    if column.dtype.kind in "biuf":
        numbers, bad = column.to_numpy(np.float64, na_value=np.nan), np.zeros(len(column), bool)
    else:
        text = as_text(column).str.strip(" ")
        numbers = pd.to_numeric(text, errors="coerce").to_numpy(np.float64, na_value=np.nan)
        bad = np.isnan(numbers)
        bad[bad] = ~text[bad].str.lower().isin(MISSING_NUMBERS).to_numpy()
    return numbers, bad | (np.abs(numbers) > np.finfo(np.float32).max)


def to_numbers(column: pd.Series) -> np.ndarray:
    numbers, bad = try_numbers(column)
    if bad.any():
        numbers = np.where(bad, try_labels(column), numbers)  # Booleans.
    if (bad := bad & np.isnan(numbers)).any():
        refuse(column, bad, NOT_A_NUMBER)
    return numbers.astype(np.float32)


def try_labels(column: pd.Series, target: Target = _BINARY) -> np.ndarray:
    """NaN for the cells that are no such labels. A class is its number, and -1 is still -1."""
    if target.positive:
        ids = class_ids(as_text(column))
        numbers = pd.Index(class_ids(target.named_classes)).get_indexer(ids)
        is_known = numbers >= 0 if target.negative else ids != missing_id()
        return np.where(is_known, numbers == 0, np.nan)
    if target.kind == "class":
        ids = class_ids(as_text(column))
        numbers = pd.Index(class_ids(target.classes)).get_indexer(ids)
        return np.where(numbers >= 0, numbers, np.nan)
    numbers, bad = try_numbers(column)
    if bad.any():
        words = as_text(column).str.strip(" ").str.lower().map(LABEL_WORDS)
        numbers = np.where(bad, words.to_numpy(np.float64), numbers)
    return np.where(label_fits(numbers, target), numbers, np.nan)


def label_fits(numbers: _Array, target: Target) -> _Array:
    """Of NumPy's arrays, or of tensors."""
    if target.is_number:
        return (numbers >= (0 if target.kind == "count" else -np.inf)) & (abs(numbers) < np.inf)
    top = TOP_GRADE if target.kind == "grade" else 1
    return (numbers == -1) | ((numbers >= 0) & (numbers <= top))


def class_ids(names: Sequence[str] | pd.Series) -> np.ndarray:
    """Names are one class if they are one id, as `1` and `1.0` are."""
    if not len(names):
        return np.zeros(0, np.int64)
    with tf.init_scope():
        return to_ids(pd.Series(names, dtype=object).str.strip(" "))[0]


def to_labels(column: pd.Series, target: Target = _BINARY) -> np.ndarray:
    labels = try_labels(column, target)
    if np.isnan(labels).any():
        refuse(column, np.isnan(labels), NOT_NAMED if target.positive else NOT_A[target.kind])
    return (labels if target.is_number else np.maximum(labels, 0)).astype(np.float32)


def to_weights(column: pd.Series) -> np.ndarray:
    numbers, bad = try_numbers(column)
    if (bad := bad | ~(numbers >= 0)).any():
        refuse(column, bad, NOT_A_WEIGHT)
    return numbers.astype(np.float32)
