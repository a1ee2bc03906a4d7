"""What a model gives to an export, and to the deltas that follow it."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import tensorflow as tf

from zoo.artifacts.versions import PRECISIONS
from zoo.core.errors import unknown
from zoo.core.settings import Json
from zoo.data.schema import Schema
from zoo.embedding.embedder import Embedder
from zoo.embedding.frozen import RowFormat, Rows
from zoo.embedding.table import COUNT, VOCABULARY
from zoo.embedding.upkeep import STATISTICS

_NARROWEST_INT8 = 4  # Below it, a scale costs more than it saves.


class Contents:
    def __init__(
        self,
        schema: Schema,
        embedder: Embedder,
        variables: Sequence[tf.Variable],
        made_by: Json,
        precision: str,
        drop_below: int,
    ) -> None:
        """`made_by` has whatever else decides the graph."""
        if precision not in PRECISIONS:
            raise unknown("precision", precision, PRECISIONS)
        self.schema, self.embedder, self.variables = schema, embedder, [*variables, embedder.steps]
        self.formats = {}
        for dim, table in embedder.tables.items():
            widths = [part.width for part in table.parts]
            is_narrow = precision == "int8" and sum(widths) < _NARROWEST_INT8
            own = "float32" if dim == STATISTICS else "float16" if is_narrow else precision
            self.formats[dim] = RowFormat(widths, own)
        features = [*(f for f in schema.features if f.holds_ids), *schema.cross_features]
        rare = {f.vocabulary_name for f in features} - {
            f.vocabulary_name for f in features if f.init_from
        }
        self.least_counts = np.array([drop_below * (name in rare) for name in embedder.dims])
        recipe = json.dumps([schema.to_dict(), made_by, precision], sort_keys=True)
        self.recipe = hashlib.blake2b(recipe.encode(), digest_size=16).hexdigest()

    def rows(self, dim: int) -> Iterator[Rows]:
        table = self.embedder.tables[dim]
        for keys, rows in table.scan():
            kept = rows[:, COUNT] >= self.least_counts[rows[:, VOCABULARY]]
            weights = np.concatenate(table.weights_in(rows), axis=1)
            yield (keys, weights) if kept.all() else (keys[kept], weights[kept])

    def write_extras(self, folder: Path) -> None:
        """Any other files of a version."""

    def manifest(self) -> Json:
        return {
            "recipe": self.recipe,
            "dims": self.embedder.dims,
            "tables": {str(dim): format._asdict() for dim, format in self.formats.items()},
            "dense": [[one.dtype.name, one.shape.as_list()] for one in self.variables],
        }
