"""Adds versions and deltas to a folder that a server watches."""

import gc
import logging
import uuid
from collections.abc import Callable
from pathlib import Path

import numpy as np

from zoo.artifacts.contents import Contents
from zoo.artifacts.export import ITEM_VECTORS, MANIFEST, Delta, Export
from zoo.artifacts.published_rows import PublishedOnDisk, PublishedRows
from zoo.artifacts.rollout import Rollout
from zoo.artifacts.versions import GRAPH, newest, versions
from zoo.core.errors import InputError
from zoo.core.files import PathLike, identity, local, locked, remove, remove_leftovers
from zoo.embedding.frozen import Rows

log = logging.getLogger(__name__)


class _Head:
    """What a server now has of an export and its deltas."""

    def __init__(self, export: Export, contents: Contents) -> None:
        self.export, self._files = export, _delta_files(export)
        delta = export.combined_deltas()
        self._id: str = delta.id if delta else export.about["id"]
        self._in_memory, self._on_disk = dict[int, PublishedRows](), dict[int, PublishedOnDisk]()
        for dim, format in export.formats.items():
            rows = format, export.base_chunks(dim), delta.rows[dim] if delta else None
            if contents.shared_folder and dim in contents.on_servers:
                self._on_disk[dim] = PublishedOnDisk(*rows, contents.shared_folder)
            else:
                self._in_memory[dim] = PublishedRows.of(*rows)

    def is_of(self, export: Export, contents: Contents) -> bool:
        now = export.about, _delta_files(export), {*contents.on_servers}
        return now == (self.export.about, self._files, {*self._on_disk})

    def write_delta(self, contents: Contents) -> Path:
        """If it fails, this head is of no more use."""
        rows = {dim: self._changed_rows(contents, dim) for dim in contents.formats}
        if ITEM_VECTORS in rows and (gone := np.sum(~rows[ITEM_VECTORS][1].any(axis=1))):
            log.warning(
                "warning: this delta removes %s of the served items, as the model lacks them. "
                "--items must have all those that were added since training",
                f"{gone:,}",
            )
        dense = [np.asarray(one) for one in contents.variables]
        delta = Delta(len(self._files) + 1, uuid.uuid4().hex, self._id, rows, dense)
        path = self.export.write_delta(delta)
        self._id, self._files = delta.id, _delta_files(self.export)
        return path

    def _changed_rows(self, contents: Contents, dim: int) -> Rows:
        if dim in self._in_memory:
            return self._in_memory[dim].advance(contents.rows(dim))
        runs = contents.runs_of_servers(dim)
        try:
            return self._on_disk[dim].advance(runs)
        finally:
            runs.remove()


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
                path = head.write_delta(contents)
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
            return head if head and head.is_of(export, contents) else _Head(export, contents)
        except InputError as error:
            log.warning("warning: %s; publishing a full version instead of a delta", error)
            return None


def _delta_files(export: Export) -> list[object]:
    return [identity(export.delta_path(number + 1)) for number in range(export.last_delta())]
