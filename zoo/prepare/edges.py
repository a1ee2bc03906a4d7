"""Edge lists: two columns of node ids, and perhaps a weight."""

import functools
import itertools
import logging
import re
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from zoo.core.errors import InputError
from zoo.data.formats.dialects import find_layout
from zoo.data.names import as_spelled
from zoo.data.plain_text import NUMBER, open_text, text_lines

log = logging.getLogger(__name__)
_NUMBER = f"^{NUMBER}$"
_USUAL_NAMES = (("source", "target"), ("src", "dst"), ("from", "to"))
_BLANK, _JUDGED_LINES = " \t\r\n,;", 200
_COMMENT = ("# ", "#\t", "% ")


class Edges(NamedTuple):
    ends: tuple[pa.ChunkedArray, pa.ChunkedArray]  # As `type:id`.
    weights: np.ndarray | None  # None if the file has no such column.


class EdgeFile:
    def __init__(self, path: Path, types: tuple[str, str], header: bool | None) -> None:
        self._path, self._types = path, types
        lines = (pair for pair in text_lines(path) if not f"{pair[1]} ".startswith(_COMMENT))
        head = list(itertools.islice(lines, _JUDGED_LINES))
        if not head:
            raise InputError(f"{path}: there are no edges")
        layout = find_layout([line for _, line in head], "\t,;", quotes=True)
        self._delimiter, first = (layout.delimiter, layout.first) if layout.width > 1 else (" ", 0)
        self._first_line = head[first][0]
        if first:
            log.info("%s: what stands above line %d is left out.", path, self._first_line)
        self._columns = self._read()
        if len(self._columns) < 2:
            self._refuse(0, "an edge needs two columns")
        self._names = [column[0].as_py() for column in self._columns]
        self._skipped = int(self._looks_like_header() if header is None else header)

    def _read(self) -> list[pa.ChunkedArray]:
        def uneven(row: Any) -> str:
            if not row.text.strip(_BLANK):
                return "skip"
            found.append(row)
            return "error"

        found: list[Any] = []
        reading = {"skip_rows": self._first_line - 1, "use_threads": False, "block_size": 1 << 24}
        with open_text(self._path) as stream:
            try:
                table = csv.read_csv(
                    stream,
                    csv.ReadOptions(autogenerate_column_names=True, **reading),
                    csv.ParseOptions(delimiter=self._delimiter, invalid_row_handler=uneven),
                    csv.ConvertOptions(column_types={f"f{i}": pa.string() for i in range(1000)}),
                )
            except pa.ArrowInvalid as error:
                all(text_lines(self._path))  # It names a line that is not UTF-8.
                if not found:
                    raise InputError(f"{self._path}: is a quote left open? ({error})") from None
                cause = f"{found[0].actual_columns} cells, not {found[0].expected_columns}"
                start = found[0].text.partition("\n")[0].strip(" \t\r")
                same = (n for n, line in text_lines(self._path) if line == start)
                line = next((n for n in same if n >= self._first_line), self._first_line)
                raise InputError(f"{self._path}, line {line}: {cause}") from None
        columns = [pc.ascii_trim_whitespace(column) for column in table.columns]
        is_filled = functools.reduce(pc.or_, (pc.not_equal(column, "") for column in columns))
        return [column.filter(is_filled) for column in columns]

    def _looks_like_header(self) -> bool:
        """Text above numbers; or the types' own names, as in `userId`."""
        pairs = list(zip(self._names, self._columns, strict=True))
        if any(
            not re.match(_NUMBER, name)
            and pc.all(pc.match_substring_regex(rest[1:], _NUMBER)).as_py()
            for name, rest in pairs
        ):
            return True
        usual = "|".join(map(re.escape, itertools.chain(self._types, *_USUAL_NAMES)))
        named = [
            re.fullmatch(rf"({usual})[_ ]?(id|name|text)?", name, re.I) for name in self._names
        ]
        return sum(map(bool, named)) >= 2

    def edges(self, weight: str | None) -> Edges:
        places = self._places() if self._skipped else [0, 1]
        one, other = (self._tokens(*pair) for pair in zip(places, self._types, strict=True))
        return Edges((one, other), self._weights(weight) if weight else None)

    def _places(self) -> list[int]:
        """By the header: the columns named after the types, or like `source`, or the only two."""
        names = [re.sub(r"[_ ]?(id|name|text)$", "", name.lower()) for name in self._names]
        for pair in ([kind.lower() for kind in self._types], *_USUAL_NAMES):
            places = [names.index(one) if one in names else -1 for one in pair]
            if min(places) >= 0 and places[0] != places[1]:
                break
        else:
            places = [at for at, name in enumerate(self._names) if at or name][:2]  # Not an index.
            named = [names.index(k.lower()) if k.lower() in names else None for k in self._types]
            if named[0] == places[-1] or named[1] == places[0]:
                places.reverse()
            if len(places) < 2 or not {*named} <= {None, *places}:
                self._refuse(0, "name the two columns of the nodes {} and {}".format(*self._types))
        taken = (
            f"{self._names[at]!r} as the {kind}"
            for at, kind in zip(places, self._types, strict=True)
        )
        log.info("%s has a header; taking %s and %s.", self._path, *taken)
        return places

    def _tokens(self, place: int, kind: str) -> pa.ChunkedArray:
        ids = self._columns[place][self._skipped :]
        if (row := pc.index(ids, "").as_py()) >= 0:
            self._refuse(row + self._skipped, f"the {kind} is missing")
        if (row := pc.index(pc.match_substring_regex(ids, "[\r\n]"), True).as_py()) >= 0:
            self._refuse(row + self._skipped, "a quote is left open, or an id holds a line break")
        ids = pc.replace_substring_regex(ids, r"^(-?(?:0|[1-9]\d*))\.0+$", r"\1")  # 7.0 is 7.
        return pc.binary_join_element_wise(kind, ids, ":")

    def _weights(self, column: str) -> np.ndarray | None:
        names = {str(place + 1): place for place in range(len(self._names))}
        names |= {name: place for place, name in enumerate(self._names * self._skipped)}
        if (column := as_spelled(column, list(names))) not in names:
            log.warning("warning: %s has no column %r, so its edges weigh 1", self._path, column)
            return None
        text = self._columns[names[column]][self._skipped :]
        weights = text
        if self._delimiter == ";":
            weights = pc.replace_substring_regex(text, r"^(\d+),(\d+)$", r"\1.\2")
        weights = pc.if_else(pc.match_substring_regex(weights, _NUMBER), weights, "nan")
        weights = weights.cast(pa.float64()).to_numpy()
        if (bad := ~((weights >= 0) & (weights < 1e290))).any():
            row = int(np.argmax(bad))
            self._refuse(row + self._skipped, f"{text[row].as_py()!r:.40} is not a weight")
        return weights

    def _refuse(self, row: int, cause: str) -> NoReturn:
        filled = (number for number, line in text_lines(self._path) if line.strip(_BLANK))
        rows = (number for number in filled if number >= self._first_line)
        line = next(itertools.islice(rows, row, None), self._first_line)
        raise InputError(f"{self._path}, line {line}: {cause}")
