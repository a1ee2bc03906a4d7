"""Folders that appear whole in a store that cannot rename.

A folder that we write has a marker, `.zoo.json`, whose `files` says where its files are:

    null      nowhere: it is being written or removed, and does not count
    ""        in the folder itself
    "/.next"  in that hidden folder, while those of an earlier folder of this name are replaced

A folder without a marker was put there by other means, and is taken as it is.
"""

import contextlib
import dataclasses
import functools
import json
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

from zoo.core import remote
from zoo.core.errors import InputError
from zoo.core.remote import Listing, RemoteFile
from zoo.core.scratch import ScratchFile

MARKER, VERSION = "/.zoo.json", 1
_NEXT, _AT_ONCE = "/.next", 8
_Job = TypeVar("_Job")


def in_parallel(work: Callable[[_Job], Any], jobs: Iterable[_Job]) -> None:
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        list(pool.map(work, jobs))


def write_bytes(url: str, content: bytes) -> None:
    (file := ScratchFile()).path.write_bytes(content)
    remote.upload(file.path, url)


def whole_files(url: str) -> Listing:
    """The file at `url`, or those under it, but for the folders that do not count yet."""
    listed = remote.list_remote(url)
    for marker in [name for name in listed if name.endswith(MARKER)]:
        folder, where = marker.removesuffix(MARKER), _as_listed(listed.get(marker))
        if where == "":
            continue
        inside = {name: listed.pop(name) for name in [*listed] if name.startswith(f"{folder}/")}
        for name, file in inside.items() if where else ():
            if name.startswith(f"{folder}{_NEXT}/"):
                usual = folder + name.removeprefix(folder + _NEXT)
                listed[usual] = dataclasses.replace(file, uri=remote.plain_url(url) + usual)
    return listed


def is_unfinished(url: str) -> bool:
    with contextlib.suppress(OSError):  # One may be allowed to read a part of a folder only.
        if content := remote.read_bytes(url + MARKER):
            return _where(url + MARKER, content) != ""
    return False


def write_folder(source: Path, url: str) -> None:
    """Whenever this is cut off, the folder is the earlier one or the new one."""
    content = remote.read_bytes(url + MARKER)
    where = _where(url + MARKER, content) if content else "" if _files_in(url) else None
    if where == "":
        _fill(source, url + _NEXT)
    if where != _NEXT:
        _mark(url, _NEXT if where == "" else None)
    _fill(source, url)
    _mark(url, "")
    if where is not None:
        remote.delete_folder(url + _NEXT)


def remove_folder(url: str) -> None:
    _mark(url, None)
    in_parallel(remote.delete, _files_in(url))
    remote.delete_folder(url)


def _files_in(url: str) -> list[str]:
    return [url + name for name in remote.list_remote(url) if not name.startswith("/.")]


def _fill(source: Path, url: str) -> None:
    files = {f"{url}/{one.relative_to(source)}": one for one in source.rglob("*") if one.is_file()}
    in_parallel(remote.delete, {*_files_in(url)} - files.keys())
    in_parallel(lambda target: remote.upload(files[target], target), files)


def _mark(url: str, where: str | None) -> None:
    write_bytes(url + MARKER, json.dumps({"version": VERSION, "files": where}).encode())


@functools.lru_cache(1024)
def _as_listed(marker: RemoteFile | None) -> str | None:
    """Each state has its own size. If that has changed since the listing, so have the files."""
    content = remote.read_bytes(marker.uri) if marker else None
    if not (marker and content and len(content) == marker.size):
        return None
    return _where(marker.uri, content)


def _where(url: str, content: bytes) -> str | None:
    with contextlib.suppress(ValueError, KeyError, TypeError):
        if (marker := json.loads(content))["version"] == VERSION:
            return {None: None, "": "", _NEXT: _NEXT}[marker["files"]]
    raise InputError(f"{url} is damaged, or was written by a newer sparse-zoo")
