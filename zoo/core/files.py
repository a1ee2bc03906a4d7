"""Finding users' files, and writing ours so that a crash leaves nothing half done.

Any place may be a URL of remote.py. It is then worked on through its copy in mirror.py.
"""

import ctypes
import errno
import fcntl
import glob
import os
import re
import shutil
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from zoo.core import markers, mirror, remote
from zoo.core.errors import InputError
from zoo.core.lakes import current_files
from zoo.core.remote import SCHEMES, DataPath, RemoteFile, is_remote

PathLike = str | os.PathLike[str]
SCHEMA_FILE = "_schema.yaml"  # It marks a folder that `zoo data` wrote.
CORPUS_SUFFIXES = (".idx", ".bin", ".vocab", ".meta.json")
SIDE_ENDINGS = (".query", ".query.gz", ".weight", ".weight.gz")
_FEW_LOOKUPS = 64
_URL = re.compile(r"[A-Za-z][A-Za-z0-9+.-]+://")


def find_files(patterns: PathLike | Sequence[PathLike]) -> list[DataPath]:
    """Expands paths, globs and folders, given as a list or joined by commas."""
    if isinstance(patterns, str | os.PathLike):
        whole = os.fspath(patterns)
        patterns = [whole] if Path(whole).exists() else whole.split(",")
    found = [path for pattern in patterns if pattern for path in _expand(os.fspath(pattern))]
    if not found:
        raise InputError("no files were given")
    return found


def local_files(patterns: PathLike | Sequence[PathLike]) -> list[Path]:
    return fetched(find_files(patterns))


def fetched(files: Sequence[DataPath]) -> list[Path]:
    """A remote file is copied here, with those beside it that are read along with it."""
    distant = [file for file in files if isinstance(file, RemoteFile)]
    beside = {name for file in distant for name in companions(file.uri)}
    beside -= {file.uri for file in distant}
    looked_in = beside if len(beside) <= _FEW_LOOKUPS else {n.rpartition("/")[0] for n in beside}
    found = (file for url in looked_in for file in remote.list_remote(url).values())
    mirror.fetch([*distant, *(file for file in found if file.uri in beside)])
    return [file if isinstance(file, Path) else mirror.copy_of(file.uri) for file in files]


def companions(name: str) -> list[str]:
    """What may stand beside a file: LightGBM's group sizes and weights, or the rest of a corpus."""
    if name.endswith(CORPUS_SUFFIXES[:2]):
        return [name[:-4] + suffix for suffix in CORPUS_SUFFIXES if not name.endswith(suffix)]
    stems = dict.fromkeys([name, re.sub(r"\.(gz|zst|bz2)$", "", name)])
    return [stem + ending for stem in stems for ending in SIDE_ENDINGS]


def place_of(target: PathLike) -> Path:
    """Where to write it. For a URL, that is its local copy, which may be out of date."""
    require_known(target)
    return mirror.copy_of(str(target)) if is_remote(target) else Path(target)


def local(target: PathLike) -> Path:
    """Where to read it. For a URL, that is a fresh copy."""
    return mirror.pull(str(target)) if is_remote(target) else place_of(target)


def _expand_remote(pattern: str) -> Sequence[DataPath]:
    folder, wildcards = remote.split_pattern(pattern)
    try:
        listed = markers.whole_files(folder)
    except OSError as error:
        raise InputError(str(error)) from None
    parts = sorted(name.split("/")[1] for name in listed if name.startswith("/train"))
    if f"/{SCHEMA_FILE}" in listed and parts and not wildcards:
        raise InputError(
            f"{pattern} holds the test part too; name one, such as {folder}/{parts[0]}"
        )
    if markers.is_unfinished(above := folder.rpartition("/")[0]):
        raise InputError(f"{above} is being written, or its writer was stopped; write it again")
    named = ((file, name.split("/")[1:]) for name, file in listed.items())
    found = [
        file
        for file, names in named
        if not any(map(is_hidden, names)) and remote.matches(names, wildcards)
    ]
    if not (current := current_files(found, remote.plain_url(pattern))):
        raise InputError(f"{pattern}: no data files there")
    return current


def _expand(pattern: str) -> Sequence[DataPath]:
    if is_remote(pattern):
        return _expand_remote(pattern)
    if pattern.startswith("kafka://"):
        raise InputError(f"{pattern}: a topic is read only by `train --follow`, as its --train")
    require_known(pattern)
    named = Path(pattern).expanduser()
    if named.is_file():
        return [named]
    if (named / SCHEMA_FILE).exists() and (parts := sorted(named.glob("train*"))):
        raise InputError(f"{pattern} holds the test part too; name one part, such as {parts[0]}")
    if named.is_dir():
        matches = [named]
    elif named.exists():
        raise InputError(f"{pattern}: not a regular file; data is read twice, so save it first")
    else:
        matches = [Path(name) for name in sorted(glob.glob(str(named), recursive=True))]  # noqa: PTH207
        matches = [match for match in matches if not _is_hidden_below(match, named)]
    found = list(dict.fromkeys(file for match in matches for file in files_under(match)))
    if not (files := current_files(found, str(named))):
        raise InputError(f"{pattern}: {'no data files there' if matches else 'no such file'}")
    return files


