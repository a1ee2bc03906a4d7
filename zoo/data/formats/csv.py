"""CSV and TSV files, with a header or with `--columns`."""

import functools
import logging
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import tensorflow as tf

from zoo.core.errors import InputError, listed, within
from zoo.data.formats import dialects
from zoo.data.formats.text import Field, Parser, TextSource, attributes, fields_of
from zoo.data.formats.text_file import TO_THE_END, TextFile
from zoo.data.names import respelled
from zoo.data.plain_text import NUMBER, line_not_utf8, not_utf8
from zoo.data.schema import Schema
from zoo.data.source import require_columns
from zoo.data.totals import warn_of_totals
from zoo.data.units import Order
from zoo.ops.library import kernels

log = logging.getLogger(__name__)
MAX_COLUMNS = 100_000
_FILES_SEARCHED, _BYTES_SEARCHED = 16, 1 << 20  # For totals, at each end.


class CsvFile(TextFile):
    delimiter, habits = ",", 0
    columns: Sequence[str] = ()
    header: Sequence[str] = ()  # Its cells as they stand, if it has one.

    def rows(self, block: bytes) -> list[list[str]]:
        """For samples only: those that have a cell for each column."""
        rows = dialects.split_rows(self.decode(block), self.delimiter, bool(self.quote_delimiter))
        rows = [
            row
            for row in rows
            if len(row) == len(self.columns) and row != self.header and "".join(row).strip()
        ]
        if self.habits & dialects.PADDED:
            return [list(map(dialects.unpadded, row)) for row in rows]
        return rows

    def warn_of_totals(self) -> None:
        above = b"".join(next(self.windows(np.array([[0, TO_THE_END]]), self.start + 1), []))
        first_line = 1 + above[: self.start].count(b"\n")
        warn_of_totals(self.name, self.decode(self.head(_BYTES_SEARCHED)), first_line)
        if len(pieces := self.pieces(_BYTES_SEARCHED)) > 1:
            tail = b"".join(next(self.windows(pieces[1:][-2:], 4 * _BYTES_SEARCHED), []))
            warn_of_totals(self.name, self.decode(tail), None)


