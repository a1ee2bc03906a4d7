"""What the training loop asks of a solver. The solvers themselves are in zoo/solvers."""

import abc
from collections.abc import Iterator, Mapping
from typing import Generic, TypeVar

import numpy as np
import tf_keras as keras

from zoo.data.units import Order, Position
from zoo.embedding.upkeep import Upkeep
from zoo.engine.cluster.coordinator import Cluster
from zoo.engine.cluster.jobs import Job
from zoo.engine.progress import Progress
from zoo.engine.step import Burst, Step
from zoo.tasks.scored import Logs

Data = TypeVar("Data")
BLOCKS_PER_WORKER = 32  # Blocks that run side by side are blind to each other, so each is small.


class Solver(abc.ABC, Generic[Data]):
    """Knows what one step does with its data, such as samples or a corpus."""

    data_name = "the data"
    upkeep: Upkeep | None = None  # Drops old rows between the steps.
    is_usable = True  # Whether the last epoch left a model that is worth validating and keeping.
    has_converged = False
    can_sync = False  # Whether `steps` spreads each one over the workers of a synchronous cluster.

    @property
    def is_averaging(self) -> bool:
        return False

    def require_steps(self, use: str) -> None:
        """Refuses a `use` that trains on a part of the data, if it needs all at once."""

    def plan(self, data: Data | None, epochs: int, steps_per_epoch: int | None) -> None:
        """Before a training that is not a resumed one. There is no `data` if it has no end."""

    def begin(self, data: Data, cluster: Cluster | None) -> None:
        """Before the first step on this data, and after a checkpoint has been restored."""

    def begin_pass(self) -> None:
        """Before the first step of each pass over the data that is to run to its end."""

    def end_pass(self) -> None:
        """After its last."""

    @abc.abstractmethod
    def steps(self, order: Order, start: Position) -> Iterator[Step]:
        """The rest of a pass over the data, for this process to run."""

    def bursts(self, order: Order, start: Position) -> Iterator[Burst] | None:
        """The same with less Python, if that pays. After an error, the position is not known."""
        return None

    def jobs(self, cluster: Cluster, order: Order, start: Position) -> Iterator[Job] | None:
        """Those steps for a cluster's workers. None if the chief is to run `steps`."""
        return None

    def end_epoch(self, is_last: bool) -> Logs:
        """Returns figures of its own, for the epoch's logs."""
        return {}

    def end(self) -> None:
        """However the loop has ended."""

    def store_weights(self) -> None:
        """Puts into the model the weights that it holds elsewhere."""

    def state(self) -> Mapping[str, np.ndarray]:
        """What a checkpoint needs for it to go on exactly. `restore` gets it back."""
        return {}

    def restore(self, state: Mapping[str, np.ndarray]) -> None: ...

    def monitors(self, may_repeat: bool) -> list[keras.callbacks.Callback]:
        """Callbacks that warn if it is not learning. A second epoch may need a warning too."""
        return []

    def progress(self, verbose: int | str) -> keras.callbacks.Callback:
        return Progress(within_epochs=verbose != 2)

    def summary(self, logs: Logs, epoch: int) -> Logs:
        """What `train` prints of the epoch that it keeps, beside the validation."""
        return {}
