"""Reads an EventLog from any Source. DuckDB sorts it, and spills what does not fit in memory."""

import itertools
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from zoo.core.database import engine
from zoo.core.errors import InputError, within
from zoo.core.settings import ID_RULE
from zoo.data import cells
from zoo.data.events.log import ID, NAME, EventLog, Stretches, plain_names
from zoo.data.feature import Feature
from zoo.data.kept import read_text
from zoo.data.schema import Schema
from zoo.data.source import Source
from zoo.data.times import NOT_A_TIME, parse_times

_DATE, _CHUNK = np.dtype("datetime64[us]"), 1 << 16


class Labels(NamedTuple):
    columns: Sequence[str]
    of: Callable[[pd.DataFrame], np.ndarray]


def read_log(
    source: Source,
    columns: Sequence[str],
    labels: Labels | None = None,
    memory_mb: int = 512,
    id_rule: int = ID_RULE,
) -> EventLog:
    """`columns` are those of the user, the item and the time. Equal times keep their order."""
    with tempfile.TemporaryDirectory(prefix="zoo-events-") as folder:
        kinds, spilled = list[np.dtype](), Path(folder, "log.parquet")
        tables = _parsed(source, columns, labels, kinds, id_rule)
        if not (first := next(tables, None)):
            raise InputError(f"{source.name}: there are no rows")
        with pq.ParquetWriter(spilled, first.schema, use_dictionary=False) as file:
            for table in itertools.chain([first], tables):
                file.write_table(table)
        with engine(memory_limit=f"{memory_mb}MiB", temp_directory=f"{folder}/spill") as database:
            database.from_parquet(str(spilled), file_row_number=True).create_view("log")
            (users, lengths), (items, counts) = (_distinct(database, of) for of in ("user", "item"))
            ends = np.cumsum(lengths)
            events = _sorted(database, np.result_type(*kinds))
    return EventLog(source.name, users, Stretches(ends - lengths, ends), items, counts, events)


def _parsed(
    source: Source,
    columns: Sequence[str],
    labels: Labels | None,
    kinds: list[np.dtype],
    id_rule: int,
) -> Iterator[pa.Table]:
    """A time is a whole number and a fraction, so that none is rounded. `kinds` gets its types."""
    user, item, time = columns
    schema = Schema((Feature(user), Feature(item)), id_rule=id_rule)
    for batch, raw in read_text(source, schema, [*columns, *(labels.columns if labels else ())]):
        with within(source.name):
            table = dict[str, object]()
            for number, (role, name) in enumerate([("user", user), ("item", item)]):
                ids = batch.tables[0].lists.select([number], 2, batch.size)
                if (is_empty := ids.lengths.numpy() == 0).any():
                    cells.refuse(raw[name], is_empty, "is empty; an event needs a user and an item")
                table |= {
                    role: ids.values.numpy(),
                    f"{role}_name": pa.array(raw[name], pa.binary()),
                }
            times = parse_times(raw[time])
            kinds.append(_DATE if times.dtype.kind == "M" else times.dtype)
            times = times.astype(_DATE).view(np.int64) if kinds[-1] == _DATE else times
            if (bad := ~(abs(times) < 2**63) | ((kinds[-1] == _DATE) != (kinds[0] == _DATE))).any():
                cells.refuse(raw[time], bad, NOT_A_TIME)
            whole = (times // 1).astype(np.int64)
            table |= {"whole": whole, "fraction": (times % 1).astype(np.float64)}
            table["label"] = (labels.of(raw) if labels else np.ones(len(raw))).astype(np.int8)
        yield pa.table(table)


def _distinct(database: Any, role: str) -> tuple[pa.Table, np.ndarray]:
    """Each id with its first spelling, and its number of events."""
    found = database.sql(
        f'SELECT "{role}", {role}_name, events FROM log JOIN (SELECT min(file_row_number) AS '
        f'first, count(*) AS events FROM log GROUP BY "{role}") ON file_row_number = first '
        "ORDER BY 1"
    ).to_arrow_table()
    listed = pa.table({ID: found[0], NAME: plain_names(found[1].cast(pa.large_binary()))})
    return listed.combine_chunks(), found[2].to_numpy()


def _sorted(database: Any, time: np.dtype) -> np.ndarray:
    record = np.dtype([("item", np.int64), ("time", time), ("label", np.int8)])
    result = database.sql(
        'SELECT item, whole, fraction, label FROM log ORDER BY "user", whole, fraction, '
        "file_row_number"
    )
    with tempfile.TemporaryFile() as file:
        for chunk in result.to_arrow_reader(_CHUNK):
            item, whole, fraction, label = (column.to_numpy() for column in chunk.columns)
            times = whole + fraction if time.kind == "f" else whole.astype(time)
            file.write(np.rec.fromarrays([item, times, label], record).tobytes())
        file.flush()
        return np.asarray(np.memmap(file, record, "r"))
