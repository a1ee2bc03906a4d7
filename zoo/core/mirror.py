"""Local copies of remote places, so that the rest of the package reads and writes only paths.

`pull` brings a copy up to date. What files.py writes or removes in a copy is done remotely first.
"""

import filecmp
import os
import re
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from zoo.core import markers, remote
from zoo.core.errors import InputError
from zoo.core.remote import RemoteFile
from zoo.core.scratch import NO_HOST, ScratchFile, scratch_folder, with_urls

_LOCK = "/.lock"
_TEMPORARY = re.compile(r"/\.[^/]*\.[0-9a-f]{8}\.(tmp|old)(/|$)")  # Of `atomic`. It stays local.
_FRESH_SECONDS, _SMALL_BYTES = 2, 1 << 16
_copied: dict[Path, object] = {}  # What each remote file was like when it was copied.
_claims: dict[str, bytes] = {}  # By folder.


def copy_of(url: str) -> Path:
    scheme, _, place = remote.plain_url(url).partition("://")
    if ".." in place.split("/"):
        raise InputError(f"{url}: a remote name cannot hold `..`")
    return scratch_folder() / scheme / (NO_HOST * place.startswith("/") + place)


def url_of(path: Path) -> str | None:
    return url if remote.is_remote(url := with_urls(str(path))) else None


def fetch(files: Sequence[RemoteFile]) -> list[Path]:
    markers.in_parallel(_fetch_one, {file.uri: file for file in files}.values())
    return [copy_of(file.uri) for file in files]


def _fetch_one(file: RemoteFile) -> None:
    path, arriving = copy_of(file.uri), ScratchFile()
    if _copied.get(path) == _stamp(file) and path.exists():
        return
    # A store's times are whole seconds, within which a small file may change again.
    may_change = time.time() - file.mtime < _FRESH_SECONDS and file.size < _SMALL_BYTES
    remote.download(file, arriving.path)
    if not (path.is_file() and filecmp.cmp(arriving.path, path, shallow=False)):
        path.parent.mkdir(parents=True, exist_ok=True)
        os.utime(arriving.path, (file.mtime, file.mtime))
        arriving.path.replace(path)
    _copied[path] = None if may_change else _stamp(file)


def _stamp(file: RemoteFile) -> object:
    return file.size, int(file.mtime)


def pull(url: str) -> Path:
    root = copy_of(url)
    present = fetch([file for name, file in markers.whole_files(url).items() if "/." not in name])
    for gone in {path for path in [*_copied] if path.is_relative_to(root)} - {*present}:
        gone.unlink(missing_ok=True)
        del _copied[gone]
        with suppress(OSError):  # Up to the first folder that is not empty.
            for folder in gone.parents[: len(gone.parts) - len(root.parts) - 1]:
                folder.rmdir()
    return root


def push(source: Path, final: Path) -> None:
    """`source` is about to become `final`."""
    if (url := url_of(final)) and not _TEMPORARY.search(url):
        _require_claims(url)
        (markers.write_folder if source.is_dir() else remote.upload)(source, url)
        _copied.update({copy_of(one.uri): _stamp(one) for one in markers.whole_files(url).values()})


def delete(path: Path) -> None:
    if (url := url_of(path)) and not _TEMPORARY.search(url) and path.exists():
        _require_claims(url)
        (markers.remove_folder if path.is_dir() else remote.delete)(url)


@contextmanager
def claimed(folder: Path) -> Iterator[None]:
    """A store has no lock that ends with its process. So the last to come takes the folder over,
    and any other is stopped at its next write."""
    if url := url_of(folder):
        markers.write_bytes(url + _LOCK, token := uuid.uuid4().hex.encode())
        pull(url)
        _claims[url] = token
    try:
        yield
    finally:
        _claims.pop(url or "", None)


def _require_claims(url: str) -> None:
    for folder, token in [*_claims.items()]:
        if url.startswith(f"{folder}/") and remote.read_bytes(folder + _LOCK) != token:
            raise InputError(f"another process has taken over {folder}")
