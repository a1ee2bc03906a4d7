"""Which part of a CoNLL line is the token. The tag is the last."""

import collections
import itertools
import logging
import re
from collections.abc import Sequence
from typing import NamedTuple

log = logging.getLogger(__name__)
_NUMBERING = r"[A-Za-z_]*(\d{1,18})([-._:]\w+)*"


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
    # In `Bonn NNP<TAB>B-LOC`, spaces part cells too, and then nearly every line has them.
    spaced = sum(" " in line.partition("\t")[0] for line in lines)
    layout = Layout(spaced < 0.75 * len(lines), 2, 0)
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
    """Whether it counts the tokens, as 3, 1-3 or w3, gives their offsets, or names the sentence."""
    pairs = [pair for cells in column for pair in itertools.pairwise(cells)]
    if not pairs:
        return all(cell in ("0", "1") for cells in column for cell in cells)
    if sum(one == other for one, other in pairs) > 0.9 * len(pairs):
        return True
    numbers = [[re.fullmatch(_NUMBERING, cell) for cell in pair] for pair in pairs]
    rises = [int(one[1]) <= int(other[1]) for one, other in numbers if one and other]
    return len(rises) > 0.9 * len(pairs) and sum(rises) > 0.65 * len(rises)
