"""How an export's latency grows with its table: 26 ids of dim 16 and 64 samples a request."""

import functools
import statistics
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

import zoo
from benchmarks.harness import Figures, in_turn, median
from zoo.core.settings import Settings, setting

NAMES = [f"C{i}" for i in range(26)]
SIZES = {"100k": 100_000, "10m": 10_000_000}


@dataclass(frozen=True)
class Options(Settings):
    rounds: int = setting(3, "How many times each export is loaded and timed.", minimum=1)


def write_export(rows: int, path: Path) -> Figures:
    schema = zoo.Schema(tuple(map(zoo.Feature, NAMES)), labels=("label",))
    model = zoo.models.DeepCTR(schema, sparse_optimizer="sgd", expected_rows=rows)
    ids = np.arange(rows // len(NAMES) + 1)
    columns = dict.fromkeys(NAMES, ids) | {"label": ids % 2}
    model.fit(columns, batch_size=4096, epochs=1, verbose=0)
    model.export(path)
    return {"rows": model.num_rows}


def time_requests(rows: int, path: Path) -> Figures:
    import tensorflow as tf

    serve = tf.saved_model.load(str(path)).signatures["serving_default"]
    random, seconds = np.random.RandomState(0), []
    for _ in range(500):
        ids = random.randint(rows // len(NAMES), size=(len(NAMES), 64)).astype(str)
        request = {name: tf.constant(some) for name, some in zip(NAMES, ids, strict=True)}
        start = time.perf_counter()
        serve(**request)["score"].numpy()
        seconds.append(time.perf_counter() - start)
    return {"p50_ms": 1000 * statistics.median(seconds)}


def run(options: Options) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:

        def each(job: Any) -> dict[str, Any]:
            return {n: functools.partial(job, rows, Path(folder, n)) for n, rows in SIZES.items()}

        in_turn(each(write_export), 1)
        results = in_turn(each(time_requests), options.rounds)
    small, large = (median(results, name, "p50_ms") for name in SIZES)
    return {"latency_10m_over_100k": round(large / small, 2), "p50_ms": [small, large]}
