"""One text file, as the reading ops see it."""

import codecs
import copy
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, TypeVar

import numpy as np

from zoo.core.encoding import RAW
from zoo.core.scratch import ScratchFile
from zoo.data.plain_text import Head, packing_of, unpacked
from zoo.data.units import UNIT_BYTES
from zoo.ops.library import kernels, plain_errors

_Self = TypeVar("_Self", bound="TextFile")
TO_THE_END = -1
WINDOW_BYTES = UNIT_BYTES * 9 // 8  # A unit's pieces run on to the ends of their lines.
_GZIP_RATIO = 4  # A guess, for planning only.


class TextFile:
    """`path` is the user's file, which `name` always is, or else a temporary copy of it."""

    start = 0  # Of the first record.
    quote_delimiter = 0  # The delimiter's byte, in a format whose cells may be quoted.
    in_order = False  # Whether its records cannot be found from the middle.
    needs_utf8 = False

    def __init__(self, path: Path) -> None:
        self.name, head = path, Head(path)
        head.require_text()
        self.needs_utf8 = head.encoding != RAW
        if head.needs_copy:
            with self._copying() as target:
                head.write_utf8(target)
        else:
            self._use(path)
        self.start = len(codecs.BOM_UTF8) * self.head().startswith(codecs.BOM_UTF8)

    def _use(self, path: Path) -> None:
        """The ops unpack gzip alone."""
        with path.open("rb") as stream:
            if packing_of(stream.read(10)) in (None, "gzip"):
                return self._measure(path)
        with unpacked(path) as stream, self._copying() as target:
            shutil.copyfileobj(stream, target, 1 << 20)

    @contextmanager
    def _copying(self) -> Iterator[IO[bytes]]:
        self._copy = ScratchFile()
        with self._copy.path.open("wb") as target:
            yield target
        self._measure(self._copy.path)

    def _measure(self, path: Path) -> None:
        self.path, self.size = path, path.stat().st_size
        with path.open("rb") as stream:
            self.is_gzip = stream.read(2) == b"\x1f\x8b"
            if self.is_gzip:  # Its last bytes give the size of its last member, modulo 2^32.
                stream.seek(max(self.size - 4, 0))
                stated = int.from_bytes(stream.read(4), "little")
                self.size = stated if stated > self.size else self.size * _GZIP_RATIO

    def unpacked(self) -> "TextFile":
        with (other := copy.copy(self))._copying() as target:
            target.writelines(self.blocks(0))
        return other

    def holding(self: _Self, records: bytes) -> _Self:
        """A file in this one's dialect, with these records and nothing else."""
        with (other := copy.copy(self))._copying() as target:
            target.write(records)
        other.size, other.is_gzip, other.start, other.in_order = len(records), False, 0, True
        return other

    def count(self, block: bytes) -> int:
        """Its lines."""
        return block.count(b"\n")

    def as_text(self, record: bytes) -> bytes:
        """For the file of bad rows."""
        return record.rstrip(b"\r\n")

    def decode(self, text: bytes) -> str:
        return text.decode(errors="replace")

    def pieces(self, piece_bytes: int) -> np.ndarray:
        """[n, 2]: byte ranges that cover the records."""
        if self.is_gzip or self.in_order or self.size - self.start <= piece_bytes:
            return np.array([[self.start, TO_THE_END]])
        begins = np.arange(self.start, self.size, piece_bytes)
        return np.stack([begins, begins + piece_bytes], axis=1)

    def windows(self, pieces: np.ndarray, window_bytes: int) -> Iterator[list[bytes]]:
        """Reads the pieces at once, as blocks of whole records."""
        paths, delimiters = [bytes(self.path)] * len(pieces), [self.quote_delimiter] * len(pieces)
        with plain_errors():
            reader = kernels().zoo_open_text(paths, pieces[:, 0], pieces[:, 1], delimiters)
            while blocks := list(kernels().zoo_read_text(reader, window_bytes).text.numpy()):
                yield blocks

    def blocks(self, start: int | None = None) -> Iterator[bytes]:
        whole = np.array([[self.start if start is None else start, TO_THE_END]])
        for blocks in self.windows(whole, WINDOW_BYTES):
            yield from blocks

    def head(self, size: int = 1) -> bytes:
        """At least `size` bytes of whole records, if there are as many."""
        return b"".join(next(self.windows(np.array([[self.start, TO_THE_END]]), size), []))

    def spread_blocks(self, size: int) -> list[bytes]:
        """About `size` bytes, from all over the file where it allows that."""
        pieces = self.pieces(size // 32)
        spread = np.unique(np.linspace(0, len(pieces) - 1, 32).astype(int))
        return next(self.windows(pieces[spread], size), [])
