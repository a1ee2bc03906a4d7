"""The CSV that `predict` writes."""

import re
from collections.abc import Iterable, Sequence
from typing import Any, BinaryIO

from zoo.data.batch import Batch

_FORMULA = re.compile(rb"[=+\-@\t\r]")
_NUMBER = re.compile(rb"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")
_NEEDS_QUOTES = re.compile(rb'[",\r\n]')


def csv_cell(text: bytes) -> bytes:
    """A user's bytes, unchanged except that a spreadsheet will not run them as a formula."""
    if _FORMULA.match(text) and not _NUMBER.fullmatch(text):
        text = b"'" + text
    return b'"%s"' % text.replace(b'"', b'""') if _NEEDS_QUOTES.search(text) else text


def write_scores(
    stream: BinaryIO, keep: Sequence[str], batches: Iterable[tuple[Batch, dict[str, Any]]]
) -> None:
    header = b",".join(csv_cell(name.encode()) for name in (*keep, "score")) + b"\n"
    for batch, outputs in batches:
        columns = [map(csv_cell, column) for column in batch.kept.numpy().T]
        scores = (b"%.8g\n" % score for score in outputs["score"].numpy()[:, 0].tolist())
        stream.write(header + b"".join(map(b",".join, zip(*columns, scores, strict=True))))
        header = b""  # Held back until now, so that an early error leaves no output.
    stream.write(header)
    stream.flush()
