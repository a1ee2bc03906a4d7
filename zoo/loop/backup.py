"""Keras's BackupAndRestore, with the tables and the place in the data."""

from pathlib import Path
from typing import Any

import tf_keras as keras

from zoo.artifacts.checkpoint import MANIFEST
from zoo.files import remove, require_local
from zoo.loop.callback import Callback


class Backup(Callback):
    """`fit` runs this in the place of `stock`, which would lose the rows and repeat samples."""

    def __init__(self, stock: keras.callbacks.BackupAndRestore) -> None:
        super().__init__()
        require_local(stock.backup_dir)
        self._path = Path(stock.backup_dir, "latest")
        self._every = stock.save_freq if isinstance(stock.save_freq, int) else 0
        self._delete = stock.delete_checkpoint

    def on_train_begin(self, logs: Any = None) -> None:
        if (self._path / MANIFEST).exists():
            self.model.resume_from(self._path)

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        if self._every and self.model.steps % self._every == 0:
            self.model.save(self._path)

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        self.model.save(self._path)

    def on_train_end(self, logs: Any = None) -> None:
        if self._delete:
            remove(self._path)
