"""Text files that Python reads, plain or gzip. Nothing here loads TensorFlow."""

import codecs
import gzip
import io
import re
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from zoo.errors import InputError
from zoo.files import PathLike, atomic

MAX_LINE_BYTES = 64 << 20
UTF8, WINDOWS, UNKNOWN = "utf-8", "Windows-1252", "unknown"
NUMBER = r"[+-]?(\d+(\.\d*)?|\.\d+)([eE][+-]?\d+)?"
_HEAD_BYTES = 1 << 18
_FOREIGN_STARTS = {
    b"PK\x03\x04": "a zip or Excel file; save it as CSV, plain or gzip",
    b"\xd0\xcf\x11\xe0": "an Excel file; save it as CSV, plain or gzip",
    b"PAR1": "a Parquet file, not text",
    b"BZh9": "bzip2; unpack it, or use gzip",
    b"\xfd7zXZ": "xz; unpack it, or use gzip",
    b"\x28\xb5\x2f\xfd": "zstd; unpack it, or use gzip",
    b"\x04\x22\x4d\x18": "lz4; unpack it, or use gzip",
    b"7z\xbc\xaf": "7z; unpack it, or use gzip",
}
# Formats that are not read, by a pattern for their start.
_BINARY_STARTS = {
    rb"(?s).{3}\0{5}.{4}[\n\x12]": "a TFRecord file",  # A length, its checksum, and a message.
    rb"Obj\x01": "an Avro file",
    rb"ORC[\0-\x1f]": "an ORC file",
    rb"ARROW1\0|FEA1\0": "an Arrow or Feather file",
    rb"\x93NUMPY": "a NumPy file",
    rb"\x80[\x02-\x05]\x95": "a pickle",
    rb"\x89HDF": "an HDF5 file",
    rb"SQLite format 3\0": "an SQLite database",
    rb"(?s).{257}ustar(\0|  \0)": "a tar archive",
}
_WIDE_STARTS = {
    rb"\xff\xfe\0\0|\0\0\xfe\xff": "utf-32",
    rb"\xff\xfe|\xfe\xff": "utf-16",
    rb"([\t-~]\0){4}": "utf-16-le",
    rb"(\0[\t-~]){4}": "utf-16-be",
}
_FROM_128 = {byte: bytes([byte]).decode("cp1252", "ignore") or byte for byte in range(128, 160)}


class Head:
    """The start of a text file, and what it says of the file's encoding and line ends."""

    def __init__(self, path: Any) -> None:
        with _unpacked(path) as stream:
            raw = stream.read(_HEAD_BYTES)
        for start, what in _FOREIGN_STARTS.items():
            if raw.startswith(start):
                raise InputError(f"{path}: this is {what}")
        for start, what in _BINARY_STARTS.items():
            if re.match(start, raw):
                raise InputError(f"{path}: this is {what}, which is not read; use CSV or Parquet")
        self.wide = next(
            (name for start, name in _WIDE_STARTS.items() if re.match(start, raw)), None
        )
        text = raw.decode(self.wide, "ignore").encode() if self.wide else raw
        text = text.removeprefix(codecs.BOM_UTF8)
        self.bare_returns = b"\r" in text.lstrip(b"\r\n").partition(b"\n")[0].rstrip(b"\r")
        text = re.sub(rb"\r\n?", b"\n", text) if self.bare_returns else text
        whole_lines = text.rpartition(b"\n")[0] if len(raw) == _HEAD_BYTES else text
        self.encoding, self.text = encoding_of(whole_lines), decoded(whole_lines or text)

    def require_text(self, path: Any) -> None:
        if len(re.findall("[\0\x03-\x08\x0e-\x19]", self.text[:4096])) > len(self.text[:4096]) / 25:
            raise InputError(f"{path}: this is a binary file of a kind that is not read")

    @property
    def needs_copy(self) -> bool:
        """Whether its lines can be found only once it is decoded."""
        return bool(self.wide or self.bare_returns)


def encoding_of(text: bytes) -> str:
    """Western text has its few other bytes among ASCII letters; GBK and the like have runs."""
    if not line_not_utf8(text):
        return UTF8
    runs = re.findall(rb"([A-Za-z]?)([\x80-\xff]+)(?=([A-Za-z]?))", text)
    western = sum(
        len(run) == 1 or bool(len(run) <= 3 and left + right) for left, run, right in runs
    )
    return WINDOWS if western > 0.8 * len(runs) else UNKNOWN


def decoded(text: bytes) -> str:
    """A line that is not UTF-8 is Windows-1252, as for the C++ parsers."""
    try:
        return text.decode()
    except UnicodeDecodeError:
        if b"\n" in text:
            return "\n".join(map(decoded, text.split(b"\n")))
        return text.decode("latin-1").translate(_FROM_128)


@contextmanager
def _unpacked(path: Any) -> Iterator[Any]:
    if not isinstance(path, Path | str):
        raise InputError(f"{path}: only Parquet is read from there; copy this file here")
    try:
        with Path(path).open("rb") as file:
            yield gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == b"\x1f\x8b" else file
    except (EOFError, zlib.error, gzip.BadGzipFile):
        raise InputError(f"{path}: the gzip file is cut short or damaged") from None
    except (FileNotFoundError, IsADirectoryError) as error:
        raise InputError(f"{error.filename}: {error.strerror}") from None


def write_utf8(path: Any, head: Head, target: IO[bytes]) -> None:
    """With LF at the end of each line, and no byte-order mark."""
    with _unpacked(path) as stream:
        text, line = io.TextIOWrapper(stream, head.wide or "latin-1"), 0
        try:
            for line, some in enumerate(iter(lambda: text.readline(MAX_LINE_BYTES), ""), 1):
                own = some.encode(UTF8 if head.wide else "latin-1")
                own = own.removeprefix(codecs.BOM_UTF8) if line == 1 else own
                target.write(decoded(own).encode() if head.encoding == WINDOWS else own)
        except UnicodeError:
            raise InputError(
                f"{path}: its {head.wide} is cut short or damaged after line {line}"
            ) from None
    target.flush()


@contextmanager
def open_text(path: Any, *, may_be_binary: bool = False) -> Iterator[IO[bytes]]:
    """As UTF-8, without a byte-order mark."""
    head = Head(path)
    if not may_be_binary:
        head.require_text(path)
    if head.wide or (not may_be_binary and (head.needs_copy or head.encoding == WINDOWS)):
        with tempfile.TemporaryFile() as copy:
            write_utf8(path, head, copy)
            copy.seek(0)
            yield copy
        return
    with _unpacked(path) as stream:
        stream.seek(len(codecs.BOM_UTF8) * (stream.read(3) == codecs.BOM_UTF8))
        yield stream


def all_lines(path: Any) -> Iterator[tuple[int, str]]:
    """Without their line ends, with their numbers from 1."""
    with open_text(path) as stream:
        for number, line in enumerate(iter(lambda: stream.readline(MAX_LINE_BYTES + 1), b""), 1):
            if len(line) > MAX_LINE_BYTES:
                raise InputError(f"{path}, line {number}: it is longer than 64 MiB; is this text?")
            try:
                yield number, line.rstrip(b"\r\n").decode()
            except UnicodeDecodeError:
                raise not_utf8(path, number) from None


def text_lines(path: Any) -> Iterator[tuple[int, str]]:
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
