"""From a schema and a model's settings to its task."""

from zoo.core.errors import InputError
from zoo.core.settings import Json
from zoo.data.schema import Schema
from zoo.data.targets import Target, Tasks
from zoo.tasks import binary, multiclass  # noqa: F401  A task is known once it is defined.
from zoo.tasks.base import BaseTask
from zoo.tasks.multitask import MultiTask
from zoo.tasks.ranking import Ranking
from zoo.tasks.regression import Regression
from zoo.tasks.task import Task


def with_chosen_tasks(schema: Schema, tasks: Tasks, regression: Json) -> Schema:
    """The schema records the choice, so that readers, checkpoints and exports all have it."""
    schema = schema.with_tasks(tasks)
    if regression and not any(target.task == Regression.name for target in schema.targets):
        raise InputError("--loss needs --task=regression")

    def completed(target: Target) -> Target:
        if target.task == Regression.name and regression:
            target = target.replace(options=regression)
        own = Task.of(schema, target).as_target(target.name)
        if own.kind == "class" and not target.classes:
            raise InputError(
                f"the classes of {target.name!r} decide the model's size, so the schema needs "
                f"them: make it with Schema.infer(..., task={target.task!r})"
            )
        return target.replace(kind=own.kind, options=own.options)

    schema = schema.replace(targets=tuple(map(completed, schema.targets)))
    if schema.has_statistics and any(one.kind != "binary" for one in schema.label_targets[:1]):
        raise InputError("`statistics` count clicks, so the first label's --task must be binary")
    return schema


def require_binary(schema: Schema, model: str) -> Schema:
    for task in schema.other_tasks.values():
        raise InputError(
            f"{model} cannot do --task={task}; use deepctr, din or dien, or mmoe for several labels"
        )
    return schema


def task_for(schema: Schema) -> BaseTask:
    if schema.graded:
        return Ranking(schema)
    targets = schema.label_targets
    return Task.of(schema, targets[0]) if len(targets) == 1 else MultiTask(schema)


def first_head(task: BaseTask) -> Task | None:
    """The task of the first label, if a sample has one score for it."""
    return (
        task.heads[0] if isinstance(task, MultiTask) else task if isinstance(task, Task) else None
    )
