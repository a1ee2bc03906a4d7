"""How reading grows with the size of one thing: a large but usual size, and ten times that.

A figure is the time, or the added peak memory, at the larger size over that at the smaller."""

import functools
import resource
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import zoo
from benchmarks.harness import Figures, in_turn
from zoo.core.settings import Settings, read_config, setting


def _columns(size: int) -> str:
    return ",".join(["y", *(f"c{n}_id" for n in range(size))]) + f"\n1{',7' * size}" * 20


# By name: the smaller size, and the file of a size.
CASES: dict[str, tuple[int, Callable[[int], str]]] = {
    "line_bytes": (2_000_000, lambda size: "y,a\n" + f"1,{'x' * size}\n" * 4),
    "list_items": (100_000, lambda size: "y,a\n" + f"1,7{'|7' * (size - 1)}\n" * 4),
    "libsvm_terms": (100_000, lambda size: f"1{' 7:0.5' * size}\n" * 4),
    "columns": (2_000, _columns),
    "yaml_features": (2_000, lambda size: "features:\n" + "- {name: a, kind: id}\n" * size),
}


@dataclass(frozen=True)
class Options(Settings):
    cases: tuple[str, ...] = setting(tuple(CASES), "Which to run.", choices=list(CASES))


def _read(path: Path) -> None:
    from zoo.data.inputs import open_source
    from zoo.data.reader import BatchReader

    if path.name.startswith("yaml"):
        read_config(path)
    else:
        source = open_source(path)
        list(BatchReader(source, zoo.Schema.infer(source), 1024).read())


def measure(tiny: Path, path: Path) -> Figures:
    _read(tiny)  # It pays for the imports.
    before, began = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, time.perf_counter()
    _read(path)
    added = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before
    return {"seconds": time.perf_counter() - began, "mib": max(added / 1024, 1)}


def run(options: Options) -> dict[str, Any]:
    figures = {}
    for name in options.cases:
        size, text = CASES[name]
        with tempfile.TemporaryDirectory() as folder:
            tiny, *paths = (Path(folder, f"{name}-{n}") for n in (2, size, 10 * size))
            for path in (tiny, *paths):
                path.write_text(text(int(path.name.partition("-")[2])))
            jobs: Any = {path.name: functools.partial(measure, tiny, path) for path in paths}
            (small,), (large,) = in_turn(jobs, 1).values()
        figures[name] = {one: round(large[one], 1) for one in large} | {
            f"{one}_ratio": round(large[one] / small[one], 1) for one in large
        }
    return figures
