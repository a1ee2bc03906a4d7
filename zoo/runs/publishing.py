"""`train --publish`: a version, and then deltas, while the run goes on."""

import logging
import time

import tensorflow as tf

from zoo.artifacts.publishing import Publisher
from zoo.core.errors import InputError
from zoo.engine.callback import Callback
from zoo.models.base import Model
from zoo.runs.history import KeepHistory
from zoo.runs.settings import TrainSettings
from zoo.tasks.scored import Logs

log = logging.getLogger(__name__)


class KeepPublishing(Callback):
    model: Model

    def __init__(self, settings: TrainSettings, history: KeepHistory) -> None:
        super().__init__()
        self._settings, self._history = settings, history
        self._folder = Publisher(settings.publish) if settings.publish else None
        self._published_at, self._published_step = time.monotonic(), 0

    def on_train_batch_end(self, batch: int, logs: Logs) -> None:
        if not self.model.is_relearning:
            self.publish_if_due()

    def on_epoch_end(self, epoch: int, logs: Logs) -> None:
        if not self._settings.follow:
            self.publish_if_due()

    def publish_if_due(self) -> None:
        if time.monotonic() - self._published_at >= self._settings.publish_seconds:
            try:
                self.publish()
            except (InputError, OSError, tf.errors.OpError) as error:  # Training is worth more.
                log.warning("warning: publishing failed, and will be tried again: %s", error)
                self._published_at = time.monotonic()

    def publish(self) -> None:
        chosen = self._settings
        if not self._folder or self.model.steps == self._published_step:
            return
        with self._history.doing("publishing"):
            path = self.model.publish(
                chosen.publish,
                delta=self._folder.deltas_so_far() < chosen.deltas_per_version,
                precision=chosen.precision,
                drop_below=chosen.drop_below,
            )
            self._folder.prune(chosen.keep_versions)
        log.info("Published step %d as %s", self.model.steps, path)
        self._published_at, self._published_step = time.monotonic(), self.model.steps
        if self.model.solver.is_averaging:  # Then the epoch's end changes the model without a step.
            self._published_step = 0
