"""`--max_bad_rows`: finds the bad rows beforehand, so that too many stop a run before it starts."""

import hashlib
import itertools
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from zoo.core.errors import InputError
from zoo.data.csv_output import write_csv


class BadRow(NamedTuple):
    file: str
    line: int
    cause: str
    text: bytes


class Tolerance(NamedTuple):
    most: int
    folder: Path
    place: str = "line"  # What a row's number is.

    def save_or_refuse(self, name: str, found: Iterable[BadRow]) -> None:
        """Saves the rows, and says how many they are; or refuses too many."""
        rows = list(itertools.islice(found, self.most + 1))
        if not rows:
            return
        first, stamp = rows[0], hashlib.blake2b(name.encode(errors="replace"), digest_size=3)
        path = self.folder / f"{Path(first.file).name}.{stamp.hexdigest()}.csv"
        cells = (
            [one if isinstance(one, bytes) else str(one).encode(errors="replace") for one in row]
            for row in rows
        )
        columns = dict(zip(BadRow._fields, zip(*cells, strict=True), strict=True))
        write_csv(str(path), BadRow._fields, [columns], numbers=["line"])
        example = f"The first is {first.file}, {self.place} {first.line}: {first.cause}"
        if len(rows) > self.most:
            raise InputError(
                f"{name}: more than --max_bad_rows={self.most} rows are bad; see {path}. {example}"
            )
        warnings.warn(
            f"{name}: {len(rows):,} bad rows are skipped, and saved in {path}. {example}",
            stacklevel=2,
        )
