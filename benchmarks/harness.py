"""Runs contenders in turn, each in a fresh process, and compares them round by round."""

import contextlib
import math
import multiprocessing
import os
import statistics
import sys
import time
import warnings
from collections.abc import Callable, Mapping
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

Figures = dict[str, float]
Rounds = dict[str, list[Figures]]
# Some virtual machines keep all of a process's threads on one core. A run that used fewer cores
# than this is repeated with its threads bound to different ones, and the faster of the two counts.
_PACKED = 1.3
_spread = False
UNTIMED_STEPS = 5


def real_data() -> Path:
    return Path(os.environ.get("ZOO_DATA", Path(__file__).parents[2] / "shared/data"))


def use_onednn() -> None:
    """For a peer, before it loads TensorFlow, which turns it on for only some of the CPUs where it
    helps. zoo runs as its users get it."""
    assert "tensorflow" not in sys.modules
    os.environ["TF_ENABLE_ONEDNN_OPTS"] = "1"


def in_turn(contenders: Mapping[str, Callable[[], Figures]], rounds: int) -> Rounds:
    results: Rounds = {name: [] for name in contenders}
    for number in range(rounds):
        for name, contender in contenders.items():
            figures = _in_new_process(contender, spread=False)
            if figures.get("cores", _PACKED) < _PACKED:
                again = _in_new_process(contender, spread=True)
                figures = max(figures, again, key=lambda one: one["samples_per_s"])
            results[name].append(figures)
            shown = "  ".join(
                f"{key} {value:,.{0 if value > 999 else 4}f}" for key, value in figures.items()
            )
            print(f"round {number + 1}  {name:<24} {shown}", file=sys.stderr, flush=True)
    return results


def _in_new_process(contender: Callable[[], Figures], *, spread: bool) -> Figures:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(_run, contender, spread).result()


def _run(contender: Callable[[], Figures], spread: bool) -> Figures:
    global _spread
    _spread = spread
    warnings.simplefilter("ignore")
    return contender()


def _spread_threads() -> None:
    cores = sorted(os.sched_getaffinity(0))
    threads = sorted(int(task.name) for task in Path("/proc/self/task").iterdir())
    for number, thread in enumerate(threads[1:] if _spread else []):
        with contextlib.suppress(ProcessLookupError):
            os.sched_setaffinity(thread, {cores[number % len(cores)]})


def median(results: Rounds, name: str, figure: str = "samples_per_s") -> float:
    value = statistics.median(figures[figure] for figures in results[name])
    return round(value) if value > 999 else round(value, 4)


def ratio(results: Rounds, ours: str, *peers: str) -> float:
    """The median, over the rounds, of our speed over that of the fastest peer in that round."""
    ours_speeds, *peer_speeds = (
        [one["samples_per_s"] for one in results[n]] for n in (ours, *peers)
    )
    return round(float(np.median(np.array(ours_speeds) / np.max(peer_speeds, axis=0))), 2)


def steady_fit(model: Any, data: Any, batch: int, **options: Any) -> Figures:
    """Times one `fit` from its fifth step on, which leaves tracing out of a short run.

    The rows that zoo still holds in its caches at the end are written to TFRA within that time.
    """
    from zoo.engine.callback import Callback

    marks: list[tuple[int, float, float]] = []

    def wait_for_room() -> None:
        """The peers' tables are made before the clock starts, too."""
        for table in getattr(model, "tables", ()):
            table.wait_for_room()

    class Mark(Callback):
        def steps_until_due(self) -> float:
            return math.inf if marks else UNTIMED_STEPS - self.state.step

        def on_train_batch_end(self, step: int, logs: Any = None) -> None:
            if step + 1 >= UNTIMED_STEPS:
                if not marks:
                    wait_for_room()  # Without `expected_rows`, `fit` has only just asked for it.
                    _spread_threads()
                seen = self.state.tally.loss.samples if hasattr(model, "fit_state") else None
                marks.append((seen or (step + 1) * batch, time.perf_counter(), time.process_time()))

    wait_for_room()
    history = model.fit(data, verbose=0, callbacks=[Mark()], **{"epochs": 1} | options)
    samples, seconds, busy = np.subtract(marks[-1], marks[0])
    began = time.perf_counter(), time.process_time()
    for table in getattr(model, "tables", ()):
        table.write_back()
    seconds, busy = seconds + time.perf_counter() - began[0], busy + time.process_time() - began[1]
    loss = float(history.history["loss"][-1])
    return {"samples_per_s": samples / seconds, "cores": busy / seconds, "loss": loss}


def skewed_ranks(random: np.random.RandomState, size: int, shape: Any, skew: float) -> np.ndarray:
    """Ranks below `size`, with a frequency that falls as rank^-skew."""
    power = 1 - skew
    ranks = (random.random_sample(shape) * ((size + 1) ** power - 1) + 1) ** (1 / power)
    return np.minimum(ranks.astype(np.int64) - 1, size - 1)
