"""The CSV that we write."""

import re
import sys
from collections.abc import Iterable, Sequence
from typing import Any, BinaryIO

from zoo.core.files import atomic
from zoo.data.plain_text import NUMBER

Columns = dict[str, Any]  # Each holds its cells as bytes.
_FORMULA = re.compile(rb"[=+\-@\t\r]")
_NUMBER = re.compile(NUMBER.encode())
_NEEDS_QUOTES = re.compile(rb'[",\r\n]')


def csv_cell(text: bytes) -> bytes:
    """A user's bytes, unchanged except that a spreadsheet will not run them as a formula."""
    if _FORMULA.match(text) and not _NUMBER.fullmatch(text):
        text = b"'" + text
    return b'"%s"' % text.replace(b'"', b'""') if _NEEDS_QUOTES.search(text) else text


def frame_columns(frame: Any) -> Columns:
    return {name: [str(cell).encode() for cell in some.to_numpy()] for name, some in frame.items()}


def write_csv(
    output: str, names: Sequence[str], batches: Iterable[Columns], *, numbers: Sequence[str]
) -> None:
    """To standard output unless `output` names a file. The `numbers` columns are our own."""
    if not output:
        sys.stdout.flush()
        _write(sys.stdout.buffer, names, batches, numbers)
        return
    with atomic(output) as temporary, temporary.open("wb") as stream:
        _write(stream, names, batches, numbers)


def _write(
    stream: BinaryIO, names: Sequence[str], batches: Iterable[Columns], numbers: Sequence[str]
) -> None:
    header = b",".join(csv_cell(name.encode()) for name in names) + b"\n"
    for batch in batches:
        columns = [batch[n] if n in numbers else map(csv_cell, batch[n]) for n in names]
        stream.write(
            header + b"".join(b",".join(row) + b"\n" for row in zip(*columns, strict=True))
        )
        header = b""  # Held back until now, so that an early error leaves no output.
    stream.write(header)
    stream.flush()
