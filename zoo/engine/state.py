"""What a running `fit` shows its callbacks, as `model.fit_state`."""

import dataclasses
import time
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from zoo.core.settings import Json
from zoo.data.units import Position
from zoo.tasks.tallies import Arrays, ScoreTally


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
    scores: ScoreTally
    loss: MeanLoss = field(default_factory=MeanLoss)
    moved: float = 0.0  # How far the rows have moved.
    waited: float = 0.0  # Seconds spent waiting for input.
    seconds: float = 0.0
    _timed_samples: int = 0
    _last_step_ended: float | None = None

    def time_step(self, samples: int, arrived: float, waited_within: float) -> None:
        """Leaves out an epoch's first step, which pays for tracing and for filling the pipeline."""
        now = time.perf_counter()
        if self._last_step_ended is not None:
            self.waited += arrived - self._last_step_ended + waited_within
            self.seconds += now - self._last_step_ended
            self._timed_samples += samples
        self._last_step_ended = now

    @property
    def samples_per_second(self) -> float:
        return self._timed_samples / self.seconds


@dataclass
class FitState:
    """How far the loop has come. Only the loop changes it."""

    epoch: int
    tally: EpochTally
    position: Position
    step: int = 0  # Steps done in this epoch.
    waited_in_step: float = 0.0  # Seconds, for input within the last burst of steps.
    # On a cluster, it waits for the running jobs. Only then do the model and `position` agree.
    flush: Callable[[], None] = field(default=lambda: None, repr=False)

    def bookmark(self) -> Json:
        return {"epoch": self.epoch, "step": self.step, "data": dataclasses.asdict(self.position)}

    def tally_so_far(self) -> Arrays:
        """For a checkpoint within an epoch, whose metrics then cover all of it."""
        sums = np.array([self.tally.loss.total, self.tally.loss.samples, self.tally.moved])
        return {"sums": sums, **self.tally.scores.state()} if self.step else {}

    @classmethod
    def at(cls, bookmark: Json, tally: EpochTally, so_far: Arrays) -> "FitState":
        if so_far:
            tally.loss.total, samples, tally.moved = so_far["sums"].tolist()
            tally.loss.samples = int(samples)
            tally.scores.restore(so_far)
        return cls(bookmark["epoch"], tally, Position(**bookmark["data"]), bookmark["step"])
