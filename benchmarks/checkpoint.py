"""The peak memory of saving and restoring a table, over the loaded table's own: DeepFM's rows of 16
weights, a wide one, and Adagrad's state. Each runs in a fresh process."""

import functools
import re
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

import zoo
from benchmarks.harness import Figures, in_turn
from zoo.core.settings import Settings, setting

_AT_ONCE = 1 << 16


@dataclass(frozen=True)
class Options(Settings):
    rows: int = setting(50_000_000, "In the table.", minimum=1_000_000)
    stores: tuple[str, ...] = setting(("tfra", "flat"), "To measure.", choices=["tfra", "flat"])


def _memory(field: str) -> int:
    return 1024 * int(re.findall(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[0])


def _measured(name: str, work: Callable[[], None], empty: int, *, loads: bool) -> Figures:
    Path("/proc/self/clear_refs").write_text("5")  # The peak starts again from here.
    before, began = _memory("VmRSS"), time.perf_counter()
    work()
    table = (_memory("VmRSS") if loads else before) - empty
    return {
        f"{name}_peak": round((_memory("VmHWM") - empty) / table, 3),
        f"{name}_seconds": round(time.perf_counter() - began),
        f"{name}_table_gib": round(table / 2**30, 2),
    }


def _model(store: str) -> Any:
    model = zoo.models.DeepCTR(zoo.Schema((zoo.Feature("id"),), ("y",)), store=store)
    model.build_weights()
    return model


def fill(model: Any, rows: int) -> None:
    """Gives random weights to the ids from 0 on, in the vocabulary `id`."""
    from zoo.embedding.blocks import salt_of

    (table,) = model.embedder.tables.values()
    some = np.random.RandomState(0).uniform(0, 0.1, [_AT_ONCE, table.words]).astype("f4").view("u4")
    some[:, :3] = list(model.embedder.dims).index("id"), 1, 0
    for start in range(0, rows, _AT_ONCE):
        keys = np.arange(start, min(start + _AT_ONCE, rows)) ^ salt_of("id")
        table.write(keys, some[: len(keys)])


def save(store: str, rows: int, path: Path) -> Figures:
    model, empty = _model(store), _memory("VmRSS")
    fill(model, rows)
    return _measured("save", lambda: model.save(path), empty, loads=False)


def restore(store: str, rows: int, path: Path) -> Figures:
    model, empty = _model(store), _memory("VmRSS")
    figures = _measured("restore", lambda: model.load_weights(path), empty, loads=True)
    assert model.num_rows == rows
    return figures


def run(options: Options) -> dict[str, Any]:
    figures = {}
    for store in options.stores:
        with tempfile.TemporaryDirectory() as folder:
            work = store, options.rows, Path(folder, "saved")
            jobs: Any = {job.__name__: functools.partial(job, *work) for job in (save, restore)}
            results = in_turn(jobs, 1)
        figures[store] = results["save"][0] | results["restore"][0]
    return figures
