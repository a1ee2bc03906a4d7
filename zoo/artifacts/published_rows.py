"""A hash of each row that has been published, by which a delta finds those that have changed."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from zoo.artifacts.export import find_sorted, merged
from zoo.artifacts.sorted_runs import SortedRuns, offer, rows_between, scratch_folder
from zoo.core.settings import Json
from zoo.embedding.frozen import LAST_KEY, RowFormat, Rows


class PublishedRows:
    """Of one table, in memory: 16 bytes a row."""

    def __init__(self, format: RowFormat, keys: np.ndarray, hashes: np.ndarray) -> None:
        self._format, self.keys, self.hashes = format, keys, hashes

    @classmethod
    def of(cls, format: RowFormat, base: Iterable[Rows], overlay: Rows | None) -> "PublishedRows":
        """`base` is in the order of its keys. `overlay` has the rows of all the deltas so far."""
        chunks = [(keys, _hashed(weights)) for keys, weights in base]
        published = cls(format, *map(np.concatenate, zip(*chunks, strict=True)))
        if overlay:
            published._add(overlay)
        return published

    def advance(self, rows: Iterable[Rows]) -> Rows:
        """Takes on the table's `rows`, and returns those that differ. A deleted one is zeros."""
        format, is_gone, changed = self._format, np.ones(len(self.keys), bool), []
        for keys, weights in rows:
            weights, order = format.unpack(format.pack(weights)), np.argsort(keys)
            at, known = find_sorted(self.keys, keys[order])
            is_gone[at[known]] = False
            before = np.zeros(len(keys), np.uint64)
            before[order[known]] = self.hashes[at[known]]
            differs = _hashed(weights) != before
            changed.append((keys[differs], weights[differs]))
        zeros: np.ndarray = np.zeros([is_gone.sum(), sum(format.widths)], format.dtype)
        keys, weights = map(np.concatenate, zip(*changed, (self.keys[is_gone], zeros), strict=True))
        order = np.argsort(keys)
        self._add(delta := (keys[order], weights[order]))
        return delta

    def _add(self, delta: Rows) -> None:
        keys, hashes = merged((self.keys, self.hashes), (delta[0], _hashed(delta[1])))
        self.keys, self.hashes = keys[hashes != 0], hashes[hashes != 0]

    def save(self, path: str) -> None:
        np.savez(path, keys=self.keys, hashes=self.hashes)


class PublishedOnDisk:
    """Of a table that servers hold. Each range of its keys has a file in their shared folder, and a
    server compares that range. So only the changed rows pass through the chief."""

    def __init__(
        self, format: RowFormat, base: Iterable[Rows], overlay: Rows | None, folder: Path
    ) -> None:
        self._format, self._folder, self._ranges = format, scratch_folder(folder), list[Json]()
        for keys, weights in base:
            if len(keys):
                self._add_range(int(keys[-1]), (keys, weights), overlay)
        if not self._ranges or self._ranges[-1]["high"] < LAST_KEY:
            nothing = [array[:0] for array in format.last_row()]
            self._add_range(LAST_KEY, (nothing[0], nothing[1]), overlay)

    def _add_range(self, high: int, base: Rows, overlay: Rows | None) -> None:
        low = self._ranges[-1]["high"] + 1 if self._ranges else -LAST_KEY - 1
        if overlay:
            is_own = (low <= overlay[0]) & (overlay[0] <= high)
            overlay = overlay[0][is_own], overlay[1][is_own]
        stem = f"{self._folder.name}/{len(self._ranges)}"
        PublishedRows.of(self._format, [base], overlay).save(f"{stem}.npz")
        self._ranges.append({"low": low, "high": high, "stem": stem, "format": self._format})

    def advance(self, runs: SortedRuns) -> Rows:
        runs.share_out(_compare_range, self._ranges)
        keys, weights = (
            np.concatenate([np.load(f"{one['stem']}-{name}.npy") for one in self._ranges])
            for name in ("keys", "weights")
        )
        return keys, weights


def _compare_range(asked: Json) -> Sequence[np.ndarray]:
    stem = asked["stem"]
    with np.load(f"{stem}.npz") as stored:
        published = PublishedRows(RowFormat(*asked["format"]), stored["keys"], stored["hashes"])
    # A run at a time: a table that has grown since its version may have most rows in one range.
    found = (rows_between(run, asked["low"], asked["high"])[1] for run in asked["runs"])
    keys, weights = published.advance(found)
    np.save(f"{stem}-keys.npy", keys)
    np.save(f"{stem}-weights.npy", weights)
    published.save(f"{stem}.npz")
    return np.array(len(keys), np.int64), keys[:0]


def _hashed(weights: np.ndarray) -> np.ndarray:
    """A row of zeros, like an absent one, gets 0."""
    factors: Any = np.random.RandomState(0).randint(2**63, size=weights.shape[1], dtype=np.uint64)
    bits = (weights + 0).view(f"u{weights.itemsize}")  # -0 becomes 0.
    return np.einsum("ij,j->i", bits, 2 * factors + 1, dtype=np.uint64)


offer(_compare_range)
