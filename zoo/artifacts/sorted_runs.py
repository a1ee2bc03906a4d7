"""A table's rows for an export, sorted on disk, so that no process has to hold them all.

Each partition is sorted into a run. The runs are then merged into slices, each a TensorFlow bundle
of its own. On a cluster the servers do both, in a folder that they share with the chief.
"""

import json
import tempfile
import uuid
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from zoo.artifacts.server_files import as_error
from zoo.core.internals import register_py_func
from zoo.core.runtime import at_once
from zoo.core.settings import Json
from zoo.embedding.frozen import LAST_KEY, RowFormat, Rows
from zoo.embedding.table import COUNT, HOST, VOCABULARY, Table

PREFIX = ".runs-"
PAGE_ROWS = 1 << 16  # So many rows fill whole pages of memory, and slices can be mapped end to end.
_SLICE_BYTES = 64 << 20
_STRIDE = 1024  # Every such key of a run goes to the chief, which plans the slices by them.


def scratch_folder(parent: Path) -> "tempfile.TemporaryDirectory[str]":
    """If a kill leaves it in a `model_dir`, the next command there removes it."""
    return tempfile.TemporaryDirectory(prefix=PREFIX, dir=parent.absolute())


class SortedRuns:
    """Its files are removed with it, at the latest."""

    def __init__(self, folder: Path, format: RowFormat) -> None:
        self._folder = scratch_folder(folder)
        self._format, self._devices = format, [HOST]
        self._runs: list[str] = []
        self._marks: list[np.ndarray] = []
        self.rows = 0

    def remove(self) -> None:
        self._folder.cleanup()

    def _new_path(self) -> str:
        return f"{self._folder.name}/{uuid.uuid4().hex}"

    def _note(self, run: str, rows: Any, marks: Any) -> None:
        self._runs.append(run)
        self._marks.append(np.asarray(marks))
        self.rows += int(rows)

    def add(self, chunks: Iterable[Rows]) -> "SortedRuns":
        for keys, weights in chunks:
            run = self._new_path()
            self._note(run, *_write_run(run, keys, weights, weights.any(axis=1)))
        return self

    def add_from_servers(self, table: Table, least_counts: np.ndarray) -> "SortedRuns":
        """`least_counts` are by vocabulary."""
        columns = np.concatenate(table.weights_in(np.arange(table.words, dtype="f4")[None]), 1)[0]
        asked = {"columns": columns.astype(int).tolist(), "least_counts": least_counts.tolist()}

        def write(shard: Table) -> list[tuple[Any, ...]]:
            written = []
            for number in range(shard.partitions):
                with tf.device(shard.device):
                    own, rows = asked | {"run": self._new_path()}, shard.partition(number)
                written.append((own["run"], *_call(_sort_partition, shard.device, own, *rows)))
            return written

        table.write_back()
        self._devices = [shard.device or HOST for shard in table.shards]
        for run in (run for some in at_once(write, table.shards) for run in some):
            self._note(*run)
        return self

    def write_slices(self, names: dict[str, str]) -> tuple[int, list[dict[str, str]]]:
        """Of the variables with these `names`. Returns a slice's rows, and each one's bundles."""
        last = self._new_path()
        _, last_mark = _write_run(last, *self._format.last_row(), np.ones(1, bool))
        marks = np.sort(np.concatenate([*self._marks, last_mark]))
        runs, total = [*self._runs, last], self.rows + 1
        size = PAGE_ROWS * max(_SLICE_BYTES // (4 * sum(self._format.widths) * PAGE_ROWS), 1)

        def plan(start: int) -> Json:
            """Between (m - runs) and m strides of keys come before the mark number m."""
            beyond = (start + size) // _STRIDE + len(runs) + 1
            return {
                "runs": runs,
                "format": self._format,
                "low": int(marks[start // _STRIDE]),
                "high": int(marks[beyond] if beyond < len(marks) else LAST_KEY),
                "rows": [start, min(start + size, total), total],
                "names": names,
                "bundles": {array: self._new_path() for array in names},
            }

        plans = [plan(start) for start in range(0, total, size)]
        self.share_out(_merge_slice, plans)
        return size, [asked["bundles"] for asked in plans]

    def share_out(self, function: Callable[..., Any], plans: Sequence[Json]) -> None:
        """Has the servers call an offered function on each plan, which also gets the `runs`."""

        def work(server: int) -> None:
            for asked in plans[server :: len(self._devices)]:
                _call(function, self._devices[server], {"runs": self._runs} | asked)

        at_once(work, range(len(self._devices)))


def _write_run(
    run: str, keys: np.ndarray, weights: np.ndarray, kept: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Returns its number of rows, and its marks."""
    order = np.flatnonzero(kept)[np.argsort(keys[kept])]
    np.save(f"{run}-keys.npy", keys[order])
    np.save(f"{run}-weights.npy", weights[order])
    return np.array(len(order), np.int64), keys[order[::_STRIDE]]


def _sort_partition(asked: Json, keys: np.ndarray, rows: np.ndarray) -> Sequence[np.ndarray]:
    weights = rows.view(np.float32)[:, asked["columns"]]
    is_common = rows[:, COUNT].view("u4") >= np.array(asked["least_counts"])[rows[:, VOCABULARY]]
    return _write_run(asked["run"], keys, weights, is_common & weights.any(axis=1))


def rows_between(run: str, low: int, high: int) -> tuple[int, Rows]:
    """How many of its rows have a lower key, and those from `low` to `high`, inclusive."""
    keys, weights = (np.load(f"{run}-{name}.npy", "r") for name in ("keys", "weights"))
    some = slice(keys.searchsorted(low), keys.searchsorted(high, "right"))
    return some.start, (np.array(keys[some]), np.array(weights[some]))


def _merge_slice(asked: Json) -> Sequence[np.ndarray]:
    start, end, total = asked["rows"]
    found = [rows_between(run, asked["low"], asked["high"]) for run in asked["runs"]]
    below = sum(count for count, _ in found)
    keys, weights = map(np.concatenate, zip(*(rows for _, rows in found), strict=True))
    del found
    order = np.argsort(keys, kind="stable")[start - below : end - below]
    assert below <= start and len(order) == end - start
    arrays = {"keys": keys[order], **RowFormat(*asked["format"]).pack(weights[order])}
    for name, array in arrays.items():
        with tf.device(HOST):
            tf.raw_ops.SaveV2(
                prefix=asked["bundles"][name],
                tensor_names=[asked["names"][name]],
                shape_and_slices=[slice_spec([total, *array.shape[1:]], start, end)],
                tensors=[array],
            )
    return np.array(0, np.int64), np.zeros(0, np.int64)


def slice_spec(shape: Sequence[int], start: int, end: int) -> str:
    """Some rows of a tensor, as SaveV2 and RestoreV2 spell them."""
    return f"{' '.join(map(str, shape))} {start},{end - start}{':-' * (len(shape) - 1)}"


def _call(
    function: Callable[..., Any], device: str | None, asked: Json, *tensors: tf.Tensor
) -> list[np.ndarray]:
    """In the process that has the device. Each function gives a number and some keys."""
    with tf.device(device), as_error(OSError, f"cannot write an export's rows on {device}"):
        arguments, token = [json.dumps(asked), *tensors], function.__name__
        results = tf.raw_ops.PyFunc(input=arguments, token=token, Tout=[tf.int64] * 2)
        return [one.numpy() for one in results]


def offer(function: Callable[..., Any]) -> None:
    """So that another process can have this one call it."""
    register_py_func(function.__name__, lambda asked, *rest: function(json.loads(asked), *rest))


offer(_sort_partition)
offer(_merge_slice)