def is_hidden(name: str) -> bool:
    """Such as our temporary files, Spark's `_SUCCESS` and `.crc`, and S3's folder markers."""
    return name.startswith((".", "_")) or name.endswith("_$folder$")


def _is_hidden_below(match: Path, pattern: Path) -> bool:
    """Whether a wildcard led into something hidden."""
    return any(is_hidden(name) for name in match.parts if name not in pattern.parts)


def files_under(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    children = [child for child in sorted(path.iterdir()) if not is_hidden(child.name)]
    return [file for child in children for file in files_under(child)]


@contextmanager
def atomic(target: PathLike) -> Iterator[Path]:
    """Yields a temporary path; the file or folder made there then takes `target`'s place."""
    final = place_of(target).resolve()
    if final.exists() and not (final.is_file() or final.is_dir()):
        yield Path(target)  # A device or a pipe must be written to, not replaced.
        return
    final.parent.mkdir(parents=True, exist_ok=True)
    temporary = final.with_name(f".{final.name}.{uuid.uuid4().hex[:8]}.tmp")
    displaced = temporary.with_suffix(".old")
    writing = _claim(final)
    try:
        yield temporary
        _sync(temporary)
        mirror.push(temporary, final)
        replaces_folder = temporary.is_dir() and final.is_dir()
        if not (replaces_folder and _exchanged(temporary, final)):
            if replaces_folder:
                final.rename(displaced)
            temporary.replace(final)
        _sync_one(final.parent)
        remove(displaced)
    except Exception as error:
        # TensorFlow reports a full disk as an error of its own, in many lines.
        causes = [os.strerror(code) for code in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)]
        for cause in (one for one in causes if one in str(error)):
            raise OSError(f"cannot write {target} ({cause})") from None
        raise
    finally:
        remove(temporary)
        os.close(writing)


def _claim(final: Path) -> int:
    """Removes what a killed writer of this name left, unless another is at work in the folder.

    Returns a descriptor whose lock tells others of this one.
    """
    folder = os.open(final.parent, os.O_RDONLY)
    with suppress(OSError):  # Or the file system has no such locks.
        fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
        remove_leftovers(final.parent, glob.escape(final.name))
    with suppress(OSError):
        fcntl.flock(folder, fcntl.LOCK_SH)
    return folder


def remove_leftovers(folder: Path, name: str = "*") -> None:
    """Of `atomic`, for names that match. Nothing else may be writing those."""
    for path in folder.glob(f".{name}.{'[0-9a-f]' * 8}.tmp"):
        remove(path)


def require_known(target: PathLike) -> None:
    """`Path` would take s3://bucket for a folder named `s3:`."""
    first = next(iter(Path(target).parts), "")
    is_url = _URL.match(os.fspath(target)) or (
        _URL.fullmatch(f"{first}//") and not Path(first).exists()
    )
    if is_url and not is_remote(target):
        hint = "give it as text, not as a Path" if f"{first}//" in SCHEMES else "mount this one"
        raise InputError(f"{target}: of remote places, only {', '.join(SCHEMES)} are known; {hint}")


def _exchanged(one: Path, other: Path) -> bool:
    """Swaps two names in one step, where the file system can."""
    here, exchange = -100, 2  # AT_FDCWD and RENAME_EXCHANGE.
    rename = getattr(ctypes.CDLL(None), "renameat2", None)
    return rename is not None and rename(here, bytes(one), here, bytes(other), exchange) == 0


@contextmanager
def locked(folder: Path, refusal: str) -> Iterator[None]:
    """Against other processes. The lock ends with this one, however it ends."""
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / ".lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(refusal) from None
        with mirror.claimed(folder):
            yield


def identity(path: Path) -> tuple[int, int, int] | None:
    """It changes when the file does."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_ctime_ns, status.st_size  # `cp -p` keeps the mtime.


def write_text(target: PathLike, text: str) -> None:
    with atomic(target) as temporary:
        temporary.write_text(text, encoding="utf-8")


def rename(path: Path, target: Path) -> None:
    mirror.push(path, target)
    mirror.delete(path)
    path.rename(target)


def remove(path: Path) -> None:
    mirror.delete(path)
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def require_replaceable(target: PathLike, marker: str, what: str) -> None:
    """Refuses to let a folder of ours replace anything but an earlier one, known by `marker`."""
    if is_remote(target):
        names = markers.whole_files(str(target))
        is_other = bool(names) and f"/{marker}" not in names
    else:
        path = Path(target)
        is_filled = path.is_dir() and any(path.iterdir())
        is_other = path.is_file() or (is_filled and not (path / marker).exists())
    if is_other:
        raise InputError(f"{target} exists and is not {what}; name a new folder")


def _sync(path: Path) -> None:
    for each in [*path.rglob("*"), path] if path.is_dir() else [path]:
        _sync_one(each)


def _sync_one(path: Path) -> None:
    try:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
    except OSError:
        if not path.is_dir():  # Some file systems cannot sync a folder.
            raise
