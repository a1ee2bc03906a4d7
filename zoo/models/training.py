"""Sets up the engine's loop for a model: its callbacks, and where it starts."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import tensorflow as tf
import tf_keras as keras

from zoo.artifacts.checkpoint import MANIFEST, Checkpoint, open_checkpoint
from zoo.core.files import local, remove
from zoo.core.internals import allow_slow_callbacks, build_optimizer
from zoo.data.units import Position
from zoo.engine.callback import Callback
from zoo.engine.loop import Loop, Validate
from zoo.engine.state import EpochTally, FitState
from zoo.engine.streams import Epochs, Stream
from zoo.models.keras_3 import refuse_keras_3
from zoo.models.rows import RowModel
from zoo.models.saving import check_save_path
from zoo.tasks.scored import Logs

Callbacks = Sequence[keras.callbacks.Callback] | None


@dataclass
class Training:
    model: RowModel
    stream: Stream
    validate: Validate | None = None
    shuffle: bool = True
    steps_per_epoch: int | None = None
    may_repeat: bool = True  # Whether a second epoch needs no warning.

    def run(
        self,
        callbacks: Callbacks,
        verbose: int | str,
        initial_epoch: int = 0,
        resumed: Checkpoint | None = None,
    ) -> keras.callbacks.History:
        model, solver = self.model, self.model.solver
        given = [_keeping_rows(one) for one in tf.nest.flatten(callbacks or [])]
        listed = [
            *solver.monitors(self.may_repeat or bool(self.validate)),
            *given,
            *([solver.progress(verbose)] if verbose else []),
        ]
        params = {"epochs": self.stream.epochs, "steps": self.steps_per_epoch}
        hooks = callback_list(model, listed, add_history=True, **params)
        state = FitState(initial_epoch, EpochTally(model.task.new_tally()), Position(initial_epoch))
        for backup in (one for one in given if isinstance(one, Backup)):
            resumed = backup.latest() or resumed
        if resumed:
            model.restore(resumed)
            model.solver.restore(resumed.dense("solver/"))
            if bookmark := resumed.about["bookmark"]:
                state = FitState.at(bookmark, state.tally, resumed.dense("tally/"))
        prepare_optimizer(model)
        if not resumed:
            data = self.stream.data if isinstance(self.stream, Epochs) else None
            solver.plan(data, self.stream.epochs - initial_epoch, self.steps_per_epoch)
        Loop(
            model,
            solver,
            model.executor,
            self.stream,
            hooks,
            state,
            self.validate,
            self.shuffle,
            self.steps_per_epoch,
        ).run()
        return model.history


def callback_list(
    model: RowModel, callbacks: Callbacks, **params: object
) -> keras.callbacks.CallbackList:
    refuse_keras_3(callbacks)
    hooks = keras.callbacks.CallbackList(callbacks, model=model, verbose=0, **params)
    allow_slow_callbacks(hooks)  # Our steps are so short that any callback looks slow.
    return hooks


def prepare_optimizer(model: RowModel) -> None:
    """Makes the dense optimizer's variables, with the loaded state if it is of their kind."""
    model.build_weights()
    with tf.device(model.dense_device):
        build_optimizer(model.optimizer, model.trainable_weights)
    if model.loaded_optimizer:
        model.loaded_optimizer.restore(model.optimizer)
        model.loaded_optimizer = None


def _keeping_rows(callback: keras.callbacks.Callback) -> keras.callbacks.Callback:
    if isinstance(callback, keras.callbacks.ModelCheckpoint):
        check_save_path(callback.filepath)  # Now, rather than after the first epoch.
    return Backup(callback) if isinstance(callback, keras.callbacks.BackupAndRestore) else callback


class Backup(Callback):
    """`fit` runs this in the place of `stock`, which would lose the rows and repeat samples."""

    model: RowModel

    def __init__(self, stock: keras.callbacks.BackupAndRestore) -> None:
        super().__init__()
        self._path = local(stock.backup_dir) / "latest"
        self._every = stock.save_freq if isinstance(stock.save_freq, int) else 0
        self._delete = stock.delete_checkpoint

    def latest(self) -> Checkpoint | None:
        return open_checkpoint(self._path) if (self._path / MANIFEST).exists() else None

    def steps_until_due(self) -> float:
        return self._every - self.model.steps % self._every if self._every else math.inf

    def on_train_batch_end(self, batch: int, logs: Logs) -> None:
        if self._every and self.model.steps % self._every == 0:
            self.model.save(self._path)

    def on_epoch_end(self, epoch: int, logs: Logs) -> None:
        self.model.save(self._path)

    def on_train_end(self, logs: Logs) -> None:
        if self._delete:
            remove(self._path)
