"""Parquet: flat, or with a row per user that holds a list of samples, in Spark's folders."""

import functools
import itertools
import json
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple
from urllib.parse import unquote

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from zoo.core.errors import InputError, listed, within
from zoo.core.files import DataPath
from zoo.core.settings import CONFIG_VERSION, check_version
from zoo.data.arrow import arrow_to_frame
from zoo.data.bad_rows import BadRow
from zoo.data.batch import Batch
from zoo.data.cells import BadCellsError, without_views
from zoo.data.frame import encode_frames
from zoo.data.names import respelled, usual_labels
from zoo.data.schema import Schema
from zoo.data.source import SAMPLE_ROWS, Source, Units, generated_units, require_columns
from zoo.data.units import Order, deal_units

_SCHEMA_KEY = b"sparse-zoo"
_DATE = r"(19|20)\d\d[-/]?[01]\d"
_SPARK_NULL = "__HIVE_DEFAULT_PARTITION__"


def schema_metadata(schema: Schema) -> dict[bytes, str]:
    """Key-value metadata with which a Parquet file carries its schema."""
    return {_SCHEMA_KEY: json.dumps({"version": CONFIG_VERSION, "schema": schema.to_dict()})}


def _is_nested(kind: pa.DataType) -> bool:
    is_list = pa.types.is_list(kind) or pa.types.is_large_list(kind)
    return is_list and pa.types.is_struct(kind.value_type)


class _File:
    def __init__(self, path: DataPath) -> None:
        self.path = path
        with self._opened() as file:
            self.metadata, fields = file.metadata, file.schema_arrow
        self._records = {
            field.name: [inner.name for inner in field.type.value_type]
            for field in fields
            if _is_nested(field.type)
        }
        self._names = fields.names
        folders = itertools.takewhile(lambda name: "=" in name, str(path).split("/")[-2::-1])
        partitions = {unquote(key): unquote(one) for key, one in (n.split("=", 1) for n in folders)}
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
        self.outer = [*outer, *self.partitions]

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
        with self._opened() as file:
            if rows:
                table = pa.table(next(file.iter_batches(rows, [group], wanted)))
            else:
                table = file.read_row_group(group, wanted)
        table = (
            pa.table(list(map(without_views, table.columns)), table.column_names)
            if table.columns
            else table
        )
        for key, value in self.partitions.items():
            cell = pa.scalar(None if value == _SPARK_NULL else value, pa.string())
            table = table.append_column(key, pa.repeat(cell, len(table)))
        return table.rename_columns([spelling.get(name, name) for name in table.column_names])


class _RowGroup(NamedTuple):
    file: _File
    number: int
    first_row: int
    rows: int
    bytes: int


