"""What the raw columns of a log decide: a sample's label, and the part that its time falls in."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import duckdb
import numpy as np
import pandas as pd

from zoo.data import cells
from zoo.data.batch import Batch
from zoo.errors import InputError

PART_NAMES = {0: [""], 1: ["train", "test"], 2: ["train", "valid", "test"]}  # By number of cuts.


@contextmanager
def engine(**config: Any) -> Iterator[duckdb.DuckDBPyConnection]:
    """DuckDB, which is to download nothing."""
    offline = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    try:
        with duckdb.connect(config=offline | config) as connection:
            connection.execute("SET enable_progress_bar = false")
            yield connection
    except duckdb.OutOfMemoryException:
        raise InputError("sorting or joining ran out of memory; raise --memory_mb") from None
    except duckdb.Error as error:
        raise InputError(str(error).partition("\n")[0]) from None


def kept_frame(batch: Batch, names: Sequence[str], first_sample: int) -> pd.DataFrame:
    """The batch's kept cells, as bytes, under the samples' numbers from 1."""
    index = pd.RangeIndex(int(batch.size)) + first_sample + 1
    return pd.DataFrame(batch.kept.numpy(), index, list(names), object)


class LabelRule:
    """An SQL condition on a log's columns."""

    def __init__(self, condition: str, sample: pd.DataFrame) -> None:
        self._condition = condition
        tokens = re.findall(r"""'[^']*'|"([^"]*)"|(\w+)""", condition)
        words = {(quoted or bare).lower() for quoted, bare in tokens}
        self.columns = [name for name in sample if name and name.lower() in words]
        if not self.columns:
            raise InputError(f"--label_from={condition!r} names none of the columns")
        self._numeric = [n for n in self.columns if cells.try_numbers(sample[n])[1].mean() < 0.5]

    def labels(self, raw: pd.DataFrame) -> np.ndarray:
        typed = pd.DataFrame({name: cells.as_text(raw[name]) for name in self.columns})
        for name in self._numeric:
            typed[name], bad = cells.try_numbers(raw[name])
            if bad.any():
                cells.refuse(raw[name], bad, "is not a number")
        with engine(enable_external_access=False) as connection:
            values = connection.from_df(typed).project(f"CAST(({self._condition}) AS DOUBLE)").df()
        labels = values.iloc[:, 0].to_numpy(np.float32, na_value=np.nan)
        if (bad := ~np.isin(labels, (0, 1))).any():
            cells.refuse(raw[self.columns[0]], bad, "makes --label_from neither true nor false")
        return labels


def parse_times(column: pd.Series) -> np.ndarray:
    """Numbers as they are; dates and times as datetime64 in UTC."""
    text = cells.as_text(column).str.strip()
    if text.empty or re.fullmatch(r"-?[\d.]+([eE][+-]?\d+)?", text.iloc[0]):
        times = pd.to_numeric(text, errors="coerce")
    else:
        times = pd.to_datetime(text, errors="coerce", format="ISO8601", utc=True).dt.tz_localize(
            None
        )
    if times.isna().any():
        cells.refuse(
            column,
            times.isna().to_numpy(),
            "is not a time like the others: a number or an ISO date",
        )
    return times.to_numpy()


def part_of(times: np.ndarray, split_at: Sequence[str]) -> np.ndarray:
    """For each time, how many of the cuts it has reached."""
    cuts = parse_times(pd.Series(split_at, range(1, len(split_at) + 1), object, "--split_at"))
    if (cuts.dtype.kind == "M") != (times.dtype.kind == "M"):
        raise InputError(f"write --split_at as the times are written, such as {times[0]}")
    if len(cuts) == 2 and cuts[0] >= cuts[1]:
        raise InputError("the times of --split_at must rise")
    return np.sum(times[:, None] >= cuts, axis=1)
