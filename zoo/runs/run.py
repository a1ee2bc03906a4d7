"""`train`, for any model: starts the run in a `model_dir`, or resumes it."""

import abc
import contextlib
import logging

import tf_keras as keras

from zoo.artifacts.checkpoint import open_checkpoint
from zoo.artifacts.model_dir import ModelDir
from zoo.core.errors import InputError
from zoo.core.settings import Json
from zoo.embedding.sharding import on_servers
from zoo.engine.cluster.roles import Role
from zoo.models.base import Model
from zoo.models.rows import RowModel
from zoo.runs.checkpoints import KeepCheckpoints
from zoo.runs.history import KeepHistory
from zoo.runs.members import executor_for
from zoo.runs.record import finished_summary
from zoo.runs.run_files import RunFiles
from zoo.runs.settings import RunSettings
from zoo.solvers.settings import CommonSettings

log = logging.getLogger(__name__)


class Recipe(abc.ABC):
    """What is particular to a run on one kind of data. `train` calls the methods in this order."""

    run: ModelDir
    settings: RunSettings
    model_settings: CommonSettings
    request: Json  # What makes the run this run.
    files: RunFiles
    history: KeepHistory
    patience: int | None = 1  # None if it keeps no best epoch.

    def open_data(self) -> None:  # noqa: B027
        """Before anything is written."""

    @abc.abstractmethod
    def make_model(self, device: str) -> RowModel: ...

    @abc.abstractmethod
    def begin(self, is_new: bool) -> None:
        """With the folder locked. A new run writes its record."""

    @abc.abstractmethod
    def fit(self, keeper: KeepCheckpoints, callbacks: list[keras.callbacks.Callback]) -> Json:
        """Returns a summary of the run."""


def stored_arguments(kind: type[Model], run: ModelDir, init_checkpoint: str) -> Json:
    """Of the checkpoint that the run goes on from, if there is one."""
    if not (kind.reads_text and (origin := run.path if run.steps() else init_checkpoint)):
        return {}
    checkpoint = open_checkpoint(origin)  # Verified, so that a damaged one is passed over.
    return kind.stored_arguments(checkpoint) if checkpoint.about["model"] == kind.__name__ else {}


def train(recipe: Recipe, role: Role | None = None) -> Json:
    run, settings = recipe.run, recipe.settings
    with contextlib.ExitStack() as stack:
        if had_run := run.has_run:  # A new folder is made only once the data has been checked.
            stack.enter_context(run.locked())
        if summary := finished_summary(
            run, recipe.request, type(recipe.model_settings), recipe.files
        ):
            return summary
        executor = stack.enter_context(executor_for(role, run, settings))
        recipe.open_data()
        with on_servers(executor.servers):
            model = recipe.make_model("cpu" if role else settings.device)
        model.executor = executor
        if settings.sync and not model.solver.can_sync:
            raise InputError(
                f"--sync sums the workers' gradients, and {type(model).__name__} updates its "
                "weights for each sample; --staleness=0 keeps its workers in step"
            )
        if not had_run:
            stack.enter_context(run.locked())
            if run.has_run:
                raise InputError(f"another process has begun a run in {run.path}")
        recipe.begin(is_new=not run.steps())
        keeper = KeepCheckpoints(run, settings, recipe.history, recipe.patience)
        with recipe.files.recorded(), keeper.watching() as callbacks:
            return recipe.fit(keeper, callbacks)
