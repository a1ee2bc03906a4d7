"""`train --publish`: a version, and then deltas, while the run goes on.

Training stands still only while the weights are copied. A thread compares, packs and writes them,
and a later version takes over the graph of the first.
"""

import logging
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import tensorflow as tf

from zoo.artifacts.contents import Contents, Snapshot
from zoo.artifacts.export import Export
from zoo.artifacts.publishing import Publisher
from zoo.core.errors import InputError
from zoo.core.settings import Json
from zoo.data.options import join_pairs
from zoo.engine.callback import Callback
from zoo.models.base import Model
from zoo.runs.history import KeepHistory
from zoo.runs.settings import TrainSettings
from zoo.tasks.scored import Logs

log = logging.getLogger(__name__)


class _NeedsGraph(Exception):
    """Only the model can make one, and so only while it is not training."""


class KeepPublishing(Callback):
    model: Model

    def __init__(self, settings: TrainSettings, history: KeepHistory) -> None:
        super().__init__()
        self._settings, self._history = settings, history
        self._folder = Publisher(settings.publish) if settings.publish else None
        self._published_at, self._published_step = time.monotonic(), 0
        self._thread = ThreadPoolExecutor(1)
        self._writing: Future[None] | None = None
        self._own_version: Export | None = None  # An earlier run's may be of other code.
        self._extended: Path | None = None  # The version that was last written, or given a delta.

    def on_train_batch_end(self, batch: int, logs: Logs) -> None:
        if not self.model.is_relearning:
            self.publish_if_due()

    def on_epoch_end(self, epoch: int, logs: Logs) -> None:
        if not self._settings.follow:
            self.publish_if_due()

    def publish_if_due(self) -> None:
        if not self._folder or (self._writing and not self._writing.done()):
            return
        with self._warning_of_failure():
            self._finish_writing()
            is_due = time.monotonic() - self._published_at >= self._settings.publish_seconds
            if is_due and self.model.steps != self._published_step:
                with self._history.doing("publishing"):
                    snapshot = Snapshot(self._contents())
                self._writing = self._thread.submit(self._write_snapshot, snapshot)
                self._note_published()

    def publish(self) -> None:
        """At the end, and so at once."""
        with self._warning_of_failure():
            self._finish_writing()
        if self._folder and self.model.steps != self._published_step:
            self._write_model()

    @contextmanager
    def _warning_of_failure(self) -> Iterator[None]:
        try:
            yield
        except (InputError, OSError, tf.errors.OpError) as error:  # Training is worth more.
            log.warning("warning: publishing failed, and will be tried again: %s", error)
            self._published_at, self._published_step = time.monotonic(), 0

    def _finish_writing(self) -> None:
        if not (writing := self._writing):
            return
        self._writing = None
        try:
            with self._history.doing("publishing"):
                writing.result()
        except _NeedsGraph:
            self._write_model()

    def _options(self) -> Json:
        chosen = self._settings
        options: Json = {"precision": chosen.precision, "drop_below": chosen.drop_below}
        return options | ({"join": join_pairs(chosen.join)} if chosen.join else {})

    def _contents(self) -> Contents:
        contents = self.model._contents(self._settings.precision, self._settings.drop_below)
        return contents.joining(self._options().get("join"))

    def _write_model(self) -> None:
        with self._history.doing("publishing"):
            contents = self._contents()
            self._write(lambda path: self.model.export(path, **self._options()), contents)
        self._note_published()

    def _write_snapshot(self, snapshot: Snapshot) -> None:
        def write(path: Path) -> None:
            own = self._own_version
            if not (own and own.is_unchanged() and own.is_of(snapshot.manifest())):
                raise _NeedsGraph
            own.write_with(path, snapshot.variables, snapshot.rows_or_runs)

        self._write(write, snapshot)

    def _write(self, version: Callable[[Path], None], contents: Contents) -> None:
        folder, chosen, step = self._folder, self._settings, int(contents.variables[-1].numpy())
        assert folder
        takes_delta = folder.deltas_so_far() < chosen.deltas_per_version
        if takes_delta and (pinned := folder.newest_if_labelled()) not in (None, self._extended):
            log.info("%s has a label, so it is left as it is.", pinned)
            takes_delta = False
        path = folder.publish(version, contents if takes_delta else None)
        self._extended = path if path.is_dir() else path.parent.parent
        if path.is_dir():
            self._own_version = Export(path)
        folder.prune(chosen.keep_versions)
        log.info("Published step %d as %s", step, path)

    def _note_published(self) -> None:
        self._published_at, self._published_step = time.monotonic(), self.model.steps
        if self.model.solver.is_averaging:  # Then the epoch's end changes the model without a step.
            self._published_step = 0
