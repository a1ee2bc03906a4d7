"""What the raw columns of a log decide: a sample's label, and the part that its time falls in."""

import re
import warnings
from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa

from zoo.core.database import engine
from zoo.core.errors import InputError
from zoo.data import cells
from zoo.data.source import require_columns
from zoo.data.times import parse_times

_EXACT = cells.exact_limit(np.float64)
PART_NAMES = {0: [""], 1: ["train", "test"], 2: ["train", "valid", "test"]}  # By number of cuts.


class LabelRule:
    """An SQL condition on a log's columns, in which a missing cell is NULL."""

    def __init__(self, condition: str, sample: pd.DataFrame) -> None:
        self._condition = condition
        tokens = re.findall(r"""'[^']*'|"([^"]*)"|(\w+)""", condition)
        words = {(quoted or bare).lower() for quoted, bare in tokens}
        self.columns = [name for name in sample if name and name.lower() in words]
        if not self.columns:
            raise InputError(f"--label_from={condition!r} names none of the columns")
        require_columns(self.columns, list(sample.columns))
        self._types = {name: _sql_type(sample[name]) for name in self.columns}

    def labels(self, raw: pd.DataFrame) -> np.ndarray:
        text, casts = {}, []
        for name, kind in self._types.items():
            column = cells.as_text(raw[name])
            missing = (column == "").to_numpy()
            if kind != "VARCHAR":
                numbers, bad = cells.try_numbers(column)
                if (bad := bad | (kind == "DOUBLE") & (abs(numbers) >= _EXACT)).any():
                    cells.refuse(column, bad, "is not a number like the column's others")
                missing = np.isnan(numbers)
            text[name] = pa.array(column.to_numpy(), pa.string(), mask=missing)
            quoted = '"' + name.replace('"', '""') + '"'
            casts.append(f"CAST({quoted} AS {kind}) AS {quoted}")
        with engine(enable_external_access=False) as connection:
            typed = connection.from_arrow(pa.table(text)).project(", ".join(casts))
            # Only a filter refuses aggregates and windows, which would see one chunk at a time.
            typed.filter(f"({self._condition}) IS NULL").limit(0).fetchall()
            values = typed.project(f"CAST(({self._condition}) AS DOUBLE)").df()
        labels = values.iloc[:, 0].to_numpy(np.float32, na_value=np.nan)
        if (bad := ~np.isin(labels, (0, 1))).any():
            cause = "makes --label_from neither true nor false; coalesce(..., false) decides NULL"
            cells.refuse(raw[self.columns[0]], bad, cause)
        return labels


def _sql_type(column: pd.Series) -> str:
    text = cells.as_text(column)
    numbers, bad = cells.try_numbers(text)
    numbers = numbers[~np.isnan(numbers)]
    if len(numbers) <= bad.sum() or text.str.match(r"0\d").any():
        return "VARCHAR"
    return "DECIMAL(38, 10)" if abs(numbers).max() >= _EXACT else "DOUBLE"


def label_rate(positives: float, samples: int) -> float:
    if positives in (0, samples):
        warnings.warn(f"all {samples:,} labels are {int(positives > 0)}", stacklevel=2)
    return round(float(positives) / samples, 6)


def part_of(times: np.ndarray, split_at: Sequence[str]) -> np.ndarray:
    """For each time, how many of the cuts it has reached."""
    cuts = parse_times(pd.Series(split_at, range(1, len(split_at) + 1), object, "--split_at"))
    if (cuts.dtype.kind == "M") != (times.dtype.kind == "M"):
        raise InputError(f"write --split_at as the times are written, such as {times[0]}")
    if len(cuts) == 2 and cuts[0] >= cuts[1]:
        raise InputError("the times of --split_at must rise")
    return np.sum(times[:, None] >= cuts, axis=1)
