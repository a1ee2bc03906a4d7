"""Text files that Python reads, plain or gzip. Nothing here loads TensorFlow."""

import codecs
import gzip
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from zoo.errors import InputError, within
from zoo.files import PathLike, atomic

_FOREIGN_STARTS = {
    codecs.BOM_UTF16_LE: "UTF-16 text; save it as UTF-8",
    codecs.BOM_UTF16_BE: "UTF-16 text; save it as UTF-8",
    b"PK\x03\x04": "a zip or Excel file; save it as CSV, plain or gzip",
    b"PAR1": "a Parquet file, not text",
    b"BZh9": "bzip2; unpack it, or use gzip",
    b"\x28\xb5\x2f\xfd": "zstd; unpack it, or use gzip",
}


def require_text(head: bytes) -> None:
    for start, what in _FOREIGN_STARTS.items():
        if head.startswith(start):
            raise InputError(f"this is {what}")
    if b"\r" in head.lstrip(codecs.BOM_UTF8 + b"\r\n").partition(b"\n")[0].rstrip(b"\r"):
        raise InputError("lines end in a bare carriage return; save with LF or CRLF")


@contextmanager
def open_text(path: Any) -> Iterator[IO[bytes]]:
    """The bytes after the byte-order mark, if there is one."""
    if not isinstance(path, Path | str):
        raise InputError(f"{path}: only Parquet is read from there; copy this file here")
    try:
        with Path(path).open("rb") as file:
            stream: Any = gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == b"\x1f\x8b" else file
            head = stream.read(4096)
            with within(path):
                require_text(head)
            stream.seek(len(codecs.BOM_UTF8) * head.startswith(codecs.BOM_UTF8))
            yield stream
    except (EOFError, zlib.error, gzip.BadGzipFile):
        raise InputError(f"{path}: the gzip file is cut short or damaged") from None
    except (FileNotFoundError, IsADirectoryError) as error:
        raise InputError(f"{error.filename}: {error.strerror}") from None


def text_lines(path: Any) -> Iterator[tuple[int, str]]:
    """The lines that are not blank, stripped, with their numbers from 1."""
    with open_text(path) as stream:
        for number, line in enumerate(stream, 1):
            try:
                text = line.strip().decode()
            except UnicodeDecodeError:
                raise not_utf8(path, number) from None
            if text:
                yield number, text


def line_not_utf8(text: bytes) -> int:
    """The first such line's number, or 0."""
    try:
        text.decode()
    except UnicodeDecodeError as error:
        return text.count(b"\n", 0, error.start) + 1
    return 0


def not_utf8(path: object, line: int) -> InputError:
    return InputError(f"{path}, line {line}: this is not UTF-8; save the file as UTF-8")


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
