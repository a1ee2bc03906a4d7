"""The settings that choose a model's task. Nothing here loads TensorFlow."""

from dataclasses import dataclass

from zoo.core.errors import InputError
from zoo.core.settings import Json, Settings, setting
from zoo.data.targets import TASK_HELP, task_names

LOSSES = ("squared", "huber", "poisson", "quantile")


@dataclass(frozen=True, kw_only=True)
class TaskSettings(Settings):
    task: tuple[str, ...] = setting((), f"What to predict: {TASK_HELP} By default binary.")

    def __post_init__(self) -> None:
        if self.is_declared_by(TaskSettings, "task"):
            object.__setattr__(self, "task", task_names(self.task))
        super().__post_init__()

    def is_declared_by(self, kind: type[Settings], name: str) -> bool:
        """A subclass may have a setting of this name with a meaning of its own."""
        return self.__dataclass_fields__[name] is kind.__dataclass_fields__[name]

    @property
    def chosen_tasks(self) -> tuple[str, ...]:
        return self.task if self.is_declared_by(TaskSettings, "task") else ()

    @property
    def regression_options(self) -> Json:
        return {}


@dataclass(frozen=True, kw_only=True)
class RegressionSettings(TaskSettings):
    loss: str | None = setting(None, "Of a regression; squared by default.", choices=LOSSES)
    quantile: float | None = setting(
        None, "Which one the loss `quantile` learns; the median by default.", below=1
    )

    @property
    def regression_options(self) -> Json:
        names = {"loss": "error", "quantile": "quantile"}
        ours = {n: getattr(self, n) for n in names if self.is_declared_by(RegressionSettings, n)}
        if ours.get("quantile") is not None and not (
            ours["quantile"] > 0 and ours.get("loss") == "quantile"
        ):
            raise InputError("quantile: needs --loss=quantile, and must lie between 0 and 1")
        return {names[name]: value for name, value in ours.items() if value is not None}
