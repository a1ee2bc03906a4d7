"""Which of a folder's files are whole, and have not been trained on under any name."""

import collections
import contextlib
import functools
import logging
import os
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from zoo.errors import InputError
from zoo.files import identity, is_hidden
from zoo.training.run_files import checksum
from zoo.training.whole_files import is_blank, is_open_for_writing, unfinished

log = logging.getLogger(__name__)
_NOT_DATA = (".tmp", ".temp", ".part", ".partial", ".inprogress", "._COPYING_", ".query", "~")
_REMEMBERED_SECONDS = 7 * 24 * 3600  # A trained file that has gone may come back.
_LISTING_SHARE = 0.02  # Of the time. A large folder is listed less often.


class Trained(NamedTuple):
    """A checkpoint keeps it as a list. Those of the first release have the size alone."""

    size: int
    mtime_ns: int = 0
    checksum: str = ""
    gone_since: float = 0

    @property
    def content(self) -> Any:
        return self.checksum or (self.size, self.mtime_ns)

    @classmethod
    def of(cls, stored: Any) -> "Trained":
        return cls(stored) if isinstance(stored, int) else cls(*stored)


class Arrivals:
    """`done` has the trained files by name. It is kept up to date as they move, go and return."""

    def __init__(
        self,
        folders: Sequence[str],
        format: str | None,
        settle_seconds: float,
        done: dict[str, Any],
    ) -> None:
        for folder in folders:
            if not Path(folder).is_dir():
                raise InputError(f"--follow needs folders as --train, and {folder} is none")
        self._folders = {Path(one).resolve().name: Path(one) for one in folders}
        if len(self._folders) < len(folders):
            raise InputError("the folders that are followed must have different names")
        self.format, self._settle_seconds, self._done = format, settle_seconds, done
        self._by_content: dict[Any, str] = {}  # A name in `done`; one that has gone, if any has.
        self._judged: dict[str, tuple[int, int]] = {}  # Files left alone, as they were then.
        self._waiting: collections.deque[str] = collections.deque()
        self._listed_at, self._listing_seconds = 0.0, 0.0

    def path(self, name: str) -> Path:
        folder, _, rest = name.partition("/")
        return self._folders.get(folder, Path(folder)) / rest

    @property
    def seconds_between_listings(self) -> float:
        return self._listing_seconds / _LISTING_SHARE

    def describe(self, name: str) -> Trained:
        status = (path := self.path(name)).stat()
        return Trained(status.st_size, status.st_mtime_ns, _checksum(path, identity(path)))

    def mark_done(self, name: str, file: Trained) -> None:
        earlier = Trained.of(self._done.get(name, file))
        if earlier.content != file.content:  # Its name is used again, and it may yet turn up.
            self._done[f"{name}\0{earlier.content}"] = list(earlier)
            self._by_content[earlier.content] = f"{name}\0{earlier.content}"
        self._done[name] = list(file)
        self._by_content.setdefault(file.content, name)

    def pass_over(self, name: str) -> None:
        """Until it changes."""
        log.info("%s holds no samples.", path := self.path(name))
        self._judged[name] = path.stat().st_size, path.stat().st_mtime_ns

    def next_file(self) -> str | None:
        """The first by name, as of the last listing."""
        is_stale = time.monotonic() - self._listed_at > self.seconds_between_listings
        if not is_stale and (name := self._next_waiting()):
            return name
        self._list()
        return self._next_waiting()

    def renamed(self, file: Trained) -> str | None:
        """Where a file that was being trained on is now."""
        for name, status in self._present():
            with contextlib.suppress(FileNotFoundError):
                is_like = status.st_size == file.size and name not in self._done
                if is_like and self.describe(name).checksum == file.checksum:
                    return name
        return None

    def _next_waiting(self) -> str | None:
        while self._waiting:
            with contextlib.suppress(FileNotFoundError):
                if self._is_ready(name := self._waiting.popleft()):
                    return name
        return None

    def _present(self) -> Iterator[tuple[str, os.stat_result]]:
        for name, folder in self._folders.items():
            yield from _files_under(folder, name)

    def _list(self) -> None:
        began, present = time.monotonic(), dict(self._present())
        changed = present.keys() - self._note_presence(present)
        self._waiting = collections.deque(
            sorted(changed, key=lambda name: name.partition("/")[::-1])
        )
        self._judged = {name: seen for name, seen in self._judged.items() if name in changed}
        self._listed_at = time.monotonic()
        self._listing_seconds = self._listed_at - began

    def _note_presence(self, present: dict[str, os.stat_result]) -> set[str]:
        """Returns the trained files that are there as they were."""
        # A rename keeps a file's size and time, so these show one whose name was taken at once.
        stamps = {(one.st_size, one.st_mtime_ns) for one in present.values()}
        same, now = set(), time.time()
        for name, stored in list(self._done.items()):
            file, status = Trained.of(stored), present.get(name)
            if status and status.st_size == file.size and file.mtime_ns in (0, status.st_mtime_ns):
                same.add(name)
                self._done[name] = [file.size, status.st_mtime_ns, file.checksum, 0]
            elif not file.gone_since and (not status or file[:2] in stamps):
                self._done[name] = list(file._replace(gone_since=now))
            elif present and 0 < file.gone_since < now - _REMEMBERED_SECONDS:
                del self._done[name]
        files = {name: Trained.of(stored) for name, stored in self._done.items()}
        self._by_content = {files[n].content: n for n in sorted(files, key=lambda n: n not in same)}
        return same

    def _is_ready(self, name: str) -> bool:
        status = (path := self.path(name)).stat()
        seen = status.st_size, status.st_mtime_ns
        if not status.st_size or self._judged.get(name) == seen:
            return False
        if abs(time.time() - status.st_mtime) < self._settle_seconds or is_open_for_writing(path):
            return False
        if self._is_known(name):
            return False
        if name in self._done and not Trained.of(self._done[name]).gone_since:
            fault: str | None = "has changed since it was trained on"
        elif is_blank(path):
            self.pass_over(name)
            return False
        else:
            fault = unfinished(path, self.format)
        if fault:
            self._judged[name] = seen
            log.warning("warning: %s %s, and is passed over", path, fault)
        return not fault

    def _is_known(self, name: str) -> bool:
        """Whether it is a trained file that was touched, moved, or copied under its own name.

        A file that is merely equal to one that is still there holds new samples.
        """
        file = self.describe(name)
        alike = [self._by_content.get(one.content) for one in (file, file._replace(checksum=""))]
        for other in (one for one in alike if one and one in self._done):
            is_namesake = Path(other).name == Path(name).name
            if is_namesake or not self._is_as_trained(other, Trained.of(self._done[other])):
                if other != name:
                    log.info("%s was trained on as %s.", self.path(name), other.partition("\0")[0])
                self.mark_done(name, file)
                return True
        return False

    def _is_as_trained(self, name: str, file: Trained) -> bool:
        try:
            status = self.path(name).stat()
        except (OSError, ValueError):
            return False
        return (status.st_size, status.st_mtime_ns) == file[:2]


@functools.lru_cache(1)
def _checksum(path: Path, identity: Any) -> str:
    return checksum([path])


def _files_under(folder: Path | str, name: str) -> Iterator[tuple[str, os.stat_result]]:
    """Anything may vanish while it is listed, the folder too."""
    try:
        entries = [one for one in os.scandir(folder) if not is_hidden(one.name)]
    except OSError:
        return
    for entry in entries:
        with contextlib.suppress(OSError):
            if entry.is_dir():
                yield from _files_under(entry.path, f"{name}/{entry.name}")
            elif not entry.name.endswith(_NOT_DATA):
                yield f"{name}/{entry.name}", entry.stat()
