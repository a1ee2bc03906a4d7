"""word2vec's two formats. Both start with the line `COUNT WIDTH`. Then comes each token and a
space, and its numbers: as a line of text, or as little-endian float32s."""

import itertools
import logging
import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from zoo.core.encoding import text_encoding
from zoo.core.errors import InputError, within
from zoo.core.files import PathLike
from zoo.data.plain_text import new_file, open_text

log = logging.getLogger(__name__)
_AT_ONCE = 8192
_SPACE = re.compile(rb"\s")
_LONGEST_TOKEN = 1 << 16


def write_word2vec(
    path: PathLike, tokens: Sequence[bytes], vectors: np.ndarray, *, binary: bool
) -> None:
    """The formats cannot hold a space in a token, so it becomes `_`."""
    spelled = [_SPACE.sub(b"_", token) for token in tokens]
    if changed := sum(new != old for new, old in zip(spelled, tokens, strict=True)):
        if len(set(spelled)) < len(spelled):
            raise InputError("with `_` for their spaces, two tokens would be spelled alike")
        log.warning("warning: %d tokens hold spaces, which are written as `_`", changed)
    with new_file(path) as stream:
        stream.write(b"%d %d\n" % vectors.shape)
        for start in range(0, len(vectors), _AT_ONCE):
            some = vectors[start : start + _AT_ONCE].astype("<f4")
            rows = [row.tobytes() for row in some] if binary else joined_numbers(some, " ")
            pairs = zip(spelled[start : start + _AT_ONCE], rows, strict=True)
            stream.writelines(b"%s %s\n" % pair for pair in pairs)


def joined_numbers(rows: np.ndarray, separator: str) -> list[bytes]:
    """Each number has the fewest digits that give it back."""
    text = pa.array(rows.reshape(-1)).cast(pa.string())
    lists = pa.ListArray.from_arrays(np.arange(len(rows) + 1) * rows.shape[1], text)
    return pc.binary_join(lists, separator).cast(pa.binary()).to_pylist()


def read_word2vec(path: PathLike) -> tuple[list[bytes], np.ndarray]:
    """Either format. Text may lack the first line, as GloVe's does."""
    with text_encoding(None), ExitStack() as opened, within(path):
        stream = opened.enter_context(open_text(path, may_be_binary=True))
        first = stream.readline(1 << 20)
        header = re.fullmatch(rb"(\d+)\s+([1-9]\d*)", first.strip())
        start, first = stream.tell(), stream.readline(1 << 20) if header else first
        width = int(header[2]) if header else len(first.split()) - 1
        if width < 1:
            raise InputError("line 1: expected word2vec's `COUNT WIDTH`, or a token and numbers")
        is_text = not header or bool(re.fullmatch(rb"\S+([ \t]+[-+.\w]+)+\s*", first))
        if is_text and header and len(first.split()) == 2 < width + 1:
            is_text = False  # The bytes of a float may look like a digit and a line's end.
        stream.seek(start)
        if is_text:
            lines = enumerate(opened.enter_context(open_text(path)), 1)
            found = list(_text_rows(itertools.islice(lines, bool(header), None), width))
        else:
            found = list(_rows(stream, width))
        if header and len(found) != int(header[1]):
            raise InputError(f"line 1 promises {int(header[1]):,} vectors, not {len(found):,}")
        if not found:
            raise InputError("there are no vectors")
    return [token for token, _ in found], np.stack([row for _, row in found])


def _text_rows(
    lines: Iterator[tuple[int, bytes]], width: int
) -> Iterator[tuple[bytes, np.ndarray]]:
    for number, line in lines:
        if not (cells := line.split()):
            continue
        try:
            row = np.array(cells[1:], np.float32)
        except ValueError:
            row = np.zeros(0, np.float32)
        if len(row) != width:
            raise InputError(f"line {number}: expected a token and {width} numbers")
        yield cells[0], row


def _rows(stream: IO[bytes], width: int) -> Iterator[tuple[bytes, np.ndarray]]:
    pending, at, number = b"", 0, 0
    while True:
        if len(pending) - at < _LONGEST_TOKEN + 4 * width:
            pending, at = pending[at:] + stream.read((1 << 22) + min(4 * width, 1 << 22)), 0
        space, number = pending.find(b" ", at), number + 1
        if space < 0 and not pending[at:].strip():
            return
        if space < 0 or space + 1 + 4 * width > len(pending):
            raise InputError(f"vector {number:,} is cut short, or is not {width} wide")
        yield pending[at:space].lstrip(b"\n"), np.frombuffer(pending, "<f4", width, space + 1)
        at = space + 1 + 4 * width
