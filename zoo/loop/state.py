"""What a running `fit` shows its callbacks, as `model.fit_state`."""

import dataclasses
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from zoo.data.units import Position
from zoo.loop.metrics import ScoreHistogram


class MeanLoss:
    """The mean over samples. Python's floats are doubles, so small terms keep counting."""

    def __init__(self) -> None:
        self.total, self.samples = 0.0, 0

    def add(self, batch_mean: float, samples: int) -> None:
        self.total += float(batch_mean) * samples
        self.samples += samples

    @property
    def value(self) -> float:
        return self.total / self.samples if self.samples else float("nan")


@dataclass
class EpochTally:
    loss: MeanLoss = field(default_factory=MeanLoss)
    scores: ScoreHistogram = field(default_factory=ScoreHistogram)
    moved: float = 0.0  # How far the rows have moved.
    waited: float = 0.0  # Seconds spent waiting for input.
    seconds: float = 0.0
    _timed_samples: int = 0
    _last_step_ended: float | None = None

    def time_step(self, samples: int, arrived: float) -> None:
        """Leaves out an epoch's first step, which pays for tracing and for filling the pipeline."""
        now = time.perf_counter()
        if self._last_step_ended is not None:
            self.waited += arrived - self._last_step_ended
            self.seconds += now - self._last_step_ended
            self._timed_samples += samples
        self._last_step_ended = now

    @property
    def samples_per_second(self) -> float:
        return self._timed_samples / self.seconds


@dataclass
class FitState:
    """A callback may resume a run by calling `restore` in `on_train_begin`."""

    epoch: int
    step: int = 0  # Steps done in this epoch.
    position: Position = field(default_factory=Position)
    tally: EpochTally = field(default_factory=EpochTally)
    is_solving: bool = False  # A full-batch solver has more passes to come.
    resumed_tally: EpochTally | None = None
    # On a cluster, it waits for the running tasks. Only then do the model and `position` agree.
    settle: Callable[[], None] = field(default=lambda: None, repr=False)

    def tally_so_far(self) -> dict[str, np.ndarray]:
        """For a checkpoint within an epoch, whose metrics then cover all of it."""
        counts, loss = self.tally.scores.counts(), self.tally.loss
        used, sums = np.flatnonzero(counts), [loss.total, loss.samples, self.tally.moved]
        return {"sums": np.array(sums), "cells": used, "counts": counts[used]} if self.step else {}

    def bookmark(self) -> dict[str, Any]:
        return {"epoch": self.epoch, "step": self.step, "data": dataclasses.asdict(self.position)}

    def restore(self, bookmark: dict[str, Any], so_far: Mapping[str, np.ndarray]) -> None:
        if so_far:
            tally = self.resumed_tally = EpochTally()
            tally.loss.total, samples, tally.moved = so_far["sums"].tolist()
            tally.loss.samples = int(samples)
            tally.scores.counts()[so_far["cells"]] = so_far["counts"]
        self.epoch, self.step = bookmark["epoch"], bookmark["step"]
        self.position = Position(**bookmark["data"])
