"""The files that a following run has trained on, known again under any name."""

import functools
import gzip
import logging
import os
import time
import zlib
from collections.abc import Callable, Hashable, Iterator, Mapping
from pathlib import Path
from typing import IO, Any, NamedTuple

from zoo.core.files import identity
from zoo.core.settings import Json
from zoo.runs.run_files import checksum, stream_checksum

log = logging.getLogger(__name__)
_REMEMBERED_SECONDS = 7 * 24 * 3600  # A trained file that has gone may come back.
_OPENING_LINES, _LINE_BYTES = 2, 4096
_DAMAGE = (EOFError, zlib.error, gzip.BadGzipFile)  # Such a file is not whole yet.
_REUSED = "\0"  # Follows a name that a later file has taken.


class Trained(NamedTuple):
    """A checkpoint keeps it as a list. Those of the first release have the size alone."""

    size: int
    mtime_ns: int = 0
    checksum: str = ""
    opening: int = 0  # A checksum of its first lines, which appending and gzip leave as it is.
    gone_since: float = 0

    @classmethod
    def of(cls, stored: Any) -> "Trained":
        return cls(stored) if isinstance(stored, int) else cls(*stored)

    @classmethod
    def at(cls, path: Path) -> "Trained":
        return _described(path, identity(path))


class TrainedFiles:
    """It keeps `done`, which a checkpoint holds, up to date as the files move, go and return."""

    def __init__(self, done: Json, path: Callable[[str], Path]) -> None:
        self._done, self._path = done, path
        self._names: dict[Hashable, str] = {}  # By a sign of the file; one that has gone, if any.

    def __contains__(self, name: str) -> bool:
        return name in self._done

    def add(self, name: str, file: Trained) -> None:
        earlier = Trained.of(self._done.get(name, file))
        if earlier.checksum != file.checksum:  # It may yet turn up under another name.
            other = f"{name}{_REUSED}{earlier.checksum}"
            self._done[other] = list(earlier)
            self._names |= dict.fromkeys(_signs(name, earlier), other)
        self._done[name] = list(file)
        for sign in _signs(name, file):
            self._names.setdefault(sign, name)

    def unchanged_among(self, present: Mapping[str, os.stat_result]) -> set[str]:
        """Also notes which have gone, and forgets those that have long been."""
        files, same, now = {n: Trained.of(one) for n, one in self._done.items()}, set(), time.time()
        for name, file in files.items():
            status = present.get(name)
            if status and status.st_size == file.size and file.mtime_ns in (0, status.st_mtime_ns):
                same.add(name)
                files[name] = file._replace(mtime_ns=status.st_mtime_ns, gone_since=0)
            elif not (status or file.gone_since):
                files[name] = file._replace(gone_since=now)
        self._done.clear()
        self._names = {}
        for name in sorted(files, key=lambda name: name not in same):
            if not (present and 0 < files[name].gone_since < now - _REMEMBERED_SECONDS):
                self._done[name] = list(files[name])
                self._names |= dict.fromkeys(_signs(name, files[name]), name)
        return same

    def recognise(self, name: str) -> tuple[bool, bool]:
        """Whether the file was trained on, and whether it has changed since.

        It may have been touched, moved, packed, or copied under its own name. A file that is
        merely equal to one that is still there holds new samples.
        """
        file = Trained.at(path := self._path(name))
        for sign in (file.checksum, file[:2], (file.size, path.name), file.opening):
            if (other := self._names.get(sign)) is None or not self._may_have_become(other, name):
                continue
            earlier = Trained.of(self._done[other])
            is_same = sign != file.opening
            if not is_same and not _starts_with(path, earlier):
                continue
            if is_same or _unpacked_size(path) == earlier.size:
                if other != name:
                    log.info("%s was trained on as %s.", path, other.partition(_REUSED)[0])
                self.add(name, file)
                return True, False
            return True, True
        own = Trained.of(self._done[name]) if name in self else None
        is_rewritten = bool(own and not own.gone_since and own.opening in (0, file.opening))
        return is_rewritten, is_rewritten

    def _may_have_become(self, trained: str, name: str) -> bool:
        if Path(trained).name == Path(name).name:
            return True
        try:
            status = self._path(trained).stat()
        except (OSError, ValueError):
            return True
        return (status.st_size, status.st_mtime_ns) != Trained.of(self._done[trained])[:2]


def _signs(name: str, file: Trained) -> Iterator[Hashable]:
    if file.checksum:
        yield from (file.checksum, file.opening)
    else:
        yield file[:2] if file.mtime_ns else (file.size, Path(name).name)


@functools.lru_cache(1)
def _described(path: Path, identity: object) -> Trained:
    status = path.stat()
    try:
        with _unpacked(path) as stream:
            opening = b"".join(stream.readline(_LINE_BYTES) for _ in range(_OPENING_LINES))
    except _DAMAGE:
        opening = b""
    return Trained(status.st_size, status.st_mtime_ns, checksum([path]), 1 + zlib.crc32(opening))


def _unpacked(path: Path) -> IO[bytes]:
    with path.open("rb") as stream:
        opener: Any = gzip.open if stream.read(2) == b"\x1f\x8b" else open
    return opener(path, "rb")


def _starts_with(path: Path, earlier: Trained) -> bool:
    try:
        with _unpacked(path) as stream:
            return stream_checksum([stream], earlier.size) == earlier.checksum
    except _DAMAGE:
        return False


def _unpacked_size(path: Path) -> int:
    try:
        with _unpacked(path) as stream:
            return stream.seek(0, os.SEEK_END)
    except _DAMAGE:
        return -1
