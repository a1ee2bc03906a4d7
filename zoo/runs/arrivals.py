"""Which of a folder's files are whole, and have not been trained on under any name."""

import collections
import contextlib
import logging
import os
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from zoo.core.errors import InputError
from zoo.core.files import SIDE_ENDINGS, is_hidden, local
from zoo.core.remote import is_remote
from zoo.core.settings import Json
from zoo.runs.trained_files import Trained, TrainedFiles
from zoo.runs.whole_files import is_blank, is_open_for_writing, unfinished

log = logging.getLogger(__name__)
_NOT_DATA = (".tmp", ".temp", ".part", ".partial", ".inprogress", "._COPYING_", "~", *SIDE_ENDINGS)
_LISTING_SHARE = 0.02  # Of the time. A large folder is listed less often.


class Arrivals:
    def __init__(
        self,
        folders: Sequence[str],
        format: str | None,
        settle_seconds: float,
        done: Json,
        columns: Sequence[str] = (),
    ) -> None:
        for folder in folders:
            if not (is_remote(folder) or Path(folder).is_dir()):
                raise InputError(f"--follow needs folders as --train, and {folder} is none")
        self._folders = {path.resolve().name: path for path in map(local, folders)}
        self._urls = [*filter(is_remote, folders)]
        if len(self._folders) < len(folders):
            raise InputError("the folders that are followed must have different names")
        self.format, self.columns, self._settle_seconds = format, columns, settle_seconds
        self.trained = TrainedFiles(done, self.path)
        self._left_alone: dict[str, tuple[int, int]] = {}  # With their sizes and times.
        self._waiting: collections.deque[str] = collections.deque()
        self._listed_at, self._listing_seconds = 0.0, 0.0

    def path(self, name: str) -> Path:
        folder, _, rest = name.partition("/")
        return self._folders.get(folder, Path(folder)) / rest

    @property
    def seconds_between_listings(self) -> float:
        return self._listing_seconds / _LISTING_SHARE

    def pass_over(self, name: str) -> None:
        """Until it changes."""
        log.info("%s holds no samples.", path := self.path(name))
        self._left_alone[name] = path.stat().st_size, path.stat().st_mtime_ns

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
                is_like = status.st_size == file.size and name not in self.trained
                if is_like and Trained.at(self.path(name)).checksum == file.checksum:
                    return name
        return None

    def _next_waiting(self) -> str | None:
        while self._waiting:
            with contextlib.suppress(FileNotFoundError):
                if self._is_ready(name := self._waiting.popleft()):
                    return name
        return None

    def _present(self) -> Iterator[tuple[str, os.stat_result]]:
        for url in self._urls:
            try:
                local(url)
            except OSError as error:
                log.warning("warning: %s; it will be tried again", error)
        for name, folder in self._folders.items():
            yield from _files_under(folder, name)

    def _list(self) -> None:
        began, present = time.monotonic(), dict(self._present())
        changed = present.keys() - self.trained.unchanged_among(present)
        self._waiting = collections.deque(
            sorted(changed, key=lambda name: name.partition("/")[::-1])
        )
        self._left_alone = {
            name: seen for name, seen in self._left_alone.items() if name in changed
        }
        self._listed_at = time.monotonic()
        self._listing_seconds = self._listed_at - began

    def _is_ready(self, name: str) -> bool:
        status = (path := self.path(name)).stat()
        seen = status.st_size, status.st_mtime_ns
        if not status.st_size or self._left_alone.get(name) == seen:
            return False
        if abs(time.time() - status.st_mtime) < self._settle_seconds or is_open_for_writing(path):
            return False
        is_trained, has_changed = self.trained.recognise(name)
        if is_trained and not has_changed:
            return False
        if has_changed:
            fault: str | None = "has changed since it was trained on"
        elif is_blank(path):
            self.pass_over(name)
            return False
        else:
            fault = unfinished(path, self.format)
        if fault:
            self._left_alone[name] = seen
            log.warning("warning: %s %s, and is passed over", path, fault)
        return not fault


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
