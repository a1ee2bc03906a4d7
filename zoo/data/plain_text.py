"""Text files that Python reads, plain or compressed. Nothing here loads TensorFlow."""

import codecs
import functools
import gzip
import io
import logging
import os
import re
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

from zoo.core.encoding import BAD_BYTE, RAW, UTF8, encoding_of
from zoo.core.errors import InputError
from zoo.core.files import DataPath, PathLike, atomic, local

log = logging.getLogger(__name__)
MAX_LINE_BYTES = 64 << 20
NUMBER = r"[+-]?(\d+(\.\d*)?|\.\d+)([eE][+-]?\d+)?"
_HEAD_BYTES = 1 << 18
_FOREIGN_STARTS = {
    b"PK\x03\x04": "a zip or Excel file; save it as CSV, plain or gzip",
    b"\xd0\xcf\x11\xe0": "an Excel file; save it as CSV, plain or gzip",
    b"PAR1": "a Parquet file, not text",
    b"\xfd7zXZ": "xz; unpack it, or use gzip, zstd or bzip2",
    b"\x04\x22\x4d\x18": "lz4; unpack it, or use gzip, zstd or bzip2",
    b"7z\xbc\xaf": "7z; unpack it, or use gzip, zstd or bzip2",
}
# By pyarrow's names. zstd may start with a frame that is to be skipped, as pzstd's do.
_PACKINGS = {
    "gzip": rb"\x1f\x8b",
    "zstd": rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18",
    "bz2": rb"BZh[1-9](1AY&SY|\x17rE8P\x90)",
}
_TFRECORD = rb"(?s).{4}\0{4}.{4}[\n\x12]"  # A length, its checksum, and a message.
# Formats that are not read, by a pattern for their start.
_BINARY_STARTS = {
    rb"Obj\x01": "an Avro file",
    rb"ORC[\0-\x1f]": "an ORC file",
    rb"ARROW1\0|FEA1\0": "an Arrow or Feather file",
    rb"\x93NUMPY": "a NumPy file",
    rb"\x80[\x02-\x05]\x95": "a pickle",
    rb"\x89HDF": "an HDF5 file",
    rb"SQLite format 3\0": "an SQLite database",
    rb"(?s).{257}ustar(\0|  \0)": "a tar archive",
}


class Head:
    """The start of a text file, and what it says of the file's encoding and line ends."""

    def __init__(self, path: DataPath | PathLike) -> None:
        with unpacked(path) as stream:
            raw = stream.read(_HEAD_BYTES)
        if re.match(_TFRECORD, raw):
            raise InputError(f"{path}: this is a TFRecord file, not text")
        for start, what in _FOREIGN_STARTS.items():
            if raw.startswith(start):
                raise InputError(f"{path}: this is {what}")
        for start, what in _BINARY_STARTS.items():
            if re.match(start, raw):
                raise InputError(f"{path}: this is {what}, which is not read; use CSV or Parquet")
        self.path, self.encoding = path, encoding_of(raw)
        self.is_wide = self.encoding.startswith(("utf-16", "utf-32"))
        self.is_decoded = self.encoding not in (UTF8, RAW)
        text = raw.decode(self.encoding if self.is_decoded else UTF8, "replace").lstrip("\ufeff")
        bare_returns = "\r" in text.lstrip("\r\n").partition("\n")[0].rstrip("\r")
        text = re.sub(r"\r\n?", "\n", text) if bare_returns else text
        self.text = (text.rpartition("\n")[0] or text) if len(raw) == _HEAD_BYTES else text
        self.needs_copy = self.is_decoded or bare_returns

    def require_text(self) -> None:
        if len(re.findall("[\0\x03-\x08\x0e-\x19]", self.text[:4096])) > len(self.text[:4096]) / 25:
            raise InputError(f"{self.path}: this is a binary file of a kind that is not read")

    def write_utf8(self, target: IO[bytes]) -> None:
        """The whole file, with LF at the end of each line and no byte-order mark."""
        if self.is_decoded:
            _announce(str(self.path), self.encoding)
        ways = (self.encoding, "zoo.mark") if self.is_decoded else (UTF8, "surrogateescape")
        with unpacked(self.path) as stream:
            text = io.TextIOWrapper(stream, *ways)
            block = text.read(1 << 20).removeprefix("\ufeff")
            while block:
                target.write(block.encode(errors="surrogateescape"))
                block = text.read(1 << 20)
        target.flush()


