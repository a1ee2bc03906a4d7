"""Named arrays in a zip file, so that each has a CRC-32. None is ever unpickled."""

import functools
import math
import os
import tokenize
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from zoo.core.errors import DamagedError, InputError

_DAMAGE = (OSError, EOFError, KeyError, TypeError, ValueError, RuntimeError, zlib.error)
_BAD_HEADER = (SyntaxError, tokenize.TokenError)  # NumPy parses an array's header as Python.


def write_arrays(path: Path, arrays: Iterable[tuple[str, np.ndarray]]) -> None:
    with path.open("wb") as file, zipfile.ZipFile(file, "w") as archive:
        for name, array in arrays:
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, np.asarray(array), allow_pickle=False)
            # This starts the disk on what is written so far, and frees its copy in memory.
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


class Arrays:
    """Read on demand. `np.load` would hand back bytes for a member that is no array."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive
        self.names = [name.removesuffix(".npy") for name in archive.namelist()]

    def __getitem__(self, name: str) -> np.ndarray:
        member = self._archive.getinfo(f"{name}.npy")
        with self._archive.open(member) as stream:
            np.lib.format.read_magic(stream)
            shape, _, dtype = np.lib.format.read_array_header_1_0(stream)
            if math.prod(shape) * dtype.itemsize != member.file_size - stream.tell():
                raise ValueError(f"{name} is not of the size that it states")
            stream.seek(0)
            return np.lib.format.read_array(stream, allow_pickle=False)


@contextmanager
def open_arrays(path: Path) -> Iterator[Arrays]:
    with reading(path), zipfile.ZipFile(path) as archive:
        yield Arrays(archive)


def check_archive(path: Path) -> None:
    """Reads all of it, unless this process has done so since the file last changed."""
    with reading(path):
        status = path.stat()
        _check(path, status.st_ino, status.st_ctime_ns, status.st_size)


@functools.lru_cache(64)
def _check(path: Path, *identity: int) -> None:
    with zipfile.ZipFile(path) as archive:
        if member := archive.testzip():
            raise zipfile.BadZipFile(f"wrong checksum in {member}")


@contextmanager
def reading(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (*_DAMAGE, *_BAD_HEADER, zipfile.BadZipFile) as error:
        raise DamagedError(f"{path} is damaged or missing ({error})") from None
