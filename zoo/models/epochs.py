"""Finds how many epochs help, by a trial on data that is not trained on."""

import functools
import logging
import math
import tempfile
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Protocol

import tf_keras as keras

from zoo.core.files import remove
from zoo.core.internals import step_counter
from zoo.core.memory import available_bytes
from zoo.data.parsed import Parsed
from zoo.data.units import Order
from zoo.engine.callback import Callback
from zoo.engine.streams import Epochs
from zoo.models.arguments import Labelled
from zoo.models.evaluation import Evaluable, Evaluation
from zoo.models.rows import RowModel
from zoo.models.training import Training, prepare_optimizer
from zoo.models.weights import OptimizerState
from zoo.solvers.batches import BatchSolver, Samples
from zoo.tasks.scored import Logs

log = logging.getLogger(__name__)
PATIENCE = 2  # A model may stall for an epoch before it finds the interactions.
_FEWEST_TO_SPLIT = 5000  # Samples. A slice of fewer would be mostly noise.
_WORTH_AN_EPOCH = 1e-3  # A share of the best figure so far.
# Four epochs are at or near the best on most small sets, so any other number must beat them by more
# than chance would. Over n samples, that is about this share of the loss, over the root of n.
_USUAL, _NOISE = 4, 0.4
_MOST_BYTES = 1 << 30


class _Model(Evaluable, Protocol):
    solver: BatchSolver

    def get_weights(self) -> list: ...
    def set_weights(self, weights: list) -> None: ...


class BestEpoch(Callback):
    """Notes the best epoch, and stops `patience` epochs after it."""

    def __init__(self, patience: int) -> None:
        super().__init__()
        self._patience, self.epoch, self.logs = patience, 0, dict[int, Logs]()
        self.curve: list[float] = []

    def on_usable_epoch(self, epoch: int, logs: Logs) -> None:
        by = self.model.task.best_by
        self.logs[epoch + 1] = dict(logs)
        self.curve.append(logs[by])
        sign = -1 if by == "val_loss" else 1
        best = self.logs[self.epoch][by] if self.epoch else None
        if best is None or sign * (logs[by] - best) > _WORTH_AN_EPOCH * abs(best):
            self.epoch = epoch + 1
        self.model.stop_training |= epoch + 1 - self.epoch >= self._patience


class KeepBest(BestEpoch):
    """Ends `fit` with the model of the best epoch. That waits on disk, as its rows may be many."""

    model: RowModel

    def __enter__(self) -> "KeepBest":
        self._folder = Path(tempfile.mkdtemp(prefix="zoo-best-"))
        return self

    def __exit__(self, *error: object) -> None:
        remove(self._folder)

    def on_usable_epoch(self, epoch: int, logs: Logs) -> None:
        super().on_usable_epoch(epoch, logs)
        if self.epoch == epoch + 1:
            self.model.save(self._folder / "best")

    def on_train_end(self, logs: Logs) -> None:
        if 0 < self.epoch < len(self.curve):
            self.model.load_weights(self._folder / "best")
            log.info("Keeping epoch %d.", self.epoch)


def try_epochs(
    model: _Model,
    stream: Epochs[Samples],
    validation: Evaluation,
    patience: int,
    callbacks: Sequence[keras.callbacks.Callback] = (),
    shuffle: bool = True,
) -> BestEpoch:
    """Trains without a word: the run that counts will say what there is to say."""
    best, zoo_log = BestEpoch(patience), logging.getLogger("zoo")
    level = zoo_log.level
    zoo_log.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            Training(model, stream, validation.checked(), shuffle).run([best, *callbacks], 0)  # type: ignore[arg-type]
    finally:
        zoo_log.setLevel(level)
    return best


def hold_back(
    model: _Model, parsed: Parsed, factors: Sequence[float] = ()
) -> tuple[Parsed, Parsed]:
    """The slice gets the classes' weights, and makes up for any negatives that were dropped."""
    train, held = parsed.hold_back(model.settings.seed)
    rate = model.settings.negative_rate
    for each in filter(None, (factors, (1 / rate, 1) if rate != 1 else ())):
        held = held.map(functools.partial(model.task.with_class_factors, factors=each))
    return train, held


def choose_epochs(model: _Model, data: Samples, valid: Evaluation | None, shuffle: bool) -> int:
    """For `data` as a whole. The model is left as it was before its first step."""
    solver, size = model.solver, data.source.estimate_samples()
    most = solver.epochs_to_try(size)
    may_split = (size or 0) >= _FEWEST_TO_SPLIT and solver.takes_any_samples
    if not (most and (valid or may_split)) or model.embedder.upkeep.is_active:
        return solver.default_epochs(size)
    solver.prepare(data)
    if not valid:
        room = min(_MOST_BYTES, available_bytes() // 4)
        order = Order(shuffle, model.settings.seed)
        if not (parsed := Parsed.of(data.source, solver.reader.schema, order, room)):
            return solver.default_epochs(size)
        train, held = hold_back(model, parsed, data.class_factors)
        data, valid = data._replace(source=train), Evaluation(model, Labelled(held, data.weight))
        log.info(
            "Finding how many epochs help, with %s samples held back; --epochs skips this.",
            f"{held.estimate_samples():,}",
        )
    with _undone(model):
        best = try_epochs(model, Epochs(data, most), valid, PATIENCE, shuffle=shuffle)
    epochs = usual_unless_beaten(best.curve, best.epoch, valid.samples)
    log.info("Training on all the samples, for %d epoch%s.", epochs, "s" * (epochs > 1))
    return epochs


def usual_unless_beaten(curve: Sequence[float], best: int, samples: int) -> int:
    """The number of epochs to take, where `best` did best on so many `samples`."""
    usual = min(_USUAL, len(curve))
    return usual if is_a_tie(curve[usual - 1], curve[best - 1], samples) else best


def is_a_tie(one: float, other: float, samples: int) -> bool:
    """Whether chance accounts for the gap between two losses on the same `samples`."""
    return math.isclose(one, other, rel_tol=_NOISE / math.sqrt(samples))


@contextmanager
def _undone(model: _Model) -> Iterator[None]:
    prepare_optimizer(model)  # type: ignore[arg-type]
    weights, state = model.get_weights(), OptimizerState.of(model.optimizer)
    try:
        yield
    finally:
        model.set_weights(weights)
        state.restore(model.optimizer)
        model.repeats, model.is_relearning = 0, False
        for counter in (
            model.embedder.steps,
            step_counter(model, "train"),
            step_counter(model, "test"),
        ):
            counter.assign(0)
