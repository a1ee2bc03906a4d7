"""XDL's `SampleGroup` messages, and the framing of a file of them."""

import io
import itertools
import struct
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from google.protobuf import message

from zoo.core.errors import InputError
from zoo.data.formats import xdl_pb2

MAX_RECORD_BYTES = 64 << 20
_CHUNK = 1 << 16


class _Inflating(io.RawIOBase):
    """zlib or gzip streams, one after the other."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream, self._inflater = stream, zlib.decompressobj(zlib.MAX_WBITS | 32)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while True:
            at_end = self._inflater.eof
            packed = self._inflater.unused_data if at_end else self._inflater.unconsumed_tail
            packed = packed or self._stream.read(_CHUNK)
            if at_end and not packed:
                return 0
            if at_end:
                self._inflater = zlib.decompressobj(zlib.MAX_WBITS | 32)
            if data := self._inflater.decompress(packed, len(buffer)):
                buffer[: len(data)] = data
                return len(data)
            if not packed and not self._inflater.eof:
                raise zlib.error("it is cut short")


def _is_packed(head: bytes) -> bool:
    """A plain file starts with a length, which can look like zlib's two-byte header."""
    try:
        return bool(zlib.decompressobj(zlib.MAX_WBITS | 32).decompress(head, 1024))
    except zlib.error:
        return False


def read_groups(path: Path) -> Iterator[tuple[int, message.Message]]:
    return read_records(path, xdl_pb2.SampleGroup)  # type: ignore[attr-defined]


def read_records(path: Path, kind: type[message.Message]) -> Iterator[tuple[int, message.Message]]:
    """Each record's number, from 1, and its message."""
    with path.open("rb") as file:
        packed = _is_packed(file.read(_CHUNK))
        file.seek(0)
        stream = io.BufferedReader(_Inflating(file)) if packed else file
        for number in itertools.count(1):
            try:
                if not (head := stream.read(4)):
                    return
                (size,) = struct.unpack("<I", head)
                if size > MAX_RECORD_BYTES:
                    raise struct.error(f"its length is given as {size:,} bytes")
                if len(record := stream.read(size)) < size:
                    raise struct.error("it is cut short")
                yield number, kind.FromString(record)
            except (struct.error, zlib.error, message.DecodeError) as error:
                raise InputError(
                    f"{path}, record {number}: damaged, or not XDL's protobuf format ({error})"
                ) from None
