"""Which part of a CoNLL line is the token. The tag is the last."""

import collections
import logging
import re
from collections.abc import Sequence
from typing import NamedTuple

log = logging.getLogger(__name__)


class Layout(NamedTuple):
    has_tabs: bool  # Then only tabs part the cells.
    width: int  # The cells in most lines.
    place: int  # The token's cell.

    def cells(self, line: str) -> list[str]:
        if self.has_tabs and "\t" in line.strip(" \t"):
            return [cell.strip(" ") for cell in re.split(r"\t+", line.strip(" \t"))]
        return re.split(r"[ \t]+", line.strip(" \t"))

    def token_and_tag(self, line: str) -> tuple[str, str]:
        """The token may hold spaces, which gives its line more cells, or may itself be one."""
        cells = self.cells(line)
        if len(cells) == 1:
            return (" ", cells[0]) if line[0] == " " else (cells[0], "")
        first = min(self.place, len(cells) - 2)
        return " ".join(cells[first:][: max(len(cells) - self.width, 0) + 1]) or " ", cells[-1]


def find_layout(path: object, sentences: Sequence[Sequence[str]]) -> Layout:
    lines = [line.strip(" \t") for sentence in sentences for line in sentence]
    # In `Bonn NNP<TAB>B-LOC`, spaces part cells too, and then every line has them.
    layout = Layout(any(" " not in line.partition("\t")[0] for line in lines), 2, 0)
    rows = [[layout.cells(line) for line in sentence] for sentence in sentences]
    widths = collections.Counter(len(row) for sentence in rows for row in sentence)
    width = max(min(widths, key=lambda one: (-widths[one], one), default=2), 2)
    whole = [[row for row in sentence if len(row) == width] for sentence in rows]
    place = 0
    while place < width - 2 and _is_numbering([[row[place] for row in one] for one in whole]):
        place += 1
    if place:
        log.info("%s: the tokens are taken from column %d.", path, place + 1)
    return layout._replace(width=width, place=place)


def _is_numbering(column: Sequence[Sequence[str]]) -> bool:
    """Whether it counts a sentence's tokens, gives their offsets, or names the sentence."""

    def rises(cells: Sequence[str]) -> bool:
        numbers = [int(cell) for cell in cells if cell.isdecimal()]
        return len(numbers) == len(cells) and numbers == sorted(numbers)

    long = [cells for cells in column if len(cells) > 1]
    if not long:
        return all(cell in ("0", "1") for cells in column for cell in cells)
    return sum(rises(cells) or len(set(cells)) == 1 for cells in long) > 0.9 * len(long)
