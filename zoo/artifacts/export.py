"""An export on disk, and the numbered versions of a published folder:

served/1/saved_model.pb, variables/    a SavedModel
served/1/assets.extra/export.json      our format's version, the export's id, and its tables
served/1/assets.extra/index.npz        of a large catalogue, as item_index.py has it
served/1/assets.extra/tokenizer.json   of an encoder, as the `tokenizers` library has it
served/1/deltas/000001.npz, ...        each changes the model from where the last one left it
served/2/...

A delta holds `about` (JSON: version, export, number, id, parent); for each table `keys_N`, their
`weights_N`, and `deleted_N`; and all the dense weights, as `dense_N`.

Version 2 adds a retrieval model's two tables of items, of which one has int64 rows.
"""

import json
import re
import shutil
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import msgspec
import numpy as np

from zoo.artifacts.archive import Arrays, check_archive, open_arrays, reading, write_arrays
from zoo.artifacts.item_index import FILE, ItemIndex
from zoo.artifacts.sorted_runs import SortedRuns
from zoo.artifacts.variables import Slices, Variables
from zoo.artifacts.versions import GRAPH, PRECISIONS
from zoo.core.errors import DamagedError, InputError
from zoo.core.files import atomic
from zoo.core.settings import Count, Json, check_version
from zoo.embedding.frozen import RowFormat, Rows

VERSION = DELTA_VERSION = 2  # Only a retrieval model's are written as 2.
ITEM_VECTORS, ITEM_LABELS = -1, -2  # They stand for widths among its tables.
NO_ITEM = -1e9  # The score that fills up its lists. JSON has no infinity.
EXTRA, MANIFEST, SCHEMA = "assets.extra", "export.json", "schema.yaml"
TOKENIZER = "tokenizer.json"
_VALUE = "/.ATTRIBUTES/VARIABLE_VALUE"
# The rows of the table of a width. Those of a large one are on disk, in the folder or another.
TableSource = Callable[[int, Path], Iterable[Rows] | SortedRuns]


class _Table(msgspec.Struct):
    widths: list[Count]
    precision: Annotated[str, msgspec.Meta(pattern=rf"\A({'|'.join(PRECISIONS)}|int64)\Z")]


class _Manifest(msgspec.Struct):
    id: str
    dims: dict[str, Count]
    tables: dict[str, _Table]
    dense: list[list[object]]
    slices: dict[str, Slices] = {}


class _AboutDelta(msgspec.Struct):
    export: str
    number: Count
    id: str
    parent: str


class Delta(NamedTuple):
    number: int
    id: str
    parent: str  # The id of the delta before it, or of the export.
    rows: Mapping[int, Rows]  # By table, with sorted keys. A deleted row is all zeros.
    dense: list[np.ndarray]


def write_manifest(folder: Path, entries: Mapping[str, Any]) -> None:
    version = VERSION if str(ITEM_VECTORS) in entries["tables"] else 1
    manifest = {**entries, "version": version, "id": uuid.uuid4().hex}
    if not manifest.get("slices"):
        manifest.pop("slices", None)
    (folder / EXTRA / MANIFEST).write_text(json.dumps(manifest, indent=1))


