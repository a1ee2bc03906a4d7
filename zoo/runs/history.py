"""Notes how a run goes: its curves, and where the time went."""

import logging
import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from zoo.artifacts.history import Point, RunHistory
from zoo.artifacts.model_dir import ModelDir
from zoo.core.errors import DamagedError
from zoo.core.files import find_files
from zoo.engine.callback import Callback
from zoo.models.rows import RowModel
from zoo.tasks.scored import Logs

log = logging.getLogger(__name__)
_MOST_POINTS, _SECONDS_BETWEEN_SAVES = 400, 30
_START, _INPUT, _STEPS, _VALIDATION = "start-up", "waiting for input", "steps", "validation"


class KeepHistory(Callback):
    """Its clock starts when it is made. It is saved with each checkpoint, and between them."""

    model: RowModel

    def __init__(self, run: ModelDir, valid: tuple[str, ...] = (), *, follows: bool = False):
        super().__init__()
        self._run, self._valid, self._follows = run, valid, follows
        self._history, self._activity = RunHistory(), _START
        self._since = self._saved_at = time.monotonic()
        self._calls, self._stride = 0, 1

    def go_on_from(self, step: int | None) -> None:
        """Forgets the steps that a resumed run takes again, though not the time that they took."""
        try:
            self._history = RunHistory() if step is None else RunHistory.of(self._run)
        except DamagedError as error:
            log.warning("warning: %s; the report's curves start again here", error)
        kept, step = self._history, step or 0
        kept.points = [one for one in kept.points if one["step"] <= step]
        kept.epochs = [one for one in kept.epochs if one["step"] <= step]
        files = find_files(self._valid) if self._valid else []
        self._history.valid = [str(f.absolute() if isinstance(f, Path) else f) for f in files]
        self._stride = _mean_gap(self._history.points)

    @contextmanager
    def doing(self, activity: str) -> Iterator[None]:
        before = self._activity
        self._switch(activity)
        try:
            yield
        finally:
            self._switch(before)

    def save(self) -> None:
        self._switch(self._activity)
        self._history.save(self._run)
        self._saved_at = time.monotonic()

    def steps_until_due(self) -> float:
        points = self._history.points
        return max(points[-1]["step"] + self._stride - self.model.steps, 1) if points else 1

    def on_train_batch_begin(self, batch: int, logs: Logs) -> None:
        if self._calls or self.model.executor.cluster:  # The first step is mostly tracing.
            self._switch(_STEPS)

    def on_train_batch_end(self, batch: int, logs: Logs) -> None:
        if self._calls and (waited := self.state.waited_in_step):
            self._history.seconds[_INPUT] = self._history.seconds.get(_INPUT, 0.0) + waited
            self._since += waited
        self._calls += 1
        self._switch(_STEPS if self.model.executor.cluster else _INPUT)  # A chief waits for steps.
        points = self._history.points
        if not points or self.model.steps >= points[-1]["step"] + self._stride:
            self._add(self._point())

    def on_test_begin(self, logs: Logs) -> None:
        self._switch(_VALIDATION)

    def on_epoch_end(self, epoch: int, logs: Logs) -> None:
        point, epochs = self._point(), self._history.epochs
        metrics = {n: one for n, one in logs.items() if isinstance(one, int | float)}
        number = epochs[-1]["epoch"] + 1 if epochs and self._follows else epoch + 1
        self._add(point)
        epochs.append({**point, "epoch": number, "metrics": metrics})
        _thin(epochs, "epoch")
        if epoch == 0:  # Later, a sample has been trained on before it is scored.
            self._history.scores = self.state.tally.scores.coarse()
        self._switch(_INPUT if self._follows else "starting epochs")

    def on_train_end(self, logs: Logs) -> None:
        if not self._follows:
            self.save()

    def _point(self) -> Point:
        loss, epochs = self.state.tally.loss, self._history.epochs
        return {
            "step": self.model.steps,
            "samples": loss.samples + (epochs[-1]["samples"] if epochs else 0),
            "loss": loss.total + (epochs[-1]["loss"] if epochs else 0),
            "rows": self.model.num_rows,
        }

    def _add(self, point: Point) -> None:
        points = self._history.points
        if points and points[-1]["step"] == point["step"]:
            points.pop()
        points.append(point)
        if _thin(points, "step"):
            self._stride = _mean_gap(points)
        if time.monotonic() - self._saved_at > _SECONDS_BETWEEN_SAVES and self._run.has_run:
            try:
                self.save()
            except OSError:  # The next checkpoint will say why.
                self._saved_at = time.monotonic()

    def _switch(self, activity: str) -> None:
        now, seconds = time.monotonic(), self._history.seconds
        seconds[self._activity] = seconds.get(self._activity, 0.0) + now - self._since
        self._activity, self._since = activity, now


def _mean_gap(points: list[Point]) -> int:
    return math.ceil((points[-1]["step"] - points[0]["step"] + 1) / len(points)) if points else 1


def _thin(points: list, axis: str) -> bool:
    """Leaves about half, evenly spread. They hold sums so far, so no sample's loss is lost."""
    if len(points) <= _MOST_POINTS:
        return False
    first, width = points[0][axis], 2 * (points[-1][axis] - points[0][axis]) / _MOST_POINTS
    points[:] = {math.ceil((one[axis] - first) / (width or 1)): one for one in points}.values()
    return True