class ParquetSource(Source):
    """A window is whole row groups, so their size bounds the memory."""

    def __init__(self, paths: Sequence[DataPath]) -> None:
        filled = [path for path in paths if path.stat().st_size] or paths
        if empty := [str(path) for path in paths if not path.stat().st_size]:
            warnings.warn(f"files of 0 bytes are passed over: {listed(empty, 3)}", stacklevel=2)
        self.name, self.files = self.name_for(filled), [_File(path) for path in filled]
        self.groups = []
        for file in self.files:
            first_row = 1
            for number in range(file.metadata.num_row_groups):
                group = file.metadata.row_group(number)
                self.groups.append(
                    _RowGroup(file, number, first_row, group.num_rows, group.total_byte_size)
                )
                first_row += group.num_rows
        self.groups = [group for group in self.groups if group.rows]
        self.focus(())

    def focus(self, wanted: Sequence[str], ignored: Sequence[str] = ()) -> None:
        if (nested := self.files[0].samples_column(wanted, ignored)) != self.files[0].nested:
            for file in self.files:
                file.nest(nested)
            vars(self).pop("_sample", None)

    def incidental_columns(self) -> list[str]:
        """A folder that all files share, or one of a date that the user's path names."""
        return [
            key
            for key, value in self.files[0].partitions.items()
            if (re.match(_DATE, value) and f"/{key}=" in f"/{self.named_as}".replace(",", "/"))
            or all(file.partitions.get(key) == value for file in self.files)
        ]

    def _frames(
        self, table: pa.Table, first_row: int = 1
    ) -> tuple[pd.DataFrame, list[tuple[pd.DataFrame, np.ndarray]]]:
        """The samples' own columns, and the shared ones with each sample's row."""
        if not (nested := self.files[0].nested):
            return arrow_to_frame(table, first_row), []
        lists = table[nested].combine_chunks()
        row_of = pc.list_parent_indices(lists).to_numpy().astype(np.int32)
        samples = arrow_to_frame(pa.Table.from_struct_array(pc.list_flatten(lists)))
        samples.index = row_of + first_row
        return samples, [(arrow_to_frame(table.drop_columns(nested), first_row), row_of)]

    @functools.cached_property
    def _sample(self) -> tuple[pd.DataFrame, float]:
        """Some samples, and how many a row holds."""
        chosen = self.groups[:: max(len(self.groups) // 8, 1)]
        rows = SAMPLE_ROWS // max(len(chosen), 1) // (8 if self.files[0].nested else 1)
        tables = [
            group.file.read(group.number, respelled(group.file.outer, self.files[0].outer), rows)
            for group in chosen
        ]
        if not tables:
            return pd.DataFrame(), 1
        table = self._joined(tables)
        samples, shared = self._frames(table)
        parts = [*(frame.iloc[row_of] for frame, row_of in shared), samples]
        sample = pd.concat([part.reset_index(drop=True) for part in parts], axis=1)
        return sample, len(sample) / len(table)

    def _joined(self, tables: Sequence[pa.Table]) -> pa.Table:
        try:
            return pa.concat_tables(tables, promote_options="permissive")
        except pa.ArrowException as error:
            raise InputError(f"{self.name}: the files' types differ ({error})") from None

    def sample(self) -> pd.DataFrame:
        return self._sample[0]

    def estimate_samples(self) -> int:
        return round(sum(group.rows for group in self.groups) * self._sample[1])

    def default_schema(self) -> Schema | None:
        if not (text := (self.files[0].metadata.metadata or {}).get(_SCHEMA_KEY)):
            return None
        stored = json.loads(text)
        check_version(self.name, stored["version"], CONFIG_VERSION)
        return Schema.from_dict(stored["schema"])

    def shared_columns(self) -> dict[str, str]:
        return dict.fromkeys(self.files[0].outer, "user") if self.files[0].nested else {}

    def _sifted(
        self, group: _RowGroup, table: pa.Table, schema: Schema, keep: Sequence[str]
    ) -> tuple[pa.Table, list[BadRow]]:
        """The good rows, and the bad ones. In a nested file, a row is all of a user's samples."""
        lines, found = np.arange(len(table)) + group.first_row, list[BadRow]()
        while True:
            try:
                encode_frames(*self._frames(table, 0), schema, keep)
                return table, sorted(found)
            except BadCellsError as error:
                bad = np.isin(np.arange(len(table)), error.cells.index)
                for line, row in zip(lines[bad], table.filter(bad).to_pylist(), strict=True):
                    found.append(
                        BadRow(
                            str(group.file.path),
                            line,
                            error.cause,
                            json.dumps(row, default=str).encode(),
                        )
                    )
                table, lines = table.filter(~bad), lines[~bad]

    def bad_rows(self, schema: Schema, order: Order, keep: Sequence[str]) -> Iterator[BadRow]:
        self.units(schema, order, keep)
        for group in self.groups:
            table = group.file.read(group.number, [*schema.columns, *keep])
            yield from self._sifted(group, table, schema, keep)[1]

    def units(self, schema: Schema, order: Order, keep: Sequence[str]) -> Units:
        columns = [*schema.columns, *keep]
        if schema.labels or order.scoring or not {*columns} <= {*self.files[0].outer}:
            # A look at a few of the outer columns decides nothing.
            self.focus(columns, self.files[0].records_without(columns))
        for file in self.files:
            with within(file.path):
                require_columns(columns, [*respelled(file.outer, columns), *file.inner])
                if file.nested and set(schema.labels) & set(file.outer):
                    raise InputError(
                        f"the records in {file.nested!r} are read as the samples, but the label is "
                        "not among them. Store a history as plain lists, one for each field"
                    )
        if not self.groups:
            raise InputError(f"{self.name}: there are no samples")
        plan = deal_units(np.array([group.bytes for group in self.groups]), order)

        def windows(unit: int) -> Iterator[Batch]:
            groups = [self.groups[piece] for piece in plan[unit] if piece >= 0]
            tables = [group.file.read(group.number, columns) for group in groups]
            if self.tolerance:
                tables = [
                    self._sifted(*pair, schema, keep)[0]
                    for pair in zip(groups, tables, strict=True)
                ]
            try:
                yield encode_frames(*self._frames(self._joined(tables)), schema, keep)
            except InputError:
                for group, table in zip(groups, tables, strict=True):  # Finds its file and row.
                    with within(group.file.path):
                        encode_frames(*self._frames(table, group.first_row), schema, keep)
                raise

        return generated_units(len(plan), windows, schema, keep)
