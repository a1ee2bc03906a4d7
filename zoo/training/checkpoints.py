"""When a run saves, which epoch it keeps, and when it has gone on long enough."""

import logging
import time
from typing import Any

import tf_keras as keras

from zoo.artifacts.model_dir import ModelDir
from zoo.training.settings import RunSettings

log = logging.getLogger(__name__)


class KeepCheckpoints(keras.callbacks.Callback):
    def __init__(self, run: ModelDir, settings: RunSettings, patience: int = 1) -> None:
        super().__init__()
        self._supports_tf_logs = True
        self._run, self._settings, self._patience = run, settings, patience
        self._saved_at = time.monotonic()

    def on_train_begin(self, logs: Any = None) -> None:
        if steps := self._run.steps():
            log.info("Resuming from step %d", steps[-1])
            self.model.resume_from(self._run.checkpoint(steps[-1]))
            self._stop_if_past_best(self.model.fit_state.epoch)

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        overdue = time.monotonic() - self._saved_at >= self._settings.checkpoint_seconds
        if overdue or self.model.steps % self._settings.checkpoint_steps == 0:
            self._save()

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        if self.model.fit_state.is_solving:
            return
        best, by = self._run.read().get("best"), self.model.best_by
        validation = {name: value for name, value in logs.items() if name.startswith("val_")}
        sign = 1 if by == "val_loss" else -1
        is_best = validation and (not best or sign * validation[by] < sign * best[by])
        entries = {}
        if is_best:
            entries["best"] = {"step": self.model.steps, "epoch": epoch + 1, **validation}
        if is_best or not best:
            entries["figures"] = self._run.read().get("figures", {}) | self.model.reported(logs)
        self._save(**entries)
        self._stop_if_past_best(epoch + 1)

    def _save(self, **entries: Any) -> None:
        self.model.save(self._run.checkpoint(self.model.steps))
        self._run.update(**entries)
        self._run.prune()
        self._saved_at = time.monotonic()

    def _stop_if_past_best(self, epochs_done: int) -> None:
        best = self._run.read().get("best")
        if best and epochs_done - best["epoch"] >= self._patience:
            log.info(
                "%s has stopped improving; keeping epoch %d", self.model.best_by, best["epoch"]
            )
            self.model.stop_training = True
