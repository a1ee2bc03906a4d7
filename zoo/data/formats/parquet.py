"""Parquet: flat, or with a row per user that holds a list of samples, in Spark's folders."""

import functools
import json
import re
import warnings
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from zoo.core.errors import InputError, listed, within
from zoo.core.files import DataPath
from zoo.core.settings import CONFIG_VERSION, check_version
from zoo.data.arrow import arrow_to_frame
from zoo.data.bad_rows import BadRow
from zoo.data.batch import Batch
from zoo.data.cells import BadCellsError
from zoo.data.feature import Feature
from zoo.data.formats import spark
from zoo.data.formats.parquet_file import ParquetFile
from zoo.data.frame import encode_frames
from zoo.data.names import respelled
from zoo.data.schema import Schema
from zoo.data.source import SAMPLE_ROWS, Source, Units, generated_units, require_columns
from zoo.data.units import Order, deal_units

_SCHEMA_KEY = b"sparse-zoo"
_DATE = r"(19|20)\d\d[-/]?[01]\d"


def schema_metadata(schema: Schema) -> dict[bytes, str]:
    """Key-value metadata with which a Parquet file carries its schema."""
    return {_SCHEMA_KEY: json.dumps({"version": CONFIG_VERSION, "schema": schema.to_dict()})}


class _RowGroup(NamedTuple):
    file: ParquetFile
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
        self.name, self.files = self.name_for(filled), [ParquetFile(path) for path in filled]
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

    def settle_on(self, columns: Sequence[str]) -> None:
        self.focus(columns, self.files[0].records_without(columns))

    def incidental_columns(self) -> dict[str, str]:
        """A folder that all files share, or one of a date that the user's path names."""
        return {
            key: "The folder names give {}"
            for key, value in self.files[0].partitions.items()
            if (
                re.match(_DATE, value or "") and f"/{key}=" in f"/{self.named_as}".replace(",", "/")
            )
            or all(file.partitions.get(key) == value for file in self.files)
        }

    def typed_features(self) -> dict[str, Feature]:
        """Spark's maps, and those of its vectors that are sparse."""
        return {
            name: Feature(name, "ids", combiner="sum", weights=weights, whole_items=True)
            for name, weights in self.files[0].pairs.items()
            if not weights or weights in self.sample()
        }

    def _frames(
        self, table: pa.Table, first_row: int = 1, dense: Collection[str] = ()
    ) -> tuple[pd.DataFrame, list[tuple[pd.DataFrame, np.ndarray]]]:
        """The samples' own columns, and the shared ones with each sample's row."""
        table = spark.as_lists(table, dense)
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
        vectors = (one.name for one in table.schema if spark.is_vector(one.type))
        samples, shared = self._frames(table, 1, [n for n in vectors if spark.is_dense(table[n])])
        parts = [*(frame.iloc[row_of] for frame, row_of in shared), samples]
        sample = pd.concat([part.reset_index(drop=True) for part in parts], axis=1)
        return sample, len(sample) / max(len(table), 1)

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

    def _encoded(
        self, table: pa.Table, first_row: int, schema: Schema, keep: Sequence[str]
    ) -> Batch:
        dense = [feature.name for feature in schema.features if feature.kind == "vector"]
        return encode_frames(*self._frames(table, first_row, dense), schema, keep)

    def _sifted(
        self, group: _RowGroup, table: pa.Table, schema: Schema, keep: Sequence[str]
    ) -> tuple[pa.Table, list[BadRow]]:
        """The good rows, and the bad ones. In a nested file, a row is all of a user's samples."""
        lines, found = np.arange(len(table)) + group.first_row, list[BadRow]()
        while True:
            try:
                self._encoded(table, 0, schema, keep)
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
            self.settle_on(columns)
        for file in self.files:
            with within(file.path):
                require_columns(columns, [*respelled(file.outer, columns), *file.inner])
                for one in (one for one in schema.features if one.holds_ids and not one.weights):
                    if weights := file.pairs.get(one.name):
                        raise InputError(
                            f"{one.name!r} has values, which would be lost; give the feature "
                            f"`weights: {weights}`"
                        )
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
                yield self._encoded(self._joined(tables), 1, schema, keep)
            except InputError:
                for group, table in zip(groups, tables, strict=True):  # Finds its file and row.
                    with within(group.file.path):
                        self._encoded(table, group.first_row, schema, keep)
                raise

        return generated_units(len(plan), windows, schema, keep)._replace(is_shared=True)
