"""Where the loop gets its data: the same for some epochs, or something new each time."""

import abc
import contextlib
from dataclasses import dataclass
from typing import Generic

from zoo.engine.solver import Data
from zoo.engine.state import FitState
from zoo.tasks.scored import Logs


@dataclass(frozen=True)
class Pass(Generic[Data]):
    """What one epoch trains on."""

    data: Data
    starts_over: bool = False  # Whether the loop's position is one in some earlier data.


class Stream(abc.ABC, Generic[Data]):
    epochs = 1  # As Keras's callbacks are told.
    survives_errors = True  # Whether `reading` may swallow one.

    @abc.abstractmethod
    def next_pass(self, state: FitState) -> Pass[Data] | None:
        """None at the end. It may wait."""

    def reading(self) -> contextlib.AbstractContextManager[None]:
        """Around a pass. If it swallows an error, the loop asks for the next pass at once."""
        return contextlib.nullcontext()

    def end_pass(self, state: FitState, logs: Logs) -> None: ...


class Epochs(Stream[Data]):
    survives_errors = False

    def __init__(self, data: Data, epochs: int) -> None:
        self.data, self.epochs = data, epochs

    def next_pass(self, state: FitState) -> Pass[Data] | None:
        return Pass(self.data) if state.epoch < self.epochs else None
