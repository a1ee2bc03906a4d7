"""One Parquet file: its columns, its partition, and its row groups."""

import itertools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from zoo.core.delta import TablePart
from zoo.core.errors import InputError, listed
from zoo.core.files import DataPath
from zoo.data.cells import without_views
from zoo.data.formats import spark
from zoo.data.names import respelled, usual_labels

_SPARK_NULL = "__HIVE_DEFAULT_PARTITION__"


def _is_nested(kind: pa.DataType) -> bool:
    is_list = pa.types.is_list(kind) or pa.types.is_large_list(kind)
    return is_list and pa.types.is_struct(kind.value_type)


class ParquetFile:
    def __init__(self, path: DataPath) -> None:
        self.path = path
        with self._opened() as file:
            self.metadata, fields = file.metadata, file.schema_arrow
        part: Any = path
        self._kept = part.kept if (is_part := isinstance(part, TablePart)) else None
        renamed = part.names if is_part else {name: name for name in fields.names}
        self._stored_names = {new: old for old, new in renamed.items()}
        fields = pa.schema(
            [one.with_name(renamed[one.name]) for one in fields if one.name in renamed]
        )
        self.pairs = {
            one.name: spark.weights_name(one) for one in fields if spark.is_pairs(one.type)
        }
        self._records = {
            field.name: [inner.name for inner in field.type.value_type]
            for field in fields
            if _is_nested(field.type)
        }
        self._names = fields.names
        folders = itertools.takewhile(lambda name: "=" in name, str(path).split("/")[-2::-1])
        partitions = {unquote(key): unquote(one) for key, one in (n.split("=", 1) for n in folders)}
        partitions = part.partitions if is_part else partitions
        self.partitions = {key: one for key, one in partitions.items() if key not in self._names}
        self.nest(None)

    def nest(self, column: str | None) -> None:
        """Takes the records in that column as the samples; or with None, the rows."""
        if column and column not in self._records:
            raise InputError(f"{self.path} has no list of records {column!r}, as others do")
        self.nested, self.inner = column, self._records[column] if column else []
        self.stored = [name for name in self._names if name != column]
        # pandas stores an index that has no name under one of its own.
        outer = [name for name in self.stored if not name.startswith("__index_level_")]
        self.outer = [*outer, *filter(None, self.pairs.values()), *self.partitions]

    def first_row(self, group: int) -> int:
        return sum(self.metadata.row_group(number).num_rows for number in range(group))

    def records_without(self, columns: Sequence[str]) -> list[str]:
        needed = {*columns} - {*respelled([*self._names, *self.partitions], columns)}
        return [name for name, inner in self._records.items() if not needed & {*inner}]

    def samples_column(self, wanted: Sequence[str], ignored: Sequence[str]) -> str | None:
        """The list of records that holds a wanted column or the label, if the rows do not."""
        own = respelled([*self._names, *self.partitions], wanted)
        records = {name: inner for name, inner in self._records.items() if name not in ignored}
        found = [name for name in records if name not in self.records_without(wanted)]
        if not found and not usual_labels(own):
            found = [name for name, inner in records.items() if usual_labels(inner)]
            found = found if wanted else found or list(records)[:1]
        if len(found) > 1 and wanted:
            raise InputError(
                f"{self.path}: {listed(found)} are lists of records; only one can be the samples"
            )
        return found[0] if found else None

    @contextmanager
    def _opened(self) -> Iterator[pq.ParquetFile]:
        try:
            with self.path.open("rb") as stream:
                yield pq.ParquetFile(stream, page_checksum_verification=True)
        except (pa.ArrowException, OSError) as error:
            raise InputError(f"{self.path}: damaged, or not Parquet ({error})") from None

    def read(self, group: int, columns: Sequence[str], rows: int | None = None) -> pa.Table:
        spelling = dict(zip(self.outer, respelled(self.outer, columns), strict=True))
        wanted = [name for name in self.stored if spelling.get(name) in columns]
        wanted += [self.nested] if self.nested else []
        stored = [self._stored_names[name] for name in wanted]
        with self._opened() as file:
            if rows:
                table = pa.table(next(file.iter_batches(rows, [group], stored)))
            else:
                table = file.read_row_group(group, stored)
        table = table.rename_columns(dict(zip(stored, wanted, strict=True))) if stored else table
        if self._kept is not None:
            kept = self._kept[self.first_row(group) :][: len(table)]
            table = table.filter(np.pad(kept, (0, len(table) - len(kept)), constant_values=True))
        table = (
            pa.table(list(map(without_views, table.columns)), table.column_names)
            if table.columns
            else table
        )
        for key, value in self.partitions.items():
            cell = pa.scalar(None if value == _SPARK_NULL else value, pa.string())
            table = table.append_column(key, pa.repeat(cell, len(table)))
        return table.rename_columns([spelling.get(name, name) for name in table.column_names])
