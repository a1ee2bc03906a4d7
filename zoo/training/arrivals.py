"""Which of a folder's files are whole, and have not been trained on."""

import contextlib
import fcntl
import gzip
import logging
import os
import signal
import struct
import time
from collections.abc import Sequence
from pathlib import Path

from zoo.data.formats import evident_format
from zoo.data.plain_text import open_text
from zoo.errors import InputError
from zoo.files import files_under

log = logging.getLogger(__name__)
_NOT_DATA = (".tmp", ".temp", ".part", ".partial", ".inprogress", "._COPYING_", ".query", "~")


class Arrivals:
    def __init__(self, folders: Sequence[str], format: str | None, settle_seconds: float) -> None:
        for folder in folders:
            if not Path(folder).is_dir():
                raise InputError(f"--follow needs folders as --train, and {folder} is none")
        self._folders, self.format = (
            {Path(one).resolve().name: Path(one) for one in folders},
            format,
        )
        if len(self._folders) < len(folders):
            raise InputError("the folders that are followed must have different names")
        self._settle_seconds = settle_seconds
        self._judged: dict[str, tuple[int, int]] = {}  # Files left alone, as they were then.

    def path(self, name: str) -> Path:
        folder, _, rest = name.partition("/")
        return self._folders.get(folder, Path(folder)) / rest

    def next_file(self, done: dict[str, int]) -> str | None:
        """The first by name. `done` has the sizes of the trained files, and loses the deleted."""
        present = {
            f"{name}/{path.relative_to(folder)}"
            for name, folder in self._folders.items()
            for path in files_under(folder)
            if not path.name.endswith(_NOT_DATA)
        }
        for name in done.keys() - present if present else ():  # A lost mount looks empty.
            del done[name]
        self._judged = {name: seen for name, seen in self._judged.items() if name in present}
        for name in sorted(present, key=lambda name: name.partition("/")[::-1]):
            with contextlib.suppress(FileNotFoundError):
                if self._is_ready(name, done.get(name)):
                    return name
        return None

    def _is_ready(self, name: str, trained_size: int | None) -> bool:
        path = self.path(name)
        status = path.stat()
        seen = status.st_size, status.st_mtime_ns
        if status.st_size in (0, trained_size) or self._judged.get(name) == seen:
            return False
        if abs(time.time() - status.st_mtime) < self._settle_seconds or _is_open_for_writing(path):
            return False
        fault = "has changed since it was trained on" if trained_size else self._unfinished(path)
        if fault:
            self._judged[name] = seen
            log.warning("warning: %s %s, and is passed over", path, fault)
        return not fault

    def _unfinished(self, path: Path) -> str | None:
        format = evident_format(path) or self.format
        try:
            if format == "shards":
                from zoo.data.shard_file import ShardFile

                ShardFile(path)
            elif format == "parquet":
                with path.open("rb") as stream:
                    stream.seek(max(path.stat().st_size - 4, 4))
                    return None if stream.read() == b"PAR1" else "has no footer yet"
            elif format != "xdl_pb":
                return None if _last_byte(path) == b"\n" else "does not end in a line break yet"
        except (InputError, struct.error) as error:
            return f"is not whole yet ({error})"
        return None


def _last_byte(path: Path) -> bytes:
    with open_text(path) as stream:
        if not isinstance(stream, gzip.GzipFile):
            stream.seek(-1, os.SEEK_END)
        last = b""
        while block := stream.read(1 << 20):
            last = block[-1:]
        return last


def _is_open_for_writing(path: Path) -> bool:
    """Linux refuses a read lease on such a file. Where leases are not to be had, it is unknown."""
    with path.open("rb") as stream:
        try:
            fcntl.fcntl(stream, fcntl.F_SETSIG, signal.SIGURG)  # A broken lease must not kill us.
            fcntl.fcntl(stream, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        except OSError as error:
            return isinstance(error, BlockingIOError)
    return False