def find_sorted(old_keys: np.ndarray, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where each key stands or would stand, and whether it is there."""
    at = np.searchsorted(old_keys, keys)
    known = at < len(old_keys)
    known[known] = old_keys[at[known]] == keys[known]
    return at, known


def merged(old: Rows, new: Rows) -> Rows:
    """Both have sorted keys. The new rows win, and `old` may be changed."""
    at, known = find_sorted(old[0], new[0])
    old[1][at[known]] = new[1][known]
    keys, values = (np.insert(a, at[~known], b[~known], 0) for a, b in zip(old, new, strict=True))
    return keys, values


class Export:
    """One without a manifest, such as skip-gram's, takes no deltas."""

    def __init__(self, path: Path) -> None:
        self.path, file = path, path / EXTRA / MANIFEST
        self.about: Json = {}
        self.formats: dict[int, RowFormat] = {}
        if file.exists():
            with reading(file):
                self.about = json.loads(file.read_bytes())
                check_version(file, self.about["version"], VERSION)
                msgspec.convert(self.about, _Manifest)
                self.formats = {int(d): RowFormat(**f) for d, f in self.about["tables"].items()}
        self.variables = Variables(path, self.about.get("slices"))

    def is_of(self, manifest: Mapping[str, Any]) -> bool:
        """Whether its graph suits a model with this manifest."""
        names = {*manifest, "joins"}
        return all(self.about.get(name) == manifest.get(name) for name in names)

    def is_unchanged(self) -> bool:
        return (self.path / GRAPH).exists() and Export(self.path).about == self.about

    @property
    def index_path(self) -> Path:
        return self.path / EXTRA / FILE

    @property
    def has_index(self) -> bool:
        return ITEM_VECTORS in self.formats and self.index_path.exists()

    def delta_path(self, number: int) -> Path:
        return self.path / "deltas" / f"{number:06}.npz"

    def last_delta(self) -> int:
        names = [path.stem for path in (self.path / "deltas").glob("*.npz")]
        return max((int(name) for name in names if name.isdecimal()), default=0)

    def deltas(self, after: int = 0, parent: str | None = None) -> Iterator[Delta]:
        """In order, until one is missing, repeated or damaged, which is an error."""
        parent = parent or self.about.get("id")
        for number in range(after + 1, self.last_delta() + 1):
            path = self.delta_path(number)
            if not path.exists():
                raise InputError(f"{path} is missing, so the later deltas cannot be applied")
            check_archive(path)
            self._require_true_manifest()
            with open_arrays(path) as archive:
                delta = self._read_delta(path, number, archive)
            if delta.parent != parent:
                raise InputError(f"{path} follows another delta {number - 1} than this one")
            parent = delta.id
            yield delta

    def _read_delta(self, path: Path, number: int, archive: Arrays) -> Delta:
        about = json.loads(archive["about"].tobytes())
        check_version(path, about["version"], DELTA_VERSION)
        msgspec.convert(about, _AboutDelta)
        if about["export"] != self.about.get("id"):
            raise InputError(f"{path} is a delta of another export")
        if about["number"] != number:
            raise InputError(f"{path} is a copy of delta {about['number']}, not delta {number}")
        rows = {}
        for dim, format in self.formats.items():
            keys, weights, deleted = (archive[f"{n}_{dim}"] for n in ("keys", "weights", "deleted"))
            fits = (
                weights.shape == (len(keys), sum(format.widths)) and weights.dtype == format.dtype
            )
            keys = np.concatenate([keys, deleted], dtype=np.int64)
            order = np.argsort(keys)
            if not fits or not np.diff(keys[order]).all():
                raise ValueError("its rows do not fit the export")
            rows[dim] = keys[order], np.pad(weights, [(0, len(deleted)), (0, 0)])[order]
        dense = [archive[f"dense_{at}"] for at in range(len(self.about["dense"]))]
        if [[one.dtype.name, list(one.shape)] for one in dense] != self.about["dense"]:
            raise ValueError("its dense weights do not fit the export")
        return Delta(number, about["id"], about["parent"], rows, dense)

    def write_delta(self, delta: Delta) -> Path:
        about = {
            "version": self.about["version"],
            "export": self.about["id"],
            "number": delta.number,
        }
        about |= {"id": delta.id, "parent": delta.parent}
        arrays = {"about": np.frombuffer(json.dumps(about).encode(), np.uint8)}
        for dim, (keys, weights) in delta.rows.items():
            kept = weights.any(axis=1)
            arrays |= {f"keys_{dim}": keys[kept], f"weights_{dim}": weights[kept]}
            arrays[f"deleted_{dim}"] = keys[~kept]
        arrays |= {f"dense_{at}": array for at, array in enumerate(delta.dense)}
        with atomic(self.delta_path(delta.number)) as temporary:
            write_arrays(temporary, arrays.items())
        return self.delta_path(delta.number)

    def combined_deltas(self) -> Delta | None:
        whole = None
        for delta in self.deltas():
            rows = {d: merged(whole.rows[d], r) if whole else r for d, r in delta.rows.items()}
            whole = delta._replace(rows=rows)
        return whole

    def base_chunks(self, dim: int) -> Iterator[Rows]:
        """In the order of their keys."""
        self._require_true_manifest()
        names = array_names(self.formats, dim)
        left = self.variables.specs()[names["keys"]].shape[0] - 1  # The last row is no id's.
        for arrays in zip(*map(self.variables.read_slices, names.values()), strict=True):
            stored = {name: array[:left] for name, array in zip(names, arrays, strict=True)}
            left -= len(stored["keys"])
            yield stored["keys"], self.formats[dim].unpack(stored)

    def is_sliced(self, dim: int) -> bool:
        return array_names(self.formats, dim)["keys"] in self.variables.slices

    def write_folded(self, path: Path) -> None:
        """An export with the same graph, whose variables hold the deltas too."""
        if not (delta := self.combined_deltas()):
            raise InputError(f"{self.path} has no deltas to fold")

        def all_but_changed(dim: int) -> Iterator[Rows]:
            for keys, weights in self.base_chunks(dim):
                is_kept = ~find_sorted(delta.rows[dim][0], keys)[1]
                yield keys[is_kept], weights[is_kept]

        def rows(dim: int, folder: Path) -> Iterable[Rows] | SortedRuns:
            if not self.is_sliced(dim):
                return [merged(next(self.base_chunks(dim)), delta.rows[dim])]
            runs = SortedRuns(folder, self.formats[dim])
            return runs.add(all_but_changed(dim)).add([delta.rows[dim]])

        self.write_with(path, delta.dense, rows)

    def write_with(self, path: Path, dense: Sequence[Any], rows: TableSource) -> None:
        """An export with the same graph, and other weights."""
        values = {f"dense/{at}{_VALUE}": array for at, array in enumerate(dense)}
        with atomic(path) as folder:
            shutil.copytree(self.path / EXTRA, folder / EXTRA)
            shutil.copy(self.path / GRAPH, folder)
            slices = replace_tables(self.variables, folder, self.formats, rows, values)
            if self.has_index:
                items = values[array_names(self.formats, ITEM_VECTORS)["weights"]]
                ItemIndex.read(self.index_path).refilled(items[:-1]).write(folder / EXTRA / FILE)
            write_manifest(folder, self.about | {"slices": slices})

    def write_without_slices(self, folder: Path) -> None:
        """Enough to load its graph. The tables that are in slices are empty."""
        shutil.copy(self.path / GRAPH, folder)
        sliced = [dim for dim in self.formats if self.is_sliced(dim)]
        replace_tables(self.variables, folder, self.formats, lambda *_: [], {}, sliced)

    def _require_true_manifest(self) -> None:
        """Deltas are checked against the manifest, so it must agree with the variables."""
        if not self.about:
            return
        stated = {f"dense/{at}{_VALUE}": one for at, one in enumerate(self.about["dense"])}
        for dim, format in self.formats.items():
            names = array_names(self.formats, dim)
            stated[names["weights"]] = [format.precision, [sum(format.widths)]]
            if format.precision == "int8":
                stated[names["scales"]] = ["float32", [len(format.widths)]]
        found = {
            name: [spec.dtype.name, spec.shape.as_list()[name.startswith("tables") :]]
            for name, spec in self.variables.specs().items()
            if re.match(r"dense/\d+/|tables/\d+/(weights|scales)/", name)
        }
        if found != stated:
            raise DamagedError(f"{self.path / EXTRA / MANIFEST} does not describe this export")


def array_names(formats: Mapping[int, RowFormat], dim: int) -> dict[str, str]:
    """The variable of each of a table's arrays."""
    arrays = ["keys", "weights", *["scales"] * (formats[dim].precision == "int8")]
    return {name: f"tables/{list(formats).index(dim)}/{name}{_VALUE}" for name in arrays}


def replace_tables(
    old: Variables,
    folder: Path,
    formats: Mapping[int, RowFormat],
    source: TableSource,
    values: dict[str, Any],
    dims: Iterable[int] | None = None,
) -> Json:
    """Writes the variables of the export in `folder`, and returns its manifest's `slices`.

    `values` replace other variables, and get the arrays of the tables that are not in slices.
    """
    large = []
    for dim in formats if dims is None else dims:
        rows, names = source(dim, folder), array_names(formats, dim)
        if isinstance(rows, SortedRuns):
            large.append((names, rows))
        else:
            values |= {names[name]: array for name, array in formats[dim].arrays(rows).items()}
    try:
        return old.write_with(folder, values, large)
    finally:
        for _, runs in large:
            runs.remove()
