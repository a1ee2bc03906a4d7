"""`zoo lr train --follow` on a generated drifting stream, with and without admission and expiry.

Each of 8 features draws half of its ids from a lasting, skewed set, and half from an equally skewed
set in which each id gives its place to a new one after 5M samples."""

import json
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import csv

from benchmarks.harness import skewed_ranks
from zoo.core.settings import Settings, setting

FEATURES = [f"f{number}_id" for number in range(8)]
FILE_SAMPLES, BATCH = 500_000, 50_000
_LASTING, _PASSING, _SKEW = 1_000_000, 1_000_000, 1.05
_LIFE = 5_000_000  # Samples for which a passing id keeps its rank.


@dataclass(frozen=True)
class Options(Settings):
    samples: int = setting(50_000_000, "In the stream.", minimum=4 * FILE_SAMPLES)
    admit_count: int = setting(3, "Of the bounded run.", minimum=1)
    expire_samples: int = setting(5_000_000, "Of the bounded run.", minimum=BATCH)
    store: str = setting("tfra", "Where the rows live.", choices=["tfra", "flat"])
    seed: int = setting(0, "Of the stream.", minimum=0)


def _write_file(path: Path, first: int, seed: int) -> None:
    random, columns = np.random.RandomState([seed, first]), {}
    now, logits = first + np.arange(FILE_SAMPLES), np.full(FILE_SAMPLES, -1.2)
    for number, name in enumerate(FEATURES):
        ranks = skewed_ranks(random, _LASTING, FILE_SAMPLES, _SKEW)
        generation = 1 + (now + ranks * 2654435761 % _LIFE) // _LIFE  # Each rank turns at its time.
        columns[name] = ranks + _PASSING * generation * (random.random_sample(FILE_SAMPLES) < 0.5)
        logits += 0.6 * np.sin(columns[name] * (1.7 + number) + seed)
    labels = random.random_sample(FILE_SAMPLES) < 1 / (1 + np.exp(-logits))
    csv.write_csv(pa.table({"click": labels.astype(np.int8), **columns}), path)


def _follow(stream: Path, run: Path, **flags: object) -> list[dict[str, Any]]:
    """Each file's report, with the process's memory at that moment."""
    flags |= {"train": stream, "model_dir": run, "batch_size": BATCH, "shuffle": False}
    command = [sys.executable, "-m", "zoo", "lr", "train", "--follow", "--idle_seconds=0"]
    command += ["--settle_seconds=0", *(f"--{name}={value}" for name, value in flags.items())]
    reports = []
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        for line in process.stdout or ():
            pages = int(Path(f"/proc/{process.pid}/statm").read_text().split()[1])
            reports.append(json.loads(line) | {"gib": pages * 4096 / 2**30})
    if process.returncode:
        raise RuntimeError(f"{' '.join(command)} failed")
    return reports[:-1]


def run(options: Options) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as name:
        folder, stream = Path(name), Path(name, "stream")
        stream.mkdir()
        for first in range(0, options.samples, FILE_SAMPLES):
            _write_file(stream / f"{first:012}.csv", first, options.seed)
        limits = {
            "admit_count": options.admit_count,
            "expire_steps": options.expire_samples // BATCH,
        }
        bounded = _follow(stream, folder / "bounded", store=options.store, **limits)
        unbounded = _follow(stream, folder / "unbounded", store="flat")
    half = len(bounded) // 2

    def growth(reports: list[dict[str, Any]], figure: str) -> float:
        """The second half's largest over the level before it: the mean of four files."""
        level = np.mean([one[figure] for one in reports[max(half - 4, 0) : half]])
        return round(max(one[figure] for one in reports[half:]) / level, 3)

    areas = [np.mean([one["auc"] for one in reports[half:]]) for reports in (bounded, unbounded)]
    return {
        "memory_growth": growth(bounded, "gib"),
        "rows_growth": growth(bounded, "rows"),
        "rows_kept": round(max(one["rows"] for one in bounded[half:]) / unbounded[-1]["rows"], 4),
        "auc_lost": round(areas[1] - areas[0], 5),
        "auc": [round(area, 4) for area in areas],
        "rows": [bounded[-1]["rows"], unbounded[-1]["rows"]],
        "gib": [round(reports[-1]["gib"], 2) for reports in (bounded, unbounded)],
    }
