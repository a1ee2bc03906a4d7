"""This process's temporary folder, for unpacked files and for copies of remote ones."""

import fcntl
import functools
import re
import shutil
import tempfile
import uuid
import weakref
from contextlib import suppress
from pathlib import Path
from typing import IO

_PREFIX = "zoo-scratch-"
NO_HOST = "_"  # Stands for the host that hdfs:///a leaves out.


@functools.cache
def _held() -> tuple[tempfile.TemporaryDirectory, IO[str]]:
    """Its lock ends with the process, so the next one can remove what a kill has left."""
    for earlier in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*/lock"):
        with suppress(OSError), earlier.open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            shutil.rmtree(earlier.parent)
    folder = tempfile.TemporaryDirectory(prefix=_PREFIX, ignore_cleanup_errors=True)
    lock = Path(folder.name, "new").open("w")  # noqa: SIM115
    with suppress(OSError):  # Or the file system has no locks.
        fcntl.flock(lock, fcntl.LOCK_EX)
        Path(lock.name).rename(Path(folder.name, "lock"))
    return folder, lock


def scratch_folder() -> Path:
    return Path(_held()[0].name).resolve()


class ScratchFile:
    """A name there. The file is removed when this object is."""

    def __init__(self) -> None:
        self.path = scratch_folder() / uuid.uuid4().hex
        weakref.finalize(self, self.path.unlink, missing_ok=True)


def with_urls(text: str) -> str:
    """Names each copy of a remote place, `SCRATCH/s3/bucket/a`, as the user knows it."""
    if _PREFIX not in text or not _held.cache_info().currsize:
        return text
    copies = rf"{re.escape(str(scratch_folder()))}/(s3|gs|hdfs)/({NO_HOST}(?=/))?"
    return re.sub(copies, r"\1://", text)
