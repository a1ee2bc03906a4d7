"""How a delimited file was saved: its delimiter, where its header stands, and its habits.

DuckDB's `sniff_csv` cannot do this: one short row makes it miss the delimiter, and it takes a
header that lacks the name of an index column for a title.
"""

import collections
import csv
import io
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from zoo.data.plain_text import NUMBER

PADDED, DECIMAL_COMMAS, EMPTY_ROWS = 1, 2, 4  # As ops/core/csv.h has them.
_MOST_TITLE_LINES, _JUDGED_LINES = 30, 200
_DECIMAL = re.compile(r"([+-]?(?:\d+|[1-9]\d{0,2}(?:\.\d{3})+)),(\d+(?:[eE][+-]?\d+)?)")


def split_rows(text: str, delimiter: str, quotes: bool) -> list[list[str]]:
    """For samples only: rows that do not parse are left for the real reader to report."""
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    quoting: Any = csv.QUOTE_MINIMAL if quotes else csv.QUOTE_NONE
    lines = io.StringIO(text.replace("\0", "").replace("\r", ""), newline="")
    return list(csv.reader(lines, delimiter=delimiter, quoting=quoting))


class Dialect(NamedTuple):
    delimiter: str
    first: int  # The line of the header, or of the first row, from 0.
    width: int  # The cells in most rows.


def find_layout(lines: Sequence[str], delimiters: str, quotes: bool) -> Dialect:
    """The delimiter cuts the most lines, the header too, into equally many cells."""
    lines = _whole_records(lines, delimiters) if quotes else lines

    def scored(delimiter: str) -> tuple[tuple[bool, bool, int, int], Dialect]:
        rows = [
            next(iter(split_rows(line, delimiter, quotes)), []) for line in lines[:_JUDGED_LINES]
        ]
        filled = [at for at, row in enumerate(rows) if "".join(row).strip()] or [0]
        counts = collections.Counter(len(rows[at]) for at in reversed(filled))
        width, agreeing = counts.most_common(1)[0]
        headers = (
            at for at in filled[:_MOST_TITLE_LINES] if _is_header(rows[at], width, at == filled[0])
        )
        first = filled[0] if delimiter == "|" else next(headers, filled[0])  # Or it joins lists.
        rank = (
            len(rows[first]) > 1,
            first == filled[0] or width > 1,
            agreeing * (width > 1),
            len(rows[first]),
        )
        return rank, Dialect(delimiter, first, width)

    return max(map(scored, delimiters), key=lambda pair: pair[0])[1]


def _whole_records(lines: Sequence[str], delimiters: str) -> list[str]:
    """A quoted cell's further lines are joined to its first, and leave blank ones behind."""
    records, opened = list(lines), None
    for at, line in enumerate(lines):
        if line.count('"') % 2 and opened is not None:
            records[opened : at + 1] = [" ".join(lines[opened : at + 1]), *[""] * (at - opened)]
            opened = None
        elif line.count('"') % 2 and re.search(f'(^|[{delimiters}])"', line):
            opened = at
    return records


def _is_header(row: list[str], width: int, is_first: bool) -> bool:
    """A title has another number of cells, or fills few of them."""
    names = [cell.strip() for cell in row if cell.strip()]
    fits = len(row) == width or (
        is_first and len(row) == width - 1 > 1 and len(names) == len(row) and not _is_prose(row)
    )
    return (
        fits
        and 2 * len(names) > width
        and (is_first or not any(re.fullmatch(NUMBER, one) for one in names))
    )


def _is_prose(row: list[str]) -> bool:
    return row[0].startswith("#") or any(cell.startswith(" ") for cell in row)


def is_padded(rows: Sequence[list[str]]) -> bool:
    """Whether spaces stand around the delimiters, as the first line shows."""
    return sum(cell != cell.strip(" ") for cell in rows[0]) > max(len(rows[0]) - 1, 1) / 2


def unpadded(cell: str) -> str:
    cell = cell.strip(" ")
    return cell[1:-1] if len(cell) > 1 and cell[0] == cell[-1] == '"' else cell


def decimal_columns(rows: Sequence[list[str]]) -> set[int]:
    """Those in which every comma stands inside a number."""
    found = set()
    for at, cells in enumerate(zip(*rows, strict=True)):
        items = [item for cell in cells if "," in cell for item in cell.split("|") if "," in item]
        if items and all(map(_DECIMAL.fullmatch, items)):
            found.add(at)
    return found


def with_points(cell: str) -> str:
    return _DECIMAL.sub(lambda match: f"{match[1].replace('.', '')}.{match[2]}", cell)
