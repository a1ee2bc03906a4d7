"""Short files of tokens that may end in a number, such as `tea coffee 7.5`."""

import logging
import re
from collections.abc import Iterator

from zoo.core.files import DataPath, PathLike
from zoo.data.cells import MISSING_NUMBERS
from zoo.data.formats import dialects
from zoo.data.plain_text import NUMBER, text_lines

log = logging.getLogger(__name__)


def cell_lines(path: DataPath | PathLike) -> Iterator[tuple[int, list[str]]]:
    """Each filled line's number and cells, which tabs, semicolons, commas or spaces part."""
    lines = list(text_lines(path))
    usual = (one for one in "\t;," if 2 * sum(one in line for _, line in lines) > len(lines))
    delimiter = next(usual, None)
    for number, line in lines:
        cells = dialects.split_rows(line, delimiter, True)[0] if delimiter else line.split()
        if '"' in line and (len(cells) < 2 or line.count('"') % 2):  # The token is a quote mark.
            cells = line.split(delimiter)
        cells = [cell.strip(" ") for cell in cells]
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            yield number, cells


def number_in(cell: str) -> float | None:
    if not re.fullmatch(r"[1-9]\d{0,2},\d{3}", cell):  # It may be thousands.
        cell = dialects.with_points(cell)
    return float(cell) if re.fullmatch(NUMBER, cell, re.ASCII) else None


def is_header(path: DataPath | PathLike, line: int, cells: list[str]) -> bool:
    """Of a first row, which has a word where the others have their number."""
    word = cells[-1].lower()
    if re.search(r"^#|\d|^[+-]?inf", word) or word in MISSING_NUMBERS or len(cells) < 2:
        return False
    log.info("%s: line %d is taken as the header.", path, line)
    return True
