"""Scoring 200 candidates with an exported DIN: the `rank` signature against flat samples."""

import functools
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.harness import Figures, in_turn, median, ratio
from benchmarks.workloads import PADDING, Din

CANDIDATES, REQUESTS = 200, 100


def write_export(folder: Path) -> Figures:
    Din().write_shards(16, 20, folder / "flat", folder / "compressed")
    model = Din().zoo_model(compress=True)
    model.fit(folder / "compressed", batch_size=Din.batch, epochs=1, verbose=0)
    model.export(folder / "export")
    return {"rows": model.num_rows}


def time_requests(export: Path, signature: str) -> Figures:
    import tensorflow as tf

    lists, ids = Din().generate(np.random.RandomState(0), REQUESTS, CANDIDATES)
    copies, requests = 1 if signature == "rank" else CANDIDATES, []
    for user in range(REQUESTS):
        own = {name: [some[user][some[user] != PADDING]] * copies for name, some in lists.items()}
        requests.append({n: tf.constant(np.array(one, "S")) for n, one in (own | ids).items()})
    serve = tf.saved_model.load(str(export)).signatures[signature]
    serve(**requests[0])
    start = time.perf_counter()
    for request in requests:
        serve(**request)["score"].numpy()
    seconds = (time.perf_counter() - start) / REQUESTS
    return {"samples_per_s": CANDIDATES / seconds, "ms": 1000 * seconds}


def run(rounds: int) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        in_turn({"export": functools.partial(write_export, Path(folder))}, 1)
        timed = functools.partial(time_requests, Path(folder, "export"))
        names = ("rank", "serving_default")
        results = in_turn({name: functools.partial(timed, name) for name in names}, rounds)
    return {
        "rank_vs_flat": ratio(results, *names),
        "request_ms": {name: median(results, name, "ms") for name in names},
    }
