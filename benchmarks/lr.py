"""Logistic regression on generated samples of 40 skewed ids out of 300M, as whole processes that
read text and save a model: FTRL against Vowpal Wabbit, and OWL-QN against LIBLINEAR.

It needs `pip install '.[peers]'`, `apt install liblinear-tools`, and 10 GB of disk."""

import functools
import importlib.util
import json
import re
import shutil
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.harness import Figures, in_turn, median, ratio
from benchmarks.processes import timed, zoo_command
from benchmarks.sparse_samples import ID_RANGE, Chunk, chunks, write_text
from zoo.core.settings import Settings, setting

RATE, L2 = 0.1, 20  # Chosen on samples of another seed; both sides use them.
VW_BITS = 26  # The smallest table, and so the fastest, whose loss is within 0.001 of VW's best.
_TEST_SAMPLES = 300_000
_PEERS = ("vw", "liblinear")


@dataclass(frozen=True)
class Options(Settings):
    samples: int = setting(10_000_000, "For FTRL; OWL-QN gets a fifth of them.", minimum=1000)
    rounds: int = setting(3, "Runs of each contender; TFRA's store has a third of them.", minimum=1)
    peers: tuple[str, ...] = setting(_PEERS, "Which to compare with.", choices=_PEERS)


def run_ftrl(folder: Path, samples: int, store: str) -> Figures:
    with tempfile.TemporaryDirectory(dir=folder) as run:
        settings = {"learning_rate": RATE, "l2": L2, "store": store, "shuffle": False, "epochs": 1}
        done = zoo_command(
            "lr train", train=folder / "train.vw", format="vw", model_dir=run, **settings
        )
        scored = zoo_command("lr eval", model_dir=run, data=folder / "test.vw", store="flat")
    loss = json.loads(scored.out)["log_loss"]
    return {"samples_per_s": samples / done.seconds, "seconds": done.seconds, "loss": loss}


def run_vw(folder: Path, samples: int) -> Figures:
    vw, model = (sys.executable, "-m", "vowpalwabbit", "--loss_function=logistic"), folder / "model"
    settings = f"--ftrl --ftrl_alpha {RATE} --ftrl_beta 0.1 --l2 {L2} -b {VW_BITS} --quiet".split()
    done = timed(*vw, *settings, "-d", folder / "train.vw", "-f", model)
    scored = timed(*vw, "-t", "-i", model, "-d", folder / "test.vw")
    loss = float(re.findall(r"average loss = (\S+)", scored.out + scored.err)[0])
    return {"samples_per_s": samples / done.seconds, "seconds": done.seconds, "loss": loss}


def run_owlqn(folder: Path, samples: int, store: str) -> Figures:
    with tempfile.TemporaryDirectory(dir=folder) as run:
        problem = {"solver": "owlqn", "l1": 1, "l2": 0, "fit_intercept": False, "tolerance": 1e-4}
        data = {"train": folder / "train.svm", "format": "libsvm"}
        done = zoo_command("lr train", **data, **problem, model_dir=run, store=store)
    objective = json.loads(done.out)["objective"]
    return {"samples_per_s": samples / done.seconds, "seconds": done.seconds, "loss": objective}


def run_liblinear(folder: Path, samples: int) -> Figures:
    done = timed("liblinear-train", "-s", 6, "-c", 1, folder / "renumbered.svm", folder / "model")
    objective = float(re.findall(r"Objective value = (\S+)", done.out)[0])
    return {"samples_per_s": samples / done.seconds, "seconds": done.seconds, "loss": objective}


def write_renumbered(path: Path, samples: int) -> None:
    """LIBLINEAR's time and memory follow the largest id, so it gets ids without gaps, untimed."""
    used = np.zeros(ID_RANGE + 1, bool)
    for chunk in chunks(samples, 1):
        used[chunk.ids] = True
    numbers = np.cumsum(used, dtype=np.int32)
    write_text(path, (Chunk(numbers[ids], labels) for ids, labels in chunks(samples, 1)), "libsvm")


def _compare(ours: Any, peer: Any, name: str, rounds: int) -> dict[str, Any]:
    results = in_turn({"flat": functools.partial(ours, "flat"), name: peer}, rounds)
    results |= in_turn({"tfra": functools.partial(ours, "tfra")}, max(rounds // 3, 1))
    seconds = {one: median(results, one, "seconds") for one in results}
    return {
        f"vs_{name}": ratio(results, "flat", name),
        f"tfra_vs_{name}": round(seconds[name] / seconds["tfra"], 2),
        f"seconds_vs_{name}": seconds,
        f"loss_vs_{name}": {one: results[one][0]["loss"] for one in results},
    }


def _against_vw(folder: Path, options: Options) -> dict[str, Any]:
    write_text(folder / "train.vw", chunks(options.samples, 1), "vw")
    write_text(folder / "test.vw", chunks(_TEST_SAMPLES, 2), "vw")
    jobs = [functools.partial(job, folder, options.samples) for job in (run_ftrl, run_vw)]
    figures = _compare(jobs[0], jobs[1], "vw", options.rounds)
    losses = figures["loss_vs_vw"]
    return figures | {"loss_no_worse": losses["flat"] <= losses["vw"]}


def _against_liblinear(folder: Path, options: Options) -> dict[str, Any]:
    samples = options.samples // 5
    write_text(folder / "train.svm", chunks(samples, 1), "libsvm")
    write_renumbered(folder / "renumbered.svm", samples)
    jobs = [functools.partial(job, folder, samples) for job in (run_owlqn, run_liblinear)]
    figures = _compare(jobs[0], jobs[1], "liblinear", options.rounds)
    reached = figures["loss_vs_liblinear"]
    return figures | {"objective_within_0.1%": reached["flat"] <= 1.001 * reached["liblinear"]}


def run(options: Options) -> dict[str, Any]:
    found = {
        "vw": importlib.util.find_spec("vowpalwabbit"),
        "liblinear": shutil.which("liblinear-train"),
    }
    if not all(found[peer] for peer in options.peers):
        sys.exit(f"error: a peer is missing. {__doc__.splitlines()[-1]}")
    figures: dict[str, Any] = {}
    for peer in options.peers:
        with tempfile.TemporaryDirectory() as folder:
            figures |= (_against_vw if peer == "vw" else _against_liblinear)(Path(folder), options)
    return figures
