"""`train --profile`: a trace of the first steps, for TensorBoard."""

import contextlib
import logging
import math
from pathlib import Path

import tensorflow as tf

from zoo.core import mirror
from zoo.engine.callback import Callback
from zoo.tasks.scored import Logs

log = logging.getLogger(__name__)
_STEPS = 20


class Profile(Callback):
    """The first step makes the graph, so it is in the trace but not among the marked steps."""

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self._folder, self._steps, self._is_done = folder, 0, False
        self._trace, self._step = contextlib.ExitStack(), contextlib.ExitStack()

    def on_train_begin(self, logs: Logs) -> None:
        if not self._is_done:
            self._is_done = True
            self._trace.callback(
                log.info, "To see the trace: tensorboard --logdir=%s", self._folder
            )
            self._trace.callback(mirror.push, self._folder, self._folder)
            self._trace.enter_context(tf.profiler.experimental.Profile(str(self._folder)))

    def steps_until_due(self) -> float:
        return 1 if self._steps <= _STEPS else math.inf

    def on_train_batch_end(self, batch: int, logs: Logs) -> None:
        self._step.close()
        self._steps += 1
        if self._steps <= _STEPS:
            mark = tf.profiler.experimental.Trace("train", step_num=self._steps, _r=1)
            self._step.enter_context(mark)
        else:
            self._trace.close()

    def close(self) -> None:
        self._step.close()
        self._trace.close()
