"""Regroups a log and joins side tables to it, in DuckDB, which spills what does not fit."""

import itertools
import logging
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from zoo.core.database import engine
from zoo.core.errors import InputError

log = logging.getLogger(__name__)
_CHUNK_BYTES = 32 << 20


class SideStream(NamedTuple):
    name: str
    key: str
    tables: Iterable[pa.Table]


class _Spilled:
    """Rows in a Parquet file, under names that are safe in SQL."""

    def __init__(self, tables: Iterable[pa.Table], path: Path) -> None:
        first = next(tables := iter(tables))
        self.alias, self.path = path.name, path
        self.columns = {name: f"c{number}" for number, name in enumerate(first.column_names)}
        self.row_bytes = first.nbytes // len(first) + 1
        safe = list(self.columns.values())
        with pq.ParquetWriter(
            path, first.rename_columns(safe).schema, use_dictionary=False
        ) as file:
            for table in itertools.chain([first], tables):
                file.write_table(table.rename_columns(safe))

    def __getitem__(self, name: str) -> str:
        return f"{self.alias}.{self.columns[name]}"


def relate(
    samples: Iterable[pa.Table],
    sides: Sequence[SideStream],
    group: str | None,
    folder: Path,
    memory_mb: int,
) -> Iterator[pa.Table]:
    """Groups come in a fixed random order, and a group's samples in the order of the log."""
    main = _Spilled(samples, folder / "log")
    spilled = [_Spilled(side.tables, folder / f"side{n}") for n, side in enumerate(sides)]
    with engine(memory_limit=f"{memory_mb}MiB", temp_directory=str(folder / "spill")) as database:
        for table in (main, *spilled):
            database.from_parquet(str(table.path), file_row_number=True).create_view(table.alias)
        selected, joins = {name: main[name] for name in main.columns}, ""
        for side, table in zip(sides, spilled, strict=True):
            key, source = table[side.key], table.alias
            repeated = database.sql(
                f"SELECT min(file_row_number), max(file_row_number) FROM {source} "
                f"WHERE {key} IS NOT NULL GROUP BY {key} HAVING count(*) > 1 ORDER BY 1 LIMIT 1"
            ).fetchall()
            for first, last in repeated:
                raise InputError(
                    f"{side.name}: rows {first + 1} and {last + 1} have the same "
                    f"{side.key!r}, which would double their samples"
                )
            join = f" LEFT JOIN {source} ON {main[side.key]} = {key}"
            (found,) = database.sql(f"SELECT count({key}) / count(*) FROM log {join}").fetchall()[0]
            if not found:
                raise InputError(f"{side.name}: none of its {side.key!r} occurs in the log")
            log.info("%s has a row for %.1f%% of the samples.", side.name, 100 * found)
            selected |= {name: table[name] for name in table.columns if name != side.key}
            joins += join
        order = [f"hash({main[group]})", main[group]] if group else []
        result = database.sql(
            f"SELECT {', '.join(selected.values())} FROM log {joins} "
            f"ORDER BY {', '.join([*order, 'log.file_row_number'])}"
        )
        rows = _CHUNK_BYTES // sum(table.row_bytes for table in (main, *spilled)) + 1
        for chunk in result.to_arrow_reader(rows):
            yield pa.table(chunk.columns, list(selected))
