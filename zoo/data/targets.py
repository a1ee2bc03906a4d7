"""What a schema knows of each label: its task, how its cells are read, and its scale or classes."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

from zoo.core.errors import InputError, listed, unknown, within
from zoo.core.settings import Json, Settings, setting
from zoo.data.names import as_spelled

TOP_GRADE, MOST_CLASSES = 30, 1000
# By the kind of label: what is said of a cell that is none. ops/core/fields.cc says the same.
NOT_A = {
    "binary": "is not a label (0 to 1, -1/+1, true/false or yes/no); for numbers or classes, give "
    "--task=regression or --task=multiclass, or name the --positive class",
    "grade": f"is not a grade (0 to {TOP_GRADE})",
    "number": "is not a finite number, which this --task needs",
    "count": "is not a number of 0 or more, which this --task and --loss need",
    "class": "is none of the model's classes; --max_bad_rows skips such rows",
}
NOT_NAMED = "is none of the label's classes; --max_bad_rows skips such rows"
# The kind of label that each task reads. A subclass of `zoo.Task` adds itself.
TASK_KINDS = {"binary": "binary", "regression": "number", "multiclass": "class"}
POSITIVE_HELP = "The class that stands for 1. For several labels, LABEL:CLASS pairs."
TASK_HELP = "binary, regression or multiclass. For several labels, LABEL:TASK pairs."


@dataclass(frozen=True)
class Target(Settings):
    """A label, as a task finds it in `self.target`."""

    name: str
    task: str = "binary"
    kind: str = setting("", "What a cell holds; as the task needs.", choices=["", *NOT_A])
    classes: tuple[str, ...] = setting((), "Their names, in the order of their numbers.")
    center: float | None = setting(None, "A number's mean; measured if absent.")
    spread: float | None = setting(None, "Its standard deviation; measured if absent.")
    options: Json | None = dataclasses.field(default=None, hash=False)  # The task's arguments.
    positive: str | None = setting(None, "The class that stands for 1, in a binary label.")
    negative: str | None = setting(None, "The class that stands for 0; or else all others do.")

    def __post_init__(self) -> None:
        with within(f"label {self.name!r}"):
            super().__post_init__()
            if not self.kind and self.task not in TASK_KINDS:
                raise unknown("task", self.task, TASK_KINDS)
            object.__setattr__(self, "kind", self.kind or TASK_KINDS[self.task])
            if self.spread is not None and self.spread <= 0:
                raise InputError(f"spread must be above 0, got {self.spread}")
            if self.named_classes and (self.kind != "binary" or not self.positive):
                raise InputError("--positive names a class of a binary label, and takes no --task")

    @property
    def named_classes(self) -> list[str]:
        return [name for name in (self.positive, self.negative) if name]

    @property
    def is_number(self) -> bool:
        return self.kind in ("number", "count")

    @property
    def is_measured(self) -> bool:
        if self.is_number:
            return self.center is not None and self.spread is not None
        return self.kind != "class" or bool(self.classes)

    def replace(self, **changes: object) -> "Target":
        return self.from_dict(self.to_dict() | changes)

    def details(self) -> str:
        options = [f"{name} {value}" for name, value in (self.options or {}).items()]
        classes = [f"{len(self.classes)} classes: {listed(self.classes, 6)}"] * bool(self.classes)
        classes += [f"1 for {self.positive!r}"] * bool(self.positive)
        classes += [f"0 for {self.negative!r}"] * bool(self.negative)
        return ", ".join([*[self.task] * (self.task != "binary"), *options, *classes])


@runtime_checkable
class TaskLike(Protocol):
    """A `zoo.Task`, for the data's purposes."""

    name: str

    def as_target(self, label: str) -> Target: ...


OneTask = str | TaskLike
Tasks = OneTask | Sequence[OneTask] | Mapping[str, OneTask] | None


def task_names(tasks: Tasks) -> tuple[str, ...]:
    """As `--task` would spell them."""
    return tuple(
        f"{label}:" * bool(label) + (one if isinstance(one, str) else one.name)
        for label, one in _pairs(tasks)
    )


def with_tasks(targets: Sequence[Target], tasks: Tasks) -> tuple[Target, ...]:
    """`tasks` is one for all the labels, one for each in turn, or some by their labels."""
    labels = [target.name for target in targets]
    pairs = [(as_spelled(label, labels), task) for label, task in _pairs(tasks)]
    if pairs and not any(label for label, _ in pairs) and len(pairs) in (1, len(labels)):
        pairs = [(label, pairs[at % len(pairs)][1]) for at, label in enumerate(labels)]
    for label in (label for label, _ in pairs if label not in labels):
        if label:
            raise unknown("label", label, labels)
        raise InputError(f"--task needs one task, one for each of {listed(labels)}, or LABEL:TASK")
    return tuple(_retargeted(one, dict(pairs).get(one.name, one.task)) for one in targets)


def _retargeted(old: Target, task: OneTask) -> Target:
    """What has been measured of a label stays, if it still applies."""
    if task == old.task:
        return old
    new = Target(old.name, task) if isinstance(task, str) else task.as_target(old.name)
    if new.kind == old.kind == "binary":
        return new.replace(positive=old.positive, negative=old.negative)
    if new.kind == old.kind == "class":
        return new.replace(classes=old.classes)
    return new.replace(center=old.center, spread=old.spread) if new.is_number else new


def _pairs(tasks: Tasks) -> list[tuple[str, OneTask]]:
    """Each with its label, or with none."""
    if isinstance(tasks, Mapping):
        pairs = list(tasks.items())
    else:
        some = tasks.split(",") if isinstance(tasks, str) else tasks or []
        pairs = [
            one.strip().rpartition(":")[::2] if isinstance(one, str) else ("", one)
            for one in (some if isinstance(some, Sequence) else [some])
        ]
    for _, one in pairs:
        if isinstance(one, type) or not isinstance(one, str | TaskLike):
            raise InputError(f"task: expected a name, or an instance of a zoo.Task; got {one!r}")
    return [pair for pair in pairs if pair[1]]
