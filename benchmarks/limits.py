"""How reading grows with the size of one thing: a large but usual size, and ten times that.

A figure is the time, or the added peak memory, at the larger size over that at the smaller."""

import functools
import json
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

import zoo
from benchmarks.harness import Figures, in_turn
from benchmarks.readers import example_of
from zoo.core.settings import Settings, read_config, setting


def _columns(size: int) -> str:
    return ",".join(["y", *(f"c{n}_id" for n in range(size))]) + f"\n1{',7' * size}" * 20


def _json(**row: object) -> str:
    return f"{json.dumps({'y': 1} | row)}\n" * 4


def _examples(**row: object) -> bytes:
    from zoo.data.formats.named_records import framed

    return framed([example_of({"y": 1} | row)] * 4)


def _keys(size: int) -> dict[str, int]:
    return {f"c{n}_id": 7 for n in range(size)}


def _packed(size: int, packing: str) -> bytes:
    stream = pa.BufferOutputStream()
    with pa.CompressedOutputStream(stream, packing) as packer:
        packer.write(b"y,a_id\n" + b"".join(b"1,%d\n" % n for n in range(size)))
    return stream.getvalue().to_pybytes()


def _spark_map(size: int) -> bytes:
    maps = pa.array([[(n, 0.5) for n in range(size)]] * 4, pa.map_(pa.int64(), pa.float64()))
    pq.write_table(pa.table({"y": [1] * 4, "a": maps}), stream := pa.BufferOutputStream())
    return stream.getvalue().to_pybytes()


# By name: the smaller size, and the file of a size.
CASES: dict[str, tuple[int, Callable[[int], Any]]] = {
    "line_bytes": (2_000_000, lambda size: "y,a\n" + f"1,{'x' * size}\n" * 4),
    "list_items": (100_000, lambda size: "y,a\n" + f"1,7{'|7' * (size - 1)}\n" * 4),
    "libsvm_terms": (100_000, lambda size: f"1{' 7:0.5' * size}\n" * 4),
    "columns": (2_000, _columns),
    "json_line_bytes": (2_000_000, lambda size: _json(a="x" * size)),
    "json_list_items": (100_000, lambda size: _json(a=[7] * size)),
    "json_keys": (2_000, lambda size: _json(**_keys(size))),
    "example_bytes": (2_000_000, lambda size: _examples(a="x" * size)),
    "example_list_items": (100_000, lambda size: _examples(a=[7] * size)),
    "example_features": (2_000, lambda size: _examples(**_keys(size))),
    "libfm_fields": (200, lambda size: f"1{' 7:0.5' * size}\n" * 4),
    "zstd_rows": (1_000_000, lambda size: _packed(size, "zstd")),
    "bzip2_rows": (300_000, lambda size: _packed(size, "bz2")),
    "spark_map_items": (100_000, _spark_map),
    "yaml_features": (2_000, lambda size: "features:\n" + "- {name: a, kind: id}\n" * size),
}


@dataclass(frozen=True)
class Options(Settings):
    cases: tuple[str, ...] = setting(tuple(CASES), "Which to run.", choices=list(CASES))


def _read(path: Path) -> None:
    from zoo.data.reader import BatchReader

    if path.name.startswith("yaml"):
        read_config(path)
    else:
        source = zoo.Files(path, "libfm" if path.name.startswith("libfm") else None).open()
        list(BatchReader(source, zoo.Schema.infer(source), 1024).read())


def _peak_kib() -> int:
    """`getrusage` would start from the peak of the process that started this one."""
    return int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])


def measure(tiny: Path, path: Path) -> Figures:
    _read(tiny)  # It pays for the imports.
    before, began = _peak_kib(), time.perf_counter()
    _read(path)
    added = _peak_kib() - before
    return {"seconds": time.perf_counter() - began, "mib": max(added / 1024, 1)}


def run(options: Options) -> dict[str, Any]:
    figures = {}
    for name in options.cases:
        size, text = CASES[name]
        with tempfile.TemporaryDirectory() as folder:
            tiny, *paths = (Path(folder, f"{name}-{n}") for n in (2, size, 10 * size))
            for path in (tiny, *paths):
                content = text(int(path.name.partition("-")[2]))
                path.write_bytes(content if isinstance(content, bytes) else content.encode())
            jobs: Any = {path.name: functools.partial(measure, tiny, path) for path in paths}
            (small,), (large,) = in_turn(jobs, 1).values()
        figures[name] = {one: round(large[one], 1) for one in large} | {
            f"{one}_ratio": round(large[one] / small[one], 1) for one in large
        }
    return figures
