"""An approximate index of an export's item vectors, by faiss: inverted lists of 4-bit codes.

It only proposes candidates, which the server then scores exactly. `index.npz` holds the
format's `version`, faiss's own bytes as `index`, and `surplus`: the candidates for each result.
"""

import copy
import functools
import importlib.util
import logging
import math
from pathlib import Path
from typing import Any

import numpy as np

from zoo.artifacts.archive import open_arrays, write_arrays
from zoo.core.errors import InstallError
from zoo.core.settings import check_version

log = logging.getLogger(__name__)
VERSION, FILE = 1, "index.npz"
FEWEST_ITEMS = 100_000  # Fewer are searched exactly.
INSTALL = "pip install '.[index]' in sparse-zoo's folder"
TOP, _RECALL, _MOST_SURPLUS = 100, 0.98, 32
_POINTS_PER_LIST, _CHUNK = 40, 1 << 18


def has_faiss() -> bool:
    return importlib.util.find_spec("faiss") is not None


@functools.cache
def _faiss() -> Any:
    if not has_faiss():
        raise InstallError(f"an index of items needs faiss. Run: {INSTALL}")
    return importlib.import_module("faiss")


class ItemIndex:
    """It never changes. Its numbers are places on the export's Shelf."""

    def __init__(self, index: Any, surplus: int) -> None:
        self._base, self._surplus = index, surplus
        index.implem = 11  # Of faiss's scans, the fastest for one query and many results.
        self._overlay: Any = None
        self._empty: Any = None

    @classmethod
    def build(cls, vectors: np.ndarray, queries: np.ndarray, exact: np.ndarray) -> "ItemIndex":
        """It searches as widely as it must to find nearly all the `exact` places of the queries."""
        faiss, (size, dim) = _faiss(), vectors.shape
        lists, codes = 2 ** round(math.log2(size) / 2 + 1), dim if dim % 2 else dim // 2
        index = faiss.index_factory(dim, f"IVF{lists},PQ{codes}x4fsr", faiss.METRIC_INNER_PRODUCT)
        chosen = np.random.RandomState(0).choice(size, min(size, _POINTS_PER_LIST * lists), False)
        index.train(vectors[np.sort(chosen)])
        built = cls(index, 2).refilled(vectors)

        def recall(probes: int, surplus: int) -> float:
            built._base.nprobe, built._surplus = probes, surplus
            found = built.candidates(queries, TOP)
            return float(
                np.mean([np.isin(*pair).mean() for pair in zip(exact, found, strict=True)])
            )

        effort = 2, 2
        while (reached := recall(*effort)) < _RECALL and effort != (lists, _MOST_SURPLUS):
            wider = min(effort[0] * 3 // 2, lists), effort[1]
            longer = effort[0], min(effort[1] * 3 // 2, _MOST_SURPLUS)
            effort = max(sorted({wider, longer} - {effort}), key=lambda one: recall(*one))
        log.info(
            "The index finds %.1f%% of the exact top %d, in %d of its %d lists.",
            *(100 * reached, TOP, effort[0], lists),
        )
        return built

    def _filled(self, vectors: np.ndarray) -> Any:
        if self._empty is None:
            empty = _faiss().clone_index(self._base)
            empty.reset()
            self._empty = _faiss().serialize_index(empty)
        index = _faiss().deserialize_index(self._empty)
        for start in range(0, len(vectors), _CHUNK):
            index.add(vectors[start : start + _CHUNK])
        return index

    def refilled(self, vectors: np.ndarray) -> "ItemIndex":
        """Of other vectors, with the same lists and codes."""
        return ItemIndex(self._filled(vectors), self._surplus)

    def with_overlay(self, vectors: np.ndarray) -> "ItemIndex":
        """With the vectors that deltas have brought, in the place of any earlier such."""
        overlay = self._filled(vectors) if len(vectors) else None
        changed = copy.copy(self)
        changed._overlay = overlay
        return changed

    def candidates(self, queries: np.ndarray, top: int) -> np.ndarray:
        """[users, some], or -1. `queries` is [users, interests, dim]."""
        flat, wanted = (
            queries.reshape(-1, queries.shape[2]),
            self._surplus * max(top, TOP),
        )
        _faiss().omp_set_num_threads(1)  # In this thread. A pool would spin beside TensorFlow's.
        found = [self._base.search(flat, wanted)[1]]
        if self._overlay:  # Its places come after the base's last row, which is no item.
            own = self._overlay.search(flat, min(wanted, self._overlay.ntotal))[1]
            found.append(np.where(own < 0, own, own + self._base.ntotal + 1))
        return np.hstack(found).reshape(len(queries), -1)

    def write(self, path: Path) -> None:
        stored: dict[str, Any] = {"version": VERSION, "surplus": self._surplus}
        write_arrays(path, (stored | {"index": _faiss().serialize_index(self._base)}).items())

    @classmethod
    def read(cls, path: Path) -> "ItemIndex":
        with open_arrays(path) as archive:
            check_version(path, archive["version"], VERSION)
            return cls(_faiss().deserialize_index(archive["index"]), int(archive["surplus"]))
