"""Whether a run's files are still the ones that it began with."""

import contextlib
import hashlib
import logging
import os
import sys
import threading
import zlib
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import IO

from zoo.artifacts.model_dir import ModelDir
from zoo.core.errors import InputError
from zoo.core.files import DataPath, companions, find_files, identity

log = logging.getLogger(__name__)
_SAMPLED_BYTES, _CHUNK = 1 << 16, 4 << 20


def fingerprint(patterns: Sequence[str]) -> str:
    """Of the files' sizes and ends: it survives a move, and costs little at any size."""
    digest = hashlib.blake2b(digest_size=16)
    for path in find_files(patterns) if patterns else []:
        size = path.stat().st_size
        with path.open("rb") as stream:
            digest.update(f"{size}:".encode() + stream.read(_SAMPLED_BYTES))
            stream.seek(max(size - _SAMPLED_BYTES, 0))
            digest.update(stream.read())
    return digest.hexdigest()


def checksum(files: Sequence[DataPath]) -> str:
    """Of all their bytes."""

    def streams() -> Iterator[IO[bytes]]:
        for path in files:
            with path.open("rb") as stream:
                yield stream

    return stream_checksum(streams())


def stream_checksum(streams: Iterable[IO[bytes]], most_bytes: int = sys.maxsize) -> str:
    digest = hashlib.blake2b(digest_size=12)
    for stream in streams:
        while chunk := stream.read(min(_CHUNK, most_bytes - stream.tell())):
            digest.update(b"%d %d," % (len(chunk), zlib.crc32(chunk)))
    return digest.hexdigest()


class RunFiles:
    """All that a run reads. Its checksum is taken beside the training, which need not wait for it,
    and is taken again only if a file has been touched since."""

    def __init__(
        self, run: ModelDir, data: Sequence[str], others: Sequence[str | None] = ()
    ) -> None:
        """`others` are files that only a run's start needs, such as vectors. They may be gone."""
        found = find_files(data) if data else []
        self._run, self._groups = run, dict[str, Sequence[DataPath]]()
        self._groups["data"] = [one for path in found for one in _with_companions(path)]
        self._groups["other files"] = [Path(one) for one in others if one and Path(one).is_file()]

    def require_unchanged(self) -> None:
        record = self._run.read()
        for name, files in self._groups.items():
            stored = record.get("contents", {}).get(name, {})
            if not files or stored.get("stamp") == _stamp(files):
                continue
            if "checksum" not in stored:
                self._warn_if_newer(files)
            elif stored["checksum"] != _local_checksum(files):
                raise InputError(
                    f"{self._run.path} holds a different run; it differs in: the contents of its "
                    f"{name}, {files[0]}{' or another' * (len(files) > 1)}. Name a new --model_dir"
                )

    def _warn_if_newer(self, files: Sequence[DataPath]) -> None:
        saved = self._run.record_path.stat().st_mtime
        for path in [one for one in files if one.stat().st_mtime > saved][:1]:
            log.warning(
                "warning: %s is newer than this run, which has no checksum of it. If it has "
                "changed, name a new --model_dir",
                path,
            )

    @contextlib.contextmanager
    def recorded(self) -> Iterator[None]:
        """Around the training, with the run locked."""
        groups, is_over = self._groups, threading.Event()
        stored = self._run.read().get("contents", {}) if self._run.steps() else {}
        found = {
            n: stored.get(n, {}) | {"stamp": _stamp(files)} for n, files in groups.items() if files
        }
        self._run.update(contents=stored | found)

        def add_checksums() -> None:
            with contextlib.suppress(OSError, MemoryError):  # Training will say why.
                os.nice(10)  # On Linux, of this thread alone. It takes what training leaves idle.
                for name in (name for name in found if "checksum" not in found[name]):
                    found[name]["checksum"] = _local_checksum(groups[name])
                if not is_over.is_set():
                    self._run.update(contents=stored | found)

        thread = threading.Thread(target=add_checksums, daemon=True)
        thread.start()
        try:
            yield
            thread.join()
        finally:
            is_over.set()


def _local_checksum(files: Sequence[DataPath]) -> str:
    """A remote file is not fetched twice for it; the time of its last change stands in."""
    remote = [one for one in files if not isinstance(one, Path)]
    return checksum([one for one in files if isinstance(one, Path)]) + _stamp(remote)


def _stamp(files: Sequence[DataPath]) -> str:
    stamps = [identity(one) if isinstance(one, Path) else vars(one.stat()) for one in files]
    return hashlib.blake2b(repr(stamps).encode(), digest_size=12).hexdigest()


def _with_companions(path: DataPath) -> list[DataPath]:
    """The files that are read along with it: its group sizes, or the rest of its corpus."""
    if not isinstance(path, Path):
        return [path]
    return [path, *filter(Path.is_file, map(Path, companions(str(path))))]
