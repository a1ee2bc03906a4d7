"""A retrieval model's export. Its catalogue is two more tables by item id, so deltas keep it too.

One has the items' vectors. The other has int64 words: an item's name, and then what conditions
compare of each feature.
"""

import logging
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.compute as pc
import tensorflow as tf

from zoo.artifacts import item_index
from zoo.artifacts.contents import Contents
from zoo.artifacts.export import ITEM_LABELS, ITEM_VECTORS
from zoo.artifacts.item_index import ItemIndex
from zoo.artifacts.saved_model import export_model
from zoo.core.files import PathLike
from zoo.data.events.conditions import attributes, comparable
from zoo.data.events.inputs import ITEMS
from zoo.data.events.log import NAME
from zoo.embedding.frozen import FrozenTable, RowFormat, Rows
from zoo.models.catalogue_signatures import CatalogueSignatures
from zoo.models.weights import named_weights

log = logging.getLogger(__name__)
_MOST_VALUES = 64  # Of one feature of an item. Each item takes the room of the longest.
_CHUNK = 1 << 18


class CatalogueExport(Contents):
    def __init__(self, model: Any) -> None:
        self._model, self._items, self._shelf = model, model.sides[ITEMS], model.recommender.shelf()
        variables = [*named_weights(model).values(), *model.search_variables()]
        made_by = model.settings.to_dict(defaults=False) | {"store": None, "": type(model).__name__}
        super().__init__(
            model.schema, model.embedder, variables, made_by, "float32", 0, model.vector_nets
        )
        self.notes["max_history"] = model.settings.max_history
        needed = {f.vocabulary_name for f in model.schema.features if f.table != ITEMS}
        self.least_counts = np.array([0 if n in needed else np.inf for n in model.embedder.dims])

        longest = {f: self._items.longest(f) for f in comparable(self._items)}
        self._widths = {f: _rounded_up(size) for f, size in longest.items() if size <= _MOST_VALUES}
        for feature in longest.keys() - self._widths:
            log.info("%r has lists too long for an export's conditions.", feature.name)
        self._words = _rounded_up(pc.max(pc.binary_length(self._items.rows[NAME])).as_py() // 8 + 2)
        self.formats[ITEM_VECTORS] = RowFormat([model.settings.embed_size], "float32")
        self.formats[ITEM_LABELS] = RowFormat([self._words, *self._widths.values()], "int64")

    def rows(self, dim: int) -> Iterator[Rows]:
        if dim not in (ITEM_VECTORS, ITEM_LABELS):
            yield from super().rows(dim)
            return
        ids, vectors = (np.asarray(memoryview(part[0]))[:-1] for part in self._shelf)
        for start in range(0, len(ids), _CHUNK):
            some = slice(start, start + _CHUNK)
            yield ids[some], vectors[some] if dim == ITEM_VECTORS else self._labels(ids[some])

    def _labels(self, ids: np.ndarray) -> np.ndarray:
        names = self._items.names(ids).to_numpy(zero_copy_only=False).astype(f"S{8 * self._words}")
        features = [attributes(self._items, f, ids, width) for f, width in self._widths.items()]
        return np.hstack([names.view(np.int64).reshape(len(ids), -1), *features])

    def write(self, path: PathLike) -> None:
        def signatures(frozen: Mapping[int, FrozenTable]) -> Any:
            return CatalogueSignatures(self._model, frozen, list(self._widths)).all()

        export_model(path, self, signatures)

    def write_extras(self, folder: Path) -> None:
        vectors = np.asarray(memoryview(self._shelf.vectors[0]))[:-1]
        if len(vectors) < item_index.FEWEST_ITEMS or not self._model.is_exact:
            return
        if not item_index.has_faiss():
            log.info("`zoo serve` would search faster with an index. Run: %s", item_index.INSTALL)
            return
        queries = self._trial_queries()
        none = tf.RaggedTensor.from_row_lengths(tf.zeros([0], tf.int32), [0] * len(queries))
        exact = self._shelf.best(
            queries, None, none.with_row_splits_dtype(tf.int32), item_index.TOP
        )
        ItemIndex.build(vectors, queries.numpy(), exact.places.numpy()).write(
            folder / item_index.FILE
        )

    def _trial_queries(self) -> tf.Tensor:
        model, known = self._model, self._model.trained
        lists = tf.RaggedTensor.from_row_lengths(
            known.history_items, known.history_lengths.astype("i4")
        )
        return model(model.histories(self._shelf, lists, None)[0], training=False)


def _rounded_up(size: int) -> int:
    """To a power of two, so that a longer one will most likely still fit in a delta."""
    return 1 << max(size - 1, 0).bit_length()
