"""When a run saves, which epoch it keeps, and when it has gone on long enough."""

import copy
import logging
import math
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager

import tf_keras as keras

from zoo.artifacts.checkpoint import Checkpoint, first_whole
from zoo.artifacts.model_dir import ModelDir
from zoo.core.errors import Stopped, TrainingError
from zoo.core.memory import container_limit, out_of_memory, own_bytes
from zoo.core.settings import Json
from zoo.engine.callback import Callback
from zoo.models.rows import RowModel
from zoo.runs.history import KeepHistory
from zoo.runs.profile import Profile
from zoo.runs.settings import RunSettings
from zoo.tasks.scored import Logs

log = logging.getLogger(__name__)
_SAFE_SHARE = 0.97  # Of a container's memory. A checkpoint needs a little more.


class KeepCheckpoints(Callback):
    """Make it with the run locked.

    `notes` go into each checkpoint, and from there into the run's record. So after a crash between
    the two, or a fall back to an earlier checkpoint, the record agrees with the model again.
    """

    model: RowModel

    def __init__(
        self, run: ModelDir, settings: RunSettings, history: KeepHistory, patience: int | None
    ) -> None:
        """Without a `patience`, an epoch's end is nothing special."""
        super().__init__()
        self._run, self._settings, self.history = run, settings, history
        self._patience = patience
        self._saved_at, self._signal = time.monotonic(), 0
        self._used = 0  # Bytes of memory, after the last step.
        self.resumed = self._latest_whole()
        self._saved_step = self.resumed.about["steps"] if self.resumed else None
        history.go_on_from(self._saved_step)
        self._checked_step = math.inf  # Until training begins.
        self.notes: Json = {"best": None, "figures": {}}
        if self.resumed:
            recorded = {name: run.read().get(name, self.notes[name]) for name in self.notes}
            self.notes = self.resumed.about.get("notes") or recorded
            run.update(best=self.notes["best"], figures=self.notes["figures"])
            log.info("Resuming from step %d", self._saved_step)
        self._saved_notes = copy.deepcopy(self.notes)

    def _latest_whole(self) -> Checkpoint | None:
        if not (paths := [self._run.checkpoint(step) for step in reversed(self._run.steps())]):
            return None
        checkpoint = first_whole(paths)
        for damaged in paths[: paths.index(checkpoint.path)]:
            self._run.set_aside(damaged)
        return checkpoint

    @contextmanager
    def watching(self) -> Iterator[list[keras.callbacks.Callback]]:
        """Yields the callbacks of a run."""
        with self._catching_signals(), closing(Profile(self._run.path / "profile")) as profile:
            yield [self.history, *[profile] * self._settings.profile, self]

    @contextmanager
    def _catching_signals(self) -> Iterator[None]:
        """The first SIGTERM or Ctrl-C waits for the step to end and be saved. A second does not."""

        def note(number: int, frame: object) -> None:
            if self._signal:
                raise Stopped(number)
            self._signal = number

        is_main = threading.current_thread() is threading.main_thread()
        usual = {n: signal.signal(n, note) for n in (signal.SIGINT, signal.SIGTERM) if is_main}
        try:
            yield
        finally:
            for number, handler in usual.items():
                signal.signal(number, handler)

    def on_train_begin(self, logs: Logs) -> None:
        self._stop_if_past_best(self.state.epoch)
        self._checked_step = self.model.steps

    def steps_until_due(self) -> float:
        every = self._settings.checkpoint_steps
        return every - self.model.steps % every

    def on_train_batch_end(self, batch: int, logs: Logs) -> None:
        self.save_if_due()
        if self._is_near_memory_limit():
            self.save_if_changed()
            raise TrainingError(
                f"step {self.model.steps} is saved, as the next would run {out_of_memory()}"
            )

    def _is_near_memory_limit(self) -> bool:
        """Whether a few more steps like the last would have the container killed."""
        if not (limit := container_limit()):
            return False
        before, self._used = self._used, own_bytes()
        growth = self._used - (before or self._used)
        return growth > 0 and self._used + min(2 * growth, limit / 10) > _SAFE_SHARE * limit

    def save_if_due(self) -> None:
        steps, chosen = self.model.steps, self._settings
        overdue = time.monotonic() - self._saved_at >= chosen.checkpoint_seconds
        # A cluster's steps come in bunches, which may pass over the round number.
        is_round = steps // chosen.checkpoint_steps > self._checked_step // chosen.checkpoint_steps
        self._checked_step = steps
        if self._signal or overdue or is_round:
            self.save_if_changed()
        if self._signal:
            log.info("Saved step %d; the same command goes on from there.", self.model.steps)
            raise Stopped(self._signal)

    def save_if_changed(self) -> None:
        self.model.flush()
        if (self.model.steps, self.notes) != (self._saved_step, self._saved_notes):
            self._save()

    def on_usable_epoch(self, epoch: int, logs: Logs) -> None:
        if not self._patience:
            return
        best, by = self.notes["best"], self.model.task.best_by
        validation = {name: value for name, value in logs.items() if name.startswith("val_")}
        sign = 1 if by == "val_loss" else -1
        is_best = validation and (not best or sign * validation[by] < sign * best[by])
        if is_best:
            self.notes["best"] = {"step": self.model.steps, "epoch": epoch + 1, **validation}
        if is_best or not best:
            self.notes["figures"] |= self.model.solver.summary(logs, epoch)
            self.notes["figures"] |= {name: logs[name] for name in logs if "staleness" in name}
        self._save()
        self._stop_if_past_best(epoch + 1)

    def _save(self) -> None:
        path = self._run.checkpoint(self.model.steps)
        try:
            with self.history.doing("checkpoints"):
                self.history.save()
                self.model.write(path, self.notes)
        except OSError as error:
            cause = str(error) if "cannot write" in str(error) else f"cannot write {path} ({error})"
            raise OSError(f"{cause}; the earlier checkpoints are whole") from None
        # Within a later epoch, the other commands are better off with the end of the one before.
        whole = self._run.read().get("whole") if self.model.is_relearning else self.model.steps
        self._run.update(best=self.notes["best"], figures=self.notes["figures"], whole=whole)
        self._run.prune(self._settings.keep_checkpoints)
        self._saved_at, self._saved_step = time.monotonic(), self.model.steps
        self._checked_step = self._saved_step
        self._saved_notes = copy.deepcopy(self.notes)

    def _stop_if_past_best(self, epochs_done: int) -> None:
        best = self.notes["best"]
        if best and self._patience and epochs_done - best["epoch"] >= self._patience:
            log.info(
                "%s has stopped improving; keeping epoch %d", self.model.task.best_by, best["epoch"]
            )
            self.model.stop_training = True
