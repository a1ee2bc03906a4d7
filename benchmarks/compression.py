"""What compressed samples give: stock TFRA on flat samples, zoo on flat and zoo on compressed
ones, for DIN and for a pooled model, on generated data at several numbers of samples a user."""

import functools
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks import ranking, real_logs
from benchmarks.harness import Figures, in_turn, median, ratio, steady_fit, use_onednn
from benchmarks.workloads import WORKLOADS, Workload
from zoo.core.settings import Settings, setting

HEADLINE = 16
_WAYS = ("tfra", "flat", "compressed", "flat_store")


@dataclass(frozen=True)
class Options(Settings):
    steps: int = setting(40, "Batches in a run.", minimum=10)
    rounds: int = setting(3, "How many times each contender runs.", minimum=1)
    per_user: tuple[int, ...] = setting((1, 4, HEADLINE, 64), "Samples a user.", minimum=1)
    real: bool = setting(True, "Also time MovieLens and KuaiRand, from the folder ZOO_DATA.")


def run_zoo(workload: Workload, shards: Path, compress: bool, store: str = "tfra") -> Figures:
    model = workload.zoo_model(compress, store)
    model.compile("adam")
    return steady_fit(model, shards, workload.batch, batch_size=workload.batch)


def run_tfra(workload: Workload, per_user: int, steps: int) -> Figures:
    use_onednn()
    return steady_fit(*workload.tfra_model_and_batches(per_user, steps), workload.batch)


def measure(name: str, per_user: int, options: Options) -> dict[str, float]:
    workload = WORKLOADS[name]
    with tempfile.TemporaryDirectory() as folder:
        flat, compressed = Path(folder, "flat"), Path(folder, "compressed")
        sizes = workload.write_shards(per_user, options.steps, flat, compressed)
        jobs = [
            functools.partial(run_tfra, workload, per_user, options.steps),
            functools.partial(run_zoo, workload, flat, False),
            functools.partial(run_zoo, workload, compressed, True),
            functools.partial(run_zoo, workload, compressed, True, "flat"),
        ]
        names = [f"{name}_{per_user}_{way}" for way in _WAYS]
        results = in_turn(dict(zip(names, jobs, strict=True)), options.rounds)
    return {way: median(results, one) for way, one in zip(_WAYS, names, strict=True)} | {
        "vs_tfra": ratio(results, names[2], names[0]),
        "flat_store_vs_tfra": ratio(results, names[3], names[0]),
        "vs_flat": ratio(results, names[2], names[1]),
        "bytes_vs_flat": round(sizes[0] / sizes[1], 2),
    }


def run(options: Options) -> dict[str, Any]:
    by_size = {
        name: {per_user: measure(name, per_user, options) for per_user in options.per_user}
        for name in WORKLOADS
    }
    figures: dict[str, Any] = {}
    if HEADLINE in options.per_user:
        for name, measured in by_size.items():
            ratios = ("vs_tfra", "flat_store_vs_tfra", "vs_flat")
            figures |= {f"{name}_{one}": measured[HEADLINE][one] for one in ratios}
        figures["bytes_vs_flat"] = by_size["pooled"][HEADLINE]["bytes_vs_flat"]
    figures |= ranking.run(options.rounds)
    return figures | (real_logs.run(options.rounds) if options.real else {}) | by_size
