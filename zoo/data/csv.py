"""CSV and TSV files with a header."""

import codecs
import csv
import functools
import io
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd
import tensorflow as tf

from zoo.data.batch import Batch
from zoo.data.plain_text import require_text
from zoo.data.schema import Schema
from zoo.data.source import require_columns
from zoo.data.text import Field, Parser, TextFile, TextSource, attributes, fields_of, parsed_batch
from zoo.data.units import Order
from zoo.errors import InputError, within
from zoo.ops.library import kernels

_DELIMITERS = "\t,;"


@dataclass
class CsvFile(TextFile):
    delimiter: str = ","
    columns: list[str] = field(default_factory=list)

    def split(self, block: bytes) -> list[list[str]]:
        """For samples only: rows that do not parse are left for the real reader to report."""
        csv.field_size_limit(max(csv.field_size_limit(), len(block)))
        text = io.StringIO(block.decode(errors="replace").replace("\0", ""), newline="")
        quoting: Any = csv.QUOTE_MINIMAL if self.quote_delimiter else csv.QUOTE_NONE
        return list(csv.reader(text, delimiter=self.delimiter, quoting=quoting))


class CsvSource(TextSource):
    files: list[CsvFile]
    delimiters = _DELIMITERS
    quotes = True

    def __init__(self, paths: Sequence[Path]) -> None:
        # Spark writes an empty part for an empty partition.
        files = [file for file in map(self._open, paths) if file.columns]
        if not files:
            raise InputError(f"{paths[0]}: the file is empty")
        super().__init__(files)

    def fixed_columns(self, first_row: list[str]) -> list[str] | None:
        """The columns of a file without a header, or None if `first_row` is its header."""
        return None

    def _open(self, path: Path) -> CsvFile:
        file = CsvFile(path)
        head = file.head()
        with within(path):
            require_text(head)
        file.start = len(head) - len(head.removeprefix(codecs.BOM_UTF8).lstrip(b"\r\n"))
        first_line = head[file.start :].partition(b"\n")[0]
        if not first_line:
            return file
        file.delimiter = max(self.delimiters, key=lambda one: first_line.count(one.encode()))
        file.quote_delimiter = ord(file.delimiter) if self.quotes else 0
        first_row = file.split(first_line)[0]
        with within(path):
            fixed = self.fixed_columns(first_row)
        file.columns = fixed or [name.strip() for name in first_row]
        file.start += 0 if fixed else len(first_line) + 1
        if self.quotes and b'"' in head:
            rows = file.split(file.head(1 << 20))
            file.in_order = any("\n" in cell for row in rows for cell in row)
        return file

    @functools.cached_property
    def _sample(self) -> pd.DataFrame:
        columns = self.files[0].columns
        rows = []
        for file, block in self.sample_blocks():
            assert isinstance(file, CsvFile)
            whole = [row for row in file.split(block) if len(row) == len(file.columns)]
            if file.columns != columns:
                named = [dict(zip(file.columns, row, strict=True)) for row in whole]
                whole = [[row.get(name, "") for name in columns] for row in named]
            rows += whole
        if not rows and self.files[0].head().strip():
            raise InputError(
                f"{self.name}: no row has as many cells as the first line ({len(columns)}), "
                "which must be the header"
            )
        return pd.DataFrame(rows, columns=columns, dtype=object)

    def sample(self) -> pd.DataFrame:
        return self._sample

    def fields(self, schema: Schema, keep: Sequence[str]) -> list[Field]:
        return fields_of(schema, keep)

    def parser(self, schema: Schema, order: Order, keep: Sequence[str]) -> Parser:
        fields = self.fields(schema, keep)
        columns = [one.column for one in fields]
        for file in self.files:
            with within(file.path):
                require_columns(columns, file.columns)
        dialects = tf.constant(
            [
                [ord(file.delimiter), len(file.columns), *map(file.columns.index, columns)]
                for file in self.files
            ]
        )

        def parse(text: tf.Tensor, file: tf.Tensor, paths: tf.Tensor, starts: tf.Tensor) -> Batch:
            outputs = kernels().zoo_parse_csv(
                text,
                paths,
                starts,
                tf.gather(dialects, file),
                quotes=self.quotes,
                **attributes(fields),
            )
            return parsed_batch(outputs, schema, keep)

        return parse


class TsvSource(CsvSource):
    delimiters = "\t"