class CsvSource(TextSource):
    files: list[CsvFile]
    delimiters = "\t,;|"
    quotes = True

    def __init__(self, paths: Sequence[Path], names: Sequence[str] = ()) -> None:
        """`names` are the columns of the files that have no header."""
        self._names = list(names)
        # Spark writes an empty part for an empty partition.
        files = [file for file in map(self._open, paths) if file.columns]
        if not files:
            raise InputError(f"{paths[0]}: the file is empty")
        super().__init__(files)

    def fixed_columns(self, first_row: list[str]) -> list[str] | None:
        """The columns of a file without a header, or None if `first_row` is its header."""
        cells = [dialects.unpadded(cell) for cell in first_row]
        named = {*respelled(cells, self._names)} & {*self._names}
        if not self._names or 2 * len(named) > min(len(cells), len(self._names)):
            return None
        if len(cells) == len(self._names) + 1 and not cells[-1]:  # A delimiter ends each line.
            return [*self._names, ""]
        if len(cells) != len(self._names):
            raise InputError(
                f"it has {len(cells)} cells, and --columns names {len(self._names)}. Give the "
                "--columns of this file, or a header"
            )
        return self._names

    def doubt(self) -> str:
        """A sample's cells are numbers, or recur in their columns. Names do neither."""
        header = [dialects.unpadded(cell) for cell in self.files[0].header]
        rows = self.files[0].rows(self.files[0].head(1 << 18))
        is_like = [
            bool(re.fullmatch(NUMBER, cell)) or any(row[at] == cell for row in rows)
            for at, cell in enumerate(header[: min(len(self.files[0].columns), 200)])
        ]
        if 2 * sum(is_like) <= len(is_like):
            return ""
        return (
            f"it seems to have no header, as its first line ({listed(header, 4)}) is like the "
            "others. Name its columns with --columns=a,b,c, or with a file of their names"
        )

    def _open(self, path: Path) -> CsvFile:
        file = CsvFile(path)
        head = file.head()
        if not head.strip():
            return file
        raw_lines = head.removesuffix(b"\n").split(b"\n")
        lines = [file.decode(line) for line in raw_lines[:1000]]
        file.delimiter, first, width = dialects.find_layout(lines, self.delimiters, self.quotes)
        file.quote_delimiter = ord(file.delimiter) if self.quotes else 0
        if self._names and not {*self._names} & {*re.split(r'[\t,;|"]', lines[first])}:
            first = next(at for at, line in enumerate(lines) if line.strip())  # No title, then.
        rows = dialects.split_rows("\n".join(lines[first:]), file.delimiter, self.quotes)
        with within(f"{path}, line {first + 1}"):
            if len(rows[0]) > MAX_COLUMNS:
                raise InputError(
                    f"there are {len(rows[0]):,} columns, and at most {MAX_COLUMNS:,} are read"
                )
            fixed = self.fixed_columns(rows[0])
        if (
            file.needs_utf8
            and (line := line_not_utf8(b"\n".join(raw_lines[: first + 1])))
            and not fixed
        ):
            raise not_utf8(path, line)
        if any(line.strip(f" \r{file.delimiter}") for line in lines[:first]):
            if fixed:
                raise InputError(
                    f"{path}, line 1: {lines[0][:40]!r} is not a sample of this format"
                )
            log.info(
                "%s: line %d is taken as the header, and what stands above it is left out.",
                path,
                first + 1,
            )
        file.header = [] if fixed else rows[0]
        file.columns = fixed or _column_names(rows, width)
        file.habits = dialects.PADDED * (self.quotes and dialects.is_padded(rows))
        file.start += sum(
            len(line) + 1
            for line in raw_lines[: first + (not fixed) * (1 + "".join(rows[0]).count("\n"))]
        )
        if file.delimiter == ";" and any(
            dialects.decimal_columns(file.rows(block)) for block in file.spread_blocks(1 << 20)
        ):
            file.habits |= dialects.DECIMAL_COMMAS
        if self.quotes and b'"' in head:
            rows = dialects.split_rows(file.decode(file.head(1 << 20)), file.delimiter, True)
            file.in_order = any("\n" in cell for row in rows for cell in row)
        return file

    @functools.cached_property
    def _sample(self) -> pd.DataFrame:
        columns, rows = list(self.files[0].columns), []
        for file, block in self.sample_blocks():
            assert isinstance(file, CsvFile)
            own = file.rows(block)
            for at in (
                dialects.decimal_columns(own) if file.habits & dialects.DECIMAL_COMMAS else ()
            ):
                for row in own:
                    row[at] = dialects.with_points(row[at])
            if (names := respelled(file.columns, columns)) != columns:
                named = [dict(zip(names, row, strict=True)) for row in own]
                own = [[row.get(name, "") for name in columns] for row in named]
            rows += own
        if not rows and self.files[0].head().strip(b" \t\r\n,;"):
            raise InputError(
                f"{self.name}: no row has as many cells as the first line ({len(columns)}), "
                "which must be the header"
            )
        return pd.DataFrame(rows, columns=columns, dtype=object)

    def sample(self) -> pd.DataFrame:
        return self._sample

    def has_column(self, name: str) -> bool:
        return any(name in respelled(file.columns, [name]) for file in self.files)

    def fields(self, schema: Schema, keep: Sequence[str]) -> list[Field]:
        return fields_of(schema, keep)

    def parser(self, schema: Schema, order: Order, keep: Sequence[str]) -> Parser:
        fields = self.fields(schema, keep)
        if order.scoring and not schema.labels:
            for file in self.files[:_FILES_SEARCHED]:
                file.warn_of_totals()
        # Without labels to read, a row of empty cells may be a sample that needs its score.
        habits = dialects.EMPTY_ROWS * bool(schema.labels or not order.scoring)
        with self.naming_its_doubt():
            places = [_places(file, fields) for file in self.files]
        described = [
            [ord(file.delimiter), len(file.columns), file.habits | habits, *own]
            for file, own in zip(self.files, places, strict=True)
        ]
        by_file = tf.constant(described), tf.constant(["\n".join(one.header) for one in self.files])

        def parse(file: tf.Tensor, *blocks: tf.Tensor, **options: Any) -> Any:
            own = (tf.gather(one, file) for one in by_file)
            return kernels().zoo_parse_csv(
                *blocks, *own, quotes=self.quotes, **attributes(fields), **options
            )

        return parse


def _places(file: CsvFile, fields: Sequence[Field]) -> list[int]:
    wanted = [one.column for one in fields]
    names = respelled(file.columns, wanted)
    with within(file.name):
        require_columns(wanted, names)
    places = {name: at for at, name in enumerate(names)}
    return [places[name] for name in wanted]


def _column_names(rows: list[list[str]], width: int) -> list[str]:
    """An index that pandas or R wrote has no name, and nor has what follows a last delimiter."""
    names = [re.sub(r"^Unnamed: \d+$", "", dialects.unpadded(cell.strip())) for cell in rows[0]]
    if len(names) != width - 1 or width < 3 or any(0 < len(row) < width for row in rows[1:-1]):
        return names
    return [*names, ""] if not any(row[-1] for row in rows[1:] if row) else ["", *names]


class TsvSource(CsvSource):
    delimiters = "\t"
