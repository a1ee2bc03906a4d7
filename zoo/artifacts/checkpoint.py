"""A checkpoint is a folder:

checkpoint.json   the format's version, what the model is, which files hold what, and a checksum
dense.npz         named arrays
table-16.npz      keys_0, rows_0, keys_1, ...: the whole rows of one Table, in chunks
table-16-N.npz    more of them, as a large Table is written by several threads
table-16/S-P.*    or, from version 2, its partition P on server S, as server_files.py has it
"""

import functools
import json
import logging
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Annotated, Any

import msgspec
import numpy as np

from zoo.artifacts.archive import check_archive, open_arrays, reading, write_arrays
from zoo.artifacts.model_dir import ModelDir
from zoo.core.errors import DamagedError, InputError
from zoo.core.files import PathLike, atomic, identity, require_replaceable
from zoo.core.runtime import at_once
from zoo.core.settings import Count, Json, check_version
from zoo.data.units import Position

if TYPE_CHECKING:
    from zoo.embedding.table import Table

log = logging.getLogger(__name__)
VERSION = 2
MANIFEST = "checkpoint.json"
_DENSE = "dense.npz"
_LARGE_ROWS = 1 << 20
_PARTITIONS_PER_FILE = 16  # A file's thread holds a copy of one or two partitions.


class _Part(msgspec.Struct):
    name: str
    width: Count
    optimizer: str


class _Table(msgspec.Struct):
    parts: list[_Part]
    rows: Count
    files: list[Annotated[str, msgspec.Meta(pattern=r"\A[\w-]+\.npz\Z")]]
    bundles: list[Annotated[str, msgspec.Meta(pattern=r"\A[\w-]+/\d+-\d+\Z")]] = []
    row_bytes: Count = 0
    rows_by_vocabulary: list[Count] = []


class _Bookmark(msgspec.Struct):
    epoch: Count
    step: Count
    data: Position


class _Clock(msgspec.Struct):
    now: float | None
    ticks: list[tuple[float, float]]


class _Manifest(msgspec.Struct):
    """The manifest is checked against this before any of it is used."""

    model: str
    settings: Json
    schema: Json
    steps: Count
    optimizer: str | None
    bookmark: _Bookmark | None
    tables: dict[str, _Table]
    compiled: Json = {}
    weight_scale: float = 1
    trains_flat: bool = False
    notes: Json | None = None
    vocabularies: dict[str, dict[str, Count]] = {}
    clock: _Clock | None = None
    swept_at: float | None = None


def write_checkpoint(
    path: PathLike,
    about: Mapping[str, Any],
    dense: Mapping[str, np.ndarray],
    tables: Mapping[int, "Table"],
) -> None:
    require_replaceable(path, MANIFEST, "a checkpoint")
    with atomic(path) as folder:
        folder.mkdir()
        write_arrays(folder / _DENSE, dense.items())
        listed = {}
        for dim, table in tables.items():
            name, vocabularies = f"table-{dim}", len(about["vocabularies"])
            if table.is_sharded:
                bundles, counts = _server_files().write_bundles(table, folder, name, vocabularies)
                stored = {
                    "files": [],
                    "bundles": bundles,
                    "rows_by_server": np.sum(counts, 1).tolist(),
                }
            else:
                files, counts = _write_table(table, folder, name, vocabularies)
                stored = {"files": files}
            listed[str(dim)] = {
                "parts": table.layout(),
                "rows": len(table),
                "row_bytes": 4 * table.words + 8,
                "rows_by_vocabulary": np.sum(counts, axis=0).tolist(),
                **stored,
            }
        version = VERSION if any(table.is_sharded for table in tables.values()) else 1
        manifest = json.loads(json.dumps({"version": version, **about, "tables": listed}))
        manifest["checksum"] = _checksum(manifest)
        (folder / MANIFEST).write_text(json.dumps(manifest, indent=1))


def _server_files() -> ModuleType:
    from zoo.artifacts import server_files  # It loads TensorFlow.

    return server_files


