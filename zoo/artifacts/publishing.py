"""Adds versions and deltas to a folder that a server watches."""

import gc
import logging
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from zoo.artifacts.contents import Contents
from zoo.artifacts.export import ITEM_VECTORS, MANIFEST, Delta, Export, find_sorted, merged
from zoo.artifacts.rollout import Rollout
from zoo.artifacts.versions import GRAPH, newest, versions
from zoo.core.errors import InputError
from zoo.core.files import PathLike, identity, local, locked, remove, remove_leftovers
from zoo.embedding.frozen import Rows

log = logging.getLogger(__name__)


@dataclass
class _Head:
    """What a server now has: for each table, its sorted keys and a hash of each row."""

    export: Export
    id: str
    files: list[object]  # The identities of its deltas.
    hashes: dict[int, Rows]


class Publisher:
    """A delta is the difference from what was published, whatever became of the model since: it
    may have been resumed from an earlier step, or have dropped rows."""

    def __init__(self, folder: PathLike) -> None:
        self.folder = local(folder)
        self._head: _Head | None = None
        if (self.folder / GRAPH).exists() or self.folder.is_file():
            raise InputError(
                f"{folder} cannot hold versions; name the folder above the numbered ones"
            )

    def publish(self, write: Callable[[Path], None], contents: Contents | None = None) -> Path:
        """A delta if there are `contents` and one can follow; else `write` makes a new version."""
        with locked(self.folder, f"another process is publishing to {self.folder}"):
            remove_leftovers(self.folder, "[0-9]*")  # Of a kill. They may be what fills the disk.
            for deltas in self.folder.glob("*/deltas"):
                remove_leftovers(deltas)
            if contents and (head := self._head_for(contents)):
                self._head = None  # Until the delta is written.
                path = _write_delta(head, contents)
                self._head = head
                return path
            taken = [int(one.name) for one in self.folder.iterdir() if one.name.isdecimal()]
            path = self.folder / str(max(taken, default=0) + 1)
            write(path)
            gc.collect()  # The export's copy of the rows is held in cycles.
            return path

    def fold(self) -> Path:
        newest(self.folder)
        return self.publish(lambda path: Export(newest(self.folder)).write_folded(path))

    def deltas_so_far(self) -> int:
        return Export(newest(self.folder)).last_delta() if versions(self.folder) else 0

    def newest_if_labelled(self) -> Path | None:
        found = versions(self.folder)
        is_labelled = found and max(found) in Rollout.of(self.folder).labels.values()
        return found[max(found)] if is_labelled else None

    def prune(self, keep: int) -> None:
        """Removes the older versions, but for those that have a label."""
        with locked(self.folder, f"another process is publishing to {self.folder}"):
            labelled = Rollout.of(self.folder).labels.values()
            old = [
                one
                for number, one in list(versions(self.folder).items())[:-keep]
                if any(one.glob(f"*/{MANIFEST}")) and number not in labelled
            ]
            for path in old:
                remove(path)

    def _head_for(self, contents: Contents) -> _Head | None:
        if not versions(self.folder):
            return None
        try:
            export, head = Export(newest(self.folder)), self._head
            if not export.is_of(contents.manifest()):
                raise InputError(
                    f"{export.path} has another schema, other settings or other side tables"
                )
            if head and (head.export.about, head.files) == (export.about, _delta_files(export)):
                return head
            return _read_head(export)
        except InputError as error:
            log.warning("warning: %s; publishing a full version instead of a delta", error)
            return None


def _delta_files(export: Export) -> list[object]:
    return [identity(export.delta_path(number + 1)) for number in range(export.last_delta())]


def _hashed(weights: np.ndarray) -> np.ndarray:
    """A row of zeros, like an absent one, gets 0."""
    factors: Any = np.random.RandomState(0).randint(2**63, size=weights.shape[1], dtype=np.uint64)
    bits = (weights + 0).view(f"u{weights.itemsize}")  # -0 becomes 0.
    return np.einsum("ij,j->i", bits, 2 * factors + 1, dtype=np.uint64)


def _advance(head: _Head, delta: Delta) -> None:
    for dim, (keys, weights) in delta.rows.items():
        keys, hashes = merged(head.hashes[dim], (keys, _hashed(weights)))
        head.hashes[dim] = keys[hashes != 0], hashes[hashes != 0]
    head.id, head.files = delta.id, _delta_files(head.export)


def _read_head(export: Export) -> _Head:
    head = _Head(export, export.about["id"], [], {})
    for dim in export.formats:
        chunks = [(keys, _hashed(weights)) for keys, weights in export.base_chunks(dim)]
        keys, hashes = map(np.concatenate, zip(*chunks, strict=True))
        head.hashes[dim] = keys, hashes
    if delta := export.combined_deltas():
        _advance(head, delta)
    return head


def _write_delta(head: _Head, contents: Contents) -> Path:
    rows = {dim: _changed_rows(head.hashes[dim], contents, dim) for dim in contents.formats}
    if ITEM_VECTORS in rows and (gone := np.sum(~rows[ITEM_VECTORS][1].any(axis=1))):
        log.warning(
            "warning: this delta removes %s of the served items, as the model lacks them. "
            "--items must have all those that were added since training",
            f"{gone:,}",
        )
    dense = [np.asarray(one) for one in contents.variables]
    delta = Delta(len(head.files) + 1, uuid.uuid4().hex, head.id, rows, dense)
    path = head.export.write_delta(delta)
    _advance(head, delta)
    return path


def _changed_rows(published: Rows, contents: Contents, dim: int) -> Rows:
    (old_keys, old_hashes), format = published, contents.formats[dim]
    is_gone, changed = np.ones(len(old_keys), bool), []
    for keys, weights in contents.rows(dim):
        weights, order = format.unpack(format.pack(weights)), np.argsort(keys)
        at, known = find_sorted(old_keys, keys[order])
        is_gone[at[known]] = False
        before = np.zeros(len(keys), np.uint64)
        before[order[known]] = old_hashes[at[known]]
        differs = _hashed(weights) != before
        changed.append((keys[differs], weights[differs]))
    changed.append((old_keys[is_gone], np.zeros([is_gone.sum(), sum(format.widths)], format.dtype)))
    keys, weights = map(np.concatenate, zip(*changed, strict=True))
    order = np.argsort(keys)
    return keys[order], weights[order]
