"""A checkpoint is a folder:

checkpoint.json   the format's version, what the model is, and which files hold what
dense.npz         named arrays
table-16.npz      keys_0, rows_0, keys_1, ...: the whole rows of one Table, in chunks

The archives are zip files, so every array has a CRC-32, and none is ever unpickled.
"""

import json
import os
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from zoo.embedding.table import Table
from zoo.errors import InputError
from zoo.files import PathLike, atomic, require_replaceable
from zoo.settings import check_version

VERSION = 1
MANIFEST = "checkpoint.json"
_DENSE = "dense.npz"


def write_checkpoint(
    path: PathLike,
    about: Mapping[str, Any],
    dense: Mapping[str, np.ndarray],
    tables: Mapping[int, Table],
) -> None:
    require_replaceable(path, MANIFEST, "a checkpoint")
    with atomic(path) as folder:
        folder.mkdir()
        _write_arrays(folder / _DENSE, dense.items())
        listed = {}
        for dim, table in tables.items():
            name = f"table-{dim}.npz"
            _write_arrays(folder / name, _chunks(table))
            listed[str(dim)] = {"parts": table.layout(), "rows": len(table), "files": [name]}
        manifest = {"version": VERSION, **about, "tables": listed}
        (folder / MANIFEST).write_text(json.dumps(manifest, indent=1))


def _chunks(table: Table) -> Iterator[tuple[str, np.ndarray]]:
    for number, (keys, rows) in enumerate(chunk for chunk in table.scan() if len(chunk[0])):
        yield f"keys_{number}", keys
        yield f"rows_{number}", rows


def _write_arrays(path: Path, arrays: Iterable[tuple[str, np.ndarray]]) -> None:
    with path.open("wb") as file, zipfile.ZipFile(file, "w") as archive:
        for name, array in arrays:
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, np.asarray(array), allow_pickle=False)
            # This starts the disk on what is written so far, and frees its copy in memory.
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


class Checkpoint:
    def __init__(self, path: PathLike) -> None:
        self.path = Path(path)
        manifest = self.path / MANIFEST
        if not manifest.exists():
            raise InputError(f"{path} is not a checkpoint: it has no {MANIFEST}")
        with _reading(manifest):
            self.about: dict[str, Any] = json.loads(manifest.read_bytes())
            version = self.about["version"]
        check_version(manifest, version, VERSION)

    def dense(self, prefix: str) -> dict[str, np.ndarray]:
        """The arrays whose names start with `prefix`, by the rest of their names."""
        with _reading(self.path / _DENSE), np.load(self.path / _DENSE) as archive:
            names = [name for name in archive if name.startswith(prefix)]
            return {name.removeprefix(prefix): archive[name] for name in names}

    def restore_tables(self, tables: Mapping[int, Table]) -> None:
        """Replaces the tables' rows. Nothing changes unless the files fit and are whole."""
        listed = self.about["tables"]
        stored = {dim: entry["parts"] for dim, entry in listed.items()}
        wanted = {str(dim): table.layout() for dim, table in tables.items()}
        if stored != wanted:
            raise InputError(
                f"{self.path} holds rows of {_describe(stored)}, but this model's are "
                f"{_describe(wanted)}; give it the same sizes and optimizers"
            )
        for name in (name for entry in listed.values() for name in entry["files"]):
            with _reading(self.path / name), zipfile.ZipFile(self.path / name) as archive:
                if member := archive.testzip():
                    raise zipfile.BadZipFile(f"wrong checksum in {member}")
        for dim, table in tables.items():
            table.clear()
            for name in listed[str(dim)]["files"]:
                with _reading(self.path / name), np.load(self.path / name) as archive:
                    for number in range(len(archive.files) // 2):
                        table.write(archive[f"keys_{number}"], archive[f"rows_{number}"])
            if len(table) != listed[str(dim)]["rows"]:
                raise InputError(f"{self.path} is damaged: table {dim} has lost rows")


def _describe(layouts: Mapping[str, list[dict[str, Any]]]) -> str:
    parts = [part for layout in layouts.values() for part in layout]
    return (
        ", ".join("{name} {width} under {optimizer}".format(**part) for part in parts) or "nothing"
    )


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, EOFError, KeyError, TypeError, ValueError, zipfile.BadZipFile) as error:
        raise InputError(f"{path} is damaged or missing ({error})") from None
