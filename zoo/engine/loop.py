"""The training loop, which every model runs through.

It calls Keras's callbacks. Keras's own loop cannot resume within an epoch, and drops samples when
epochs differ in their number of batches.
"""

import itertools
import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np
import tf_keras as keras

from zoo.core.errors import InputError, TrainingError
from zoo.data.units import Order, Position
from zoo.engine.callback import Callback, steps_until_due
from zoo.engine.executors import Executor
from zoo.engine.solver import Solver
from zoo.engine.state import EpochTally, FitState
from zoo.engine.step import Burst, Step, StepResult, as_logs
from zoo.engine.streams import Stream
from zoo.engine.trainable import Trainable
from zoo.tasks.scored import Logs

Validate = Callable[[int, keras.callbacks.CallbackList], Logs]  # After this many epochs.


@dataclass
class Loop:
    model: Trainable
    solver: Solver
    executor: Executor
    stream: Stream
    callbacks: keras.callbacks.CallbackList
    state: FitState
    validate: Validate | None = None
    shuffle: bool = True
    steps_per_epoch: int | None = None
    _metrics: Logs = field(default_factory=dict)  # The steps' own, in this epoch.

    def run(self) -> None:
        model, state = self.model, self.state
        model.fit_state, model.stop_training, state.flush = state, False, self._flush
        try:
            self.callbacks.on_train_begin()
            logs = self._run_epochs()
            if getattr(model.optimizer, "use_ema", False):
                model.optimizer.finalize_variable_values(model.trainable_weights)
            self.solver.store_weights()
            self.callbacks.on_train_end(logs)
        finally:
            model.fit_state = None
            self.solver.end()

    def _run_epochs(self) -> Logs:
        state, data, logs = self.state, None, Logs()
        endless = itertools.chain.from_iterable(self._pass() for _ in itertools.count())
        while not (self.model.stop_training or self.solver.has_converged):
            if not (chosen := self.stream.next_pass(state)):
                break
            if chosen.starts_over:
                state.epoch, state.step, state.position = 0, 0, Position()
            with self.stream.reading():
                if chosen.data is not data:
                    self.solver.begin(data := chosen.data, self.executor.cluster)
                left = self.steps_per_epoch and self.steps_per_epoch - state.step
                logs = self._epoch(
                    itertools.islice(endless, left) if self.steps_per_epoch else self._pass()
                )
                self.stream.end_pass(state, logs)
        return logs

    def _pass(self) -> Iterator[Step | Burst]:
        """The rest of one pass over the data."""
        start = self.state.position
        order, is_empty = Order(self.shuffle, self.model.settings.seed, start.epoch), True
        if start == Position(start.epoch) and not self.steps_per_epoch:
            self.solver.begin_pass()
        may_burst = not (self.steps_per_epoch or self.stream.survives_errors)
        bursts = self.solver.bursts(order, start) if may_burst else None
        for step in bursts or self.executor.steps(self.solver, order, start):
            is_empty = False
            yield step
        if is_empty and start == Position(start.epoch):
            raise InputError(f"{self.solver.data_name}: there are no samples")
        self.solver.end_pass()
        self.state.position = Position(start.epoch + 1)

    def _epoch(self, steps: Iterator[Step | Burst]) -> Logs:
        model, state, epoch = self.model, self.state, self.state.epoch
        model.reset_metrics()
        self.callbacks.on_epoch_begin(epoch)
        if not state.step:
            state.tally = EpochTally(model.task.new_tally())
        self._metrics = {}
        for step in steps:
            self._step(step)
            if model.stop_training:
                break
        self._flush()

        logs = {"loss": state.tally.loss.value}
        if scored := state.tally.scores.scored():
            logs |= model.task.training_metrics(scored, model.exact_metrics)
        logs |= self._metrics | self.solver.end_epoch(is_last=epoch + 1 >= self.stream.epochs)
        if self.validate and (self.solver.is_usable or self._is_validation_monitored()):
            logs |= {
                f"val_{name}": one for name, one in self.validate(epoch + 1, self.callbacks).items()
            }
        state.epoch, state.step = epoch + 1, 0
        self.callbacks.on_epoch_end(epoch, logs)
        for callback in self.callbacks if self.solver.is_usable else ():
            if isinstance(callback, Callback):
                callback.on_usable_epoch(epoch, logs)
        return logs

    def _step(self, step: Step | Burst) -> None:
        state, tally = self.state, self.state.tally
        arrived, before = time.perf_counter(), tally.loss.samples
        self.callbacks.on_train_batch_begin(state.step)
        ran = step.advance(int(min(2**30, *map(steps_until_due, self.callbacks))))
        for result in ran.results:
            self._count(result)
        state.position = ran.end
        state.waited_in_step = ran.waited
        if self.solver.upkeep:
            self.executor.keep_up(
                self.solver.upkeep, result, self.model.embedder.steps, self._flush
            )
        self.callbacks.on_train_batch_end(
            state.step - 1, {"loss": tally.loss.value} | self._metrics
        )
        tally.time_step(tally.loss.samples - before, arrived, ran.waited)

    def _flush(self) -> None:
        for result in self.executor.flush():
            self._count(result)

    def _count(self, result: StepResult) -> None:
        state = self.state
        if not math.isfinite(loss := float(result.loss)):
            huge = ", or a number with `scale: none`, a vector or a weight is huge"
            raise TrainingError(
                f"the loss became {loss} at step {state.step + 1} of epoch {state.epoch + 1}. "
                f"Most likely a learning rate is too high{huge * (result.scores is not None)}"
            )
        if result.scores is not None:
            state.tally.scores.add(np.asarray(result.scores))
        state.tally.loss.add(loss, int(result.samples))
        state.tally.moved += float(result.moved)
        state.step += int(result.steps)
        self._metrics |= as_logs(result.metrics)

    def _is_validation_monitored(self) -> bool:
        return any(str(getattr(one, "monitor", "")).startswith("val_") for one in self.callbacks)
