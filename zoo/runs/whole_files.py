"""Whether a file that has just arrived is whole, and holds anything."""

import collections
import fcntl
import gzip
import os
import signal
import struct
from pathlib import Path

from zoo.core.errors import InputError
from zoo.data.formats.detection import evident_format
from zoo.data.plain_text import open_text

_BLANK_BYTES = 1 << 16


def unfinished(path: Path, format: str | None) -> str | None:
    """What it lacks, if it does not end as its format must."""
    try:
        format = evident_format(path) or format
        if format == "shards":
            from zoo.data.formats.shard_file import ShardFile

            ShardFile(path)
        elif format == "parquet":
            with path.open("rb") as stream:
                stream.seek(max(path.stat().st_size - 4, 4))
                return None if stream.read() == b"PAR1" else "has no footer yet"
        elif format == "tfrecord":
            from zoo.data.formats.named_records import FramedFile

            collections.deque(FramedFile(path).blocks(), 0)
        elif format != "xdl_pb":
            return None if _last_byte(path) == b"\n" else "does not end in a line break yet"
    except (InputError, struct.error) as error:
        return f"is not whole yet ({error})"
    return None


def is_blank(path: Path) -> bool:
    """Such as a line break alone, or a gzip file of nothing."""
    try:
        with open_text(path) as stream:
            text = stream.read(_BLANK_BYTES)
    except InputError:
        return False
    return len(text) < _BLANK_BYTES and not text.strip()


def _last_byte(path: Path) -> bytes:
    with open_text(path) as stream:
        if stream.seekable() and not isinstance(stream, gzip.GzipFile):
            stream.seek(-1, os.SEEK_END)
        last = b""
        while block := stream.read(1 << 20):
            last = block[-1:]
        return last


def is_open_for_writing(path: Path) -> bool:
    """Linux refuses a read lease on such a file. Where leases are not to be had, it is unknown."""
    with path.open("rb") as stream:
        try:
            fcntl.fcntl(stream, fcntl.F_SETSIG, signal.SIGURG)  # A broken lease must not kill us.
            fcntl.fcntl(stream, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        except OSError as error:
            return isinstance(error, BlockingIOError)
    return False
