"""Event time. A row knows only the step of its last use, so the clock remembers when steps were."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from zoo.data.times import parse_times

_SAMPLED = 15
_TICKS_PER_LIFE = 64


@dataclass
class EventClock:
    now: float | None = None
    ticks: list[list[float]] = field(default_factory=list)  # Steps, each with its time.

    def advance(self, step: int, cells: np.ndarray, lives: list[float]) -> None:
        now = self._see(cells)
        if not self.ticks or now >= self.ticks[-1][1] + min(lives) / _TICKS_PER_LIFE:
            self.tick(step, lives)

    def stretch(self, cells: np.ndarray) -> None:
        """For steps that come in any order: the last tick takes the latest time of all since."""
        self.ticks = self.ticks or [[0, 0]]
        self.ticks[-1][1] = self._see(cells)

    def tick(self, step: int, lives: list[float]) -> None:
        now = self.now or 0
        self.ticks.append([step, now])
        while len(self.ticks) > 2 and self.ticks[1][1] < now - 2 * max(lives):
            del self.ticks[0]

    def _see(self, cells: np.ndarray) -> float:
        """By the median, so that one wrong time cannot expire everything. It never goes back."""
        sampled = cells[np.linspace(0, len(cells) - 1, _SAMPLED).astype(int)]
        times = parse_times(pd.Series(sampled, name="--time"))
        if times.dtype.kind == "M":
            times = (times - np.datetime64(0, "s")) / np.timedelta64(1, "s")
        time = float(np.median(times))
        self.now = time if self.now is None else max(self.now, time)
        return self.now

    def last_step_before(self, life: float, shortest_life: float) -> int:
        """The last step that is surely more than `life` ago, or -1."""
        limit = (self.now or 0) - life - shortest_life / _TICKS_PER_LIFE
        pairs = zip(self.ticks, self.ticks[1:], strict=False)
        return max((int(step) - 1 for (_, time), (step, _) in pairs if time <= limit), default=-1)
