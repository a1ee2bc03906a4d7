"""Logistic regression at full size, from shards of generated samples with 40 skewed ids out of
300M: a pass of FTRL on each store, `rank` on the same ids, OWL-QN's passes, and 300M distinct ids.

It needs 18 GiB of memory and 15 GB of disk."""

import functools
import json
import statistics
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

import zoo
from benchmarks.harness import Figures, in_turn, median, ratio
from benchmarks.processes import zoo_command
from benchmarks.sparse_samples import FIELDS, SCHEMA, chunks, write_shards
from zoo.core.settings import Settings, setting

BATCH = 50_000
_PASSES = 6


@dataclass(frozen=True)
class Options(Settings):
    samples: int = setting(
        15_000_000, "In the job; half as many hold the distinct ids.", minimum=1000
    )
    rounds: int = setting(1, "Runs of each timed job.", minimum=1)


def run_pass(shards: Path, samples: int, name: str, store: str) -> Figures:
    """The whole `fit` of a new model, its tracing included."""
    model = getattr(zoo.models, name)(SCHEMA, store=store, expected_rows=int(5 * samples))
    ends: list[float] = []
    mark = zoo.keras.callbacks.LambdaCallback(
        on_batch_end=lambda batch, logs: ends.append(time.perf_counter())
    )
    began = time.perf_counter()
    history = model.fit(shards, batch_size=BATCH, epochs=1, verbose=0, callbacks=[mark]).history
    seconds = time.perf_counter() - began
    figures = {"seconds": seconds, "loss": history["loss"][0], "rows": model.num_rows}
    return {
        "samples_per_s": samples / seconds,
        "longest_step": max(np.diff(ends, prepend=ends[0])),
    } | figures


def run_owlqn(shards: Path, samples: int) -> Figures:
    """A pass is the gradient and all of the solver's own work."""
    model, ends = zoo.models.LogisticRegression(SCHEMA, solver="owlqn", store="flat"), []
    mark = zoo.keras.callbacks.LambdaCallback(
        on_epoch_end=lambda epoch, logs: ends.append(time.perf_counter())
    )
    began = time.perf_counter()
    model.fit(
        shards,
        batch_size=BATCH,
        epochs=model.settings.solver_history + _PASSES,
        verbose=0,
        callbacks=[mark],
    )
    seconds = statistics.median(np.diff(ends[-_PASSES:]))
    return {"samples_per_s": samples / seconds, "seconds_to_first_pass": ends[0] - began}


def run_distinct(folder: Path, samples: int) -> Figures:
    """The command, with its checkpoint, on samples in which no id comes twice."""
    write_shards(folder / "distinct", chunks(samples, 1, distinct=True))
    flags = {"train": folder / "distinct", "model_dir": folder / "run", "batch_size": BATCH}
    done = zoo_command("lr train", **flags, store="flat")
    (manifest,) = folder.glob("run/checkpoints/*/checkpoint.json")
    rows = json.loads(manifest.read_text())["tables"]["1"]["rows"]
    if rows < samples * FIELDS:
        raise RuntimeError(f"the checkpoint has {rows:,} rows for {samples * FIELDS:,} ids")
    return {"rows": rows, "peak_gib": done.peak_gib, "seconds": done.seconds}


def run(options: Options) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        job = Path(folder), options.samples
        write_shards(job[0], chunks(options.samples, 1))
        contenders = {
            "flat": functools.partial(run_pass, *job, "LogisticRegression", "flat"),
            "rank": functools.partial(run_pass, *job, "Ranker", "flat"),
            "tfra": functools.partial(run_pass, *job, "LogisticRegression", "tfra"),
            "owlqn": functools.partial(run_owlqn, *job),
        }
        results = in_turn(contenders, options.rounds)
    with tempfile.TemporaryDirectory() as folder:
        distinct = functools.partial(run_distinct, Path(folder), options.samples // 2)
        results |= in_turn({"distinct": distinct}, 1)
    return {
        "pass_seconds": median(results, "flat", "seconds"),
        "pass_seconds_tfra": median(results, "tfra", "seconds"),
        "longest_step_seconds": median(results, "flat", "longest_step"),
        "pass_rows": median(results, "flat", "rows"),
        "rank_of_lr": ratio(results, "rank", "flat"),
        "owlqn_samples_per_s": median(results, "owlqn"),
        "distinct_ids": median(results, "distinct", "rows"),
        "peak_gib": median(results, "distinct", "peak_gib"),
    }
