"""What a model gives to an export, and to the deltas that follow it."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import tensorflow as tf

from zoo.artifacts.lookups import Lookup
from zoo.artifacts.sorted_runs import SortedRuns
from zoo.artifacts.versions import PRECISIONS
from zoo.core.errors import unknown
from zoo.core.scratch import ScratchFile
from zoo.core.settings import Json
from zoo.data.inputs import keyed_tables
from zoo.data.options import Joins
from zoo.data.schema import Schema
from zoo.embedding.embedder import Embedder
from zoo.embedding.frozen import RowFormat, Rows
from zoo.embedding.table import COUNT, VOCABULARY
from zoo.embedding.upkeep import STATISTICS
from zoo.layers.projections import Projections

_NARROWEST_INT8 = 4  # Below it, a scale costs more than it saves.
LARGE_ROWS = 4_000_000  # From there on a table is sorted on disk, and written in slices.


class Contents:
    shared_folder: Path | None = None  # That a cluster's servers can write in.

    def __init__(
        self,
        schema: Schema,
        embedder: Embedder,
        variables: Sequence[tf.Variable],
        made_by: Json,
        precision: str,
        drop_below: int,
        projections: Projections | None = None,
    ) -> None:
        """`made_by` has whatever else decides the graph."""
        if precision not in PRECISIONS:
            raise unknown("precision", precision, PRECISIONS)
        self.schema, self.embedder, self._projections = schema, embedder, projections
        of_nets = {id(weight) for weight in projections.weights} if projections else ()
        self.variables = [*(one for one in variables if id(one) not in of_nets), embedder.steps]
        self.files, self.notes = dict[str, str](), Json()  # For assets.extra, and its manifest.
        self.lookups: list[Lookup] = []
        self.formats = {}
        for dim in (dim for dim in embedder.tables if dim >= STATISTICS):
            widths = [part.width for part in embedder.tables[dim].parts]
            is_narrow = precision == "int8" and sum(widths) < _NARROWEST_INT8
            own = "float32" if dim == STATISTICS else "float16" if is_narrow else precision
            self.formats[dim] = RowFormat(widths, own)
        self.large = [dim for dim in self.formats if len(embedder.tables[dim]) >= LARGE_ROWS]
        features = [*(f for f in schema.features if f.holds_ids), *schema.cross_features]
        rare = {f.vocabulary_name for f in features} - {
            f.vocabulary_name for f in features if f.init_from
        }
        self.least_counts = np.array([drop_below * (name in rare) for name in embedder.dims])
        recipe = json.dumps([schema.to_dict(), made_by, precision], sort_keys=True)
        self.recipe = hashlib.blake2b(recipe.encode(), digest_size=16).hexdigest()

    def joining(self, joins: Joins | None) -> "Contents":
        for table in keyed_tables(joins) if joins else ():
            self.lookups.append(lookup := Lookup(table, self.schema))
            self.notes.setdefault("joins", {})[lookup.key] = lookup.about()
        return self

    def rows(self, dim: int) -> Iterator[Rows]:
        for rows, vocabularies in self._stored_rows(dim):
            nets = None if dim == STATISTICS else self._projections
            yield nets.add_to(rows, vocabularies) if nets else rows

    def rows_or_runs(self, dim: int, folder: Path) -> Iterator[Rows] | SortedRuns:
        if dim not in self.large:
            return self.rows(dim)
        if dim in self.on_servers:
            return self.runs_of_servers(dim)
        return SortedRuns(folder, self.formats[dim]).add(self.rows(dim))

    @property
    def on_servers(self) -> list[int]:
        """The tables that a cluster's servers write. Only the chief can project vectors."""
        return self.large if self.shared_folder and not self.embedder.projected else []

    def runs_of_servers(self, dim: int) -> SortedRuns:
        assert self.shared_folder
        runs = SortedRuns(self.shared_folder, self.formats[dim])
        return runs.add_from_servers(self.embedder.tables[dim], self.least_counts)

    def _stored_rows(self, dim: int) -> Iterator[tuple[Rows, np.ndarray]]:
        """An id that has only a vector, as it was never trained on, gets a row of zeros."""
        embedder, table = self.embedder, self.embedder.tables[dim]
        for keys, rows in table.scan():
            kept = rows[:, COUNT] >= self.least_counts[rows[:, VOCABULARY]]
            weights = np.concatenate(table.weights_in(rows), axis=1)
            some = (keys, weights) if kept.all() else (keys[kept], weights[kept])
            yield some, rows[kept, VOCABULARY]
        for number, (name, own_dim) in enumerate(embedder.dims.items()):
            if own_dim == dim and name in embedder.projected and not self.least_counts[number]:
                for keys, rows in embedder.tables[embedder.projected[name]].scan(1):
                    new = keys[(rows[:, VOCABULARY] == number) & ~table.has(keys)]
                    zeros = np.zeros([len(new), sum(self.formats[dim].widths)], np.float32)
                    yield (new, zeros), np.full(len(new), number)

    def write_extras(self, folder: Path) -> None:
        """Any other files of a version."""
        for name, text in self.files.items():
            (folder / name).write_text(text, encoding="utf-8")

    def manifest(self) -> Json:
        return {
            "recipe": self.recipe,
            "dims": self.embedder.dims,
            "tables": {str(dim): format._asdict() for dim, format in self.formats.items()},
            "dense": [[one.dtype.name, one.shape.as_list()] for one in self.variables],
            **self.notes,
        }


class Snapshot(Contents):
    """Contents as they are now, to be written while training goes on. The rows wait on disk."""

    def __init__(self, live: Contents) -> None:
        vars(self).update(vars(live))
        self.variables = [tf.constant(one.numpy()) for one in live.variables]
        self._runs = {dim: live.runs_of_servers(dim) for dim in live.on_servers}
        self._chunks = {dim: list[ScratchFile]() for dim in live.formats if dim not in self._runs}
        for dim, chunks in self._chunks.items():
            for rows in live.rows(dim):
                chunks.append(file := ScratchFile())
                with file.path.open("wb") as stream:
                    for array in rows:
                        np.save(stream, array)

    def runs_of_servers(self, dim: int) -> SortedRuns:
        return self._runs[dim]

    def rows(self, dim: int) -> Iterator[Rows]:
        for file in self._chunks[dim]:
            with file.path.open("rb") as stream:
                yield np.load(stream), np.load(stream)