def _write_table(
    table: "Table", folder: Path, name: str, vocabularies: int
) -> tuple[list[str], list[np.ndarray]]:
    """Returns the files' names, and each chunk's rows by vocabulary."""
    count = max(table.partitions // _PARTITIONS_PER_FILE, 1) if len(table) >= _LARGE_ROWS else 1
    files = [f"{name}-{number}.npz" if number else f"{name}.npz" for number in range(count)]
    counts = [np.zeros(vocabularies, np.int64)]

    def chunks(first: int) -> Iterator[tuple[str, np.ndarray]]:
        own = map(table.scan_one, range(first, table.partitions, count))
        for number, (keys, rows) in enumerate(chunk for chunk in own if len(chunk[0])):
            counts.append(np.bincount(rows[:, 0], minlength=vocabularies))
            yield f"keys_{number}", keys
            yield f"rows_{number}", rows

    table.write_back()
    at_once(lambda at: write_arrays(folder / files[at], chunks(at)), range(count))
    return files, counts


def _checksum(manifest: Mapping[str, Any]) -> int:
    return zlib.crc32(json.dumps(manifest, sort_keys=True).encode())


class Checkpoint:
    def __init__(self, path: PathLike) -> None:
        self.path = Path(path)
        manifest = self.path / MANIFEST
        if not manifest.exists():
            raise DamagedError(f"{path} is not a checkpoint: it has no {MANIFEST}")
        with reading(manifest):
            self.about: Json = json.loads(manifest.read_bytes())
            version = self.about["version"]
            may_lack_one = "vocabularies" not in self.about
            stored = self.about.pop("checksum", None)
            if stored != _checksum(self.about) and not (stored is None and may_lack_one):
                raise ValueError("wrong checksum")
            check_version(manifest, version, VERSION)
            msgspec.convert(self.about, _Manifest)

    def verified(self) -> "Checkpoint":
        tables = [name for entry in self.about["tables"].values() for name in entry["files"]]
        for name in (_DENSE, *tables):
            check_archive(self.path / name)
        if bundles := [one for dim in self.about["tables"] for one in self._bundles(dim)]:
            _check_bundles(tuple(bundles), tuple(map(identity, sorted(self.path.glob("*/*")))))
        return self

    def _bundles(self, dim: object) -> list[Path]:
        return [self.path / name for name in self.about["tables"][str(dim)].get("bundles", ())]

    def dense(self, prefix: str) -> dict[str, np.ndarray]:
        """The arrays whose names start with `prefix`, by the rest of their names."""
        with open_arrays(self.path / _DENSE) as archive:
            names = [name for name in archive.names if name.startswith(prefix)]
            return {name.removeprefix(prefix): archive[name] for name in names}

    def chunks(self, dim: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Keys and whole rows, as a Table's `scan` gave them."""
        listed, rows = self.about["tables"][str(dim)], 0
        for name in listed["files"]:
            with open_arrays(self.path / name) as archive:
                for number in range(len(archive.names) // 2):
                    keys, words = archive[f"keys_{number}"], archive[f"rows_{number}"]
                    kinds = keys.dtype, words.dtype, keys.shape, words.ndim
                    if kinds != (np.int64, np.uint32, words.shape[:1], 2):
                        raise ValueError("its keys and rows do not fit together")
                    rows += len(keys)
                    yield keys, words
        for prefix in self._bundles(dim):
            keys, words = (one.numpy() for one in _server_files().read_bundle(prefix))
            rows += len(keys)
            yield keys, words.view(np.uint32)
        self._require_all(dim, rows)

    def _require_all(self, dim: int, rows: int) -> None:
        if rows != self.about["tables"][str(dim)]["rows"]:
            raise DamagedError(f"{self.path} is damaged: table {dim} has lost rows")

    def require_layouts(self, tables: Mapping[int, "Table"], *, exactly: bool = True) -> None:
        stored = {dim: entry["parts"] for dim, entry in self.about["tables"].items()}
        wanted = {str(dim): table.layout() for dim, table in tables.items()}
        compared = stored.keys() | wanted.keys() if exactly else stored.keys() & wanted.keys()
        if any(stored.get(dim) != wanted.get(dim) for dim in compared):
            raise InputError(
                f"{self.path} holds rows of {_describe(stored)}, but this model's are "
                f"{_describe(wanted)}; give it the same sizes and optimizers"
            )

    def restore_tables(self, tables: Mapping[int, "Table"]) -> None:
        """Replaces the tables' rows. Nothing changes unless the files fit and are whole."""
        self.require_layouts(tables)
        self.verified()
        for dim, table in tables.items():
            table.clear()
            if table.is_sharded and (bundles := self._bundles(dim)):
                self._require_all(dim, _server_files().use_bundles(bundles, table.write_chunk))
                continue
            for keys, rows in self.chunks(dim):
                table.write(keys, rows)


@functools.lru_cache(8)
def _check_bundles(prefixes: tuple[Path, ...], identities: tuple[object, ...]) -> None:
    _server_files().use_bundles(prefixes, lambda keys, rows: None)


def open_checkpoint(path: PathLike, *, verify: bool = True) -> Checkpoint:
    """Of a `model_dir`: its chosen one, or if that is damaged, the one before it."""
    run = ModelDir(path)
    if not run.path.exists():
        raise InputError(f"{path}: no such folder")
    return first_whole(run.by_preference(), verify=verify) if run.has_run else Checkpoint(run.path)


def first_whole(paths: list[Path], *, verify: bool = True) -> Checkpoint:
    problems: list[DamagedError] = []
    for path in paths:
        try:
            checkpoint = Checkpoint(path).verified() if verify else Checkpoint(path)
        except DamagedError as error:
            problems.append(error)
            continue
        for problem in problems:
            log.warning("warning: %s; using %s", problem, path)
        return checkpoint
    raise DamagedError("; ".join(map(str, problems)))


def _describe(layouts: Mapping[str, list[Json]]) -> str:
    parts = [part for layout in layouts.values() for part in layout]
    return (
        ", ".join("{name} {width} under {optimizer}".format(**part) for part in parts) or "nothing"
    )