@functools.lru_cache(1)
def _announce(path: str, encoding: str) -> None:
    log.warning("%s is read as %s; if that is wrong, give its --encoding.", path, encoding)


class _Decompressing(io.RawIOBase):
    def __init__(self, file: IO[bytes], packing: str) -> None:
        import pyarrow as pa

        self._stream = pa.CompressedInputStream(file, packing)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            return self._stream.readinto(buffer)
        except OSError as error:
            raise EOFError from error


def packing_of(start: bytes) -> str | None:
    return next((name for name, magic in _PACKINGS.items() if re.match(magic, start)), None)


@contextmanager
def unpacked(path: DataPath | PathLike) -> Iterator[Any]:
    """A stream of its bytes, whether it is plain, gzip, zstd or bzip2."""
    packing = None
    try:
        with local(path if isinstance(path, os.PathLike) else str(path)).open("rb") as file:
            if (packing := packing_of(file.peek(10))) == "gzip":
                yield gzip.GzipFile(fileobj=file)
            else:
                yield io.BufferedReader(_Decompressing(file, packing)) if packing else file
    except (EOFError, zlib.error, gzip.BadGzipFile):
        raise InputError(f"{path}: the {packing} file is cut short or damaged") from None
    except (FileNotFoundError, IsADirectoryError) as error:
        raise InputError(f"{error.filename}: {error.strerror}") from None


def is_tfrecord(path: DataPath) -> bool:
    with unpacked(path) as stream:
        return bool(re.match(_TFRECORD, stream.read(13)))


@contextmanager
def open_text(path: DataPath | PathLike, *, may_be_binary: bool = False) -> Iterator[IO[bytes]]:
    """As UTF-8, without a byte-order mark. A byte that was not text is still not."""
    head = Head(path)
    if not may_be_binary:
        head.require_text()
    if head.is_wide or (head.needs_copy and not may_be_binary):
        with tempfile.TemporaryFile() as copy:
            head.write_utf8(copy)
            copy.seek(0)
            yield copy
        return
    with unpacked(path) as stream:
        stream.read(len(codecs.BOM_UTF8) * stream.peek(3).startswith(codecs.BOM_UTF8))
        yield stream


def all_lines(path: DataPath | PathLike) -> Iterator[tuple[int, str]]:
    """Without their line ends, with their numbers from 1."""
    with open_text(path) as stream:
        for number, line in enumerate(iter(lambda: stream.readline(MAX_LINE_BYTES + 1), b""), 1):
            if len(line) > MAX_LINE_BYTES:
                raise InputError(f"{path}, line {number}: it is longer than 64 MiB; is this text?")
            try:
                yield number, line.rstrip(b"\r\n").decode()
            except UnicodeDecodeError:
                raise not_utf8(path, number) from None


def text_lines(path: DataPath | PathLike) -> Iterator[tuple[int, str]]:
    """The lines that are not blank, stripped."""
    stripped = ((number, line.strip(" \t\v\f\r")) for number, line in all_lines(path))
    return (pair for pair in stripped if pair[1])


def line_not_utf8(text: bytes) -> int:
    """The first such line's number, or 0."""
    try:
        text.decode()
    except UnicodeDecodeError as error:
        return text.count(b"\n", 0, error.start) + 1
    return 0


def not_utf8(path: object, line: int) -> InputError:
    return InputError(f"{path}, line {line}: {BAD_BYTE}")


@contextmanager
def new_file(path: PathLike) -> Iterator[IO[bytes]]:
    """Written under a temporary name, and with gzip if the name ends in .gz."""
    with atomic(path) as temporary, temporary.open("wb") as file:
        if not str(path).endswith(".gz"):
            yield file
            return
        packed: Any = gzip.GzipFile("", "wb", 3, file, mtime=0)
        with packed:
            yield packed
