"""Runs contenders in turn, each in a fresh process, and compares them round by round."""

import multiprocessing
import os
import statistics
import sys
import time
import warnings
from collections.abc import Callable, Mapping
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import numpy as np

Figures = dict[str, float]
Rounds = dict[str, list[Figures]]


def in_turn(contenders: Mapping[str, Callable[[], Figures]], rounds: int) -> Rounds:
    # TensorFlow turns oneDNN on for few CPUs, but the peers are faster with it on others too.
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
    results: Rounds = {name: [] for name in contenders}
    for number in range(rounds):
        for name, contender in contenders.items():
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                figures = process.submit(_quietly, contender).result()
            results[name].append(figures)
            shown = "  ".join(
                f"{key} {value:,.{0 if value > 999 else 4}f}" for key, value in figures.items()
            )
            print(f"round {number + 1}  {name:<24} {shown}", file=sys.stderr, flush=True)
    return results


def _quietly(contender: Callable[[], Figures]) -> Figures:
    warnings.simplefilter("ignore")
    return contender()


def median(results: Rounds, name: str, figure: str = "samples_per_s") -> float:
    value = statistics.median(figures[figure] for figures in results[name])
    return round(value) if value > 999 else round(value, 4)


def ratio(results: Rounds, ours: str, *peers: str) -> float:
    """The median, over the rounds, of our speed over that of the fastest peer in that round."""
    ours_speeds, *peer_speeds = (
        [one["samples_per_s"] for one in results[n]] for n in (ours, *peers)
    )
    return round(float(np.median(np.array(ours_speeds) / np.max(peer_speeds, axis=0))), 2)


def timed_fit(model: Any, warm_up: Any, data: Any, samples: int, **options: Any) -> Figures:
    """Times one whole `fit`, after a short one on other samples has traced the step."""
    model.fit(warm_up, verbose=0, **options)
    start, busy = time.perf_counter(), time.process_time()
    history = model.fit(data, verbose=0, **options)
    seconds = time.perf_counter() - start
    return {
        "samples_per_s": samples / seconds,
        "cores": (time.process_time() - busy) / seconds,
        "loss": float(history.history["loss"][-1]),
    }


def skewed_ranks(random: np.random.RandomState, size: int, shape: Any, skew: float) -> np.ndarray:
    """Ranks below `size`, with a frequency that falls as rank^-skew."""
    power = 1 - skew
    ranks = (random.random_sample(shape) * ((size + 1) ** power - 1) + 1) ** (1 / power)
    return np.minimum(ranks.astype(np.int64) - 1, size - 1)
