"""From the arguments of `fit` and `evaluate` to sources and a schema."""

import math
import os
import warnings
from collections.abc import Iterable
from typing import Any, NamedTuple

from zoo.core.errors import InputError
from zoo.data.dataset import GIVEN_WEIGHT
from zoo.data.frame import FrameSource, as_column
from zoo.data.schema import Schema
from zoo.data.source import Source
from zoo.tasks.base import BaseTask


class Labelled(NamedTuple):
    source: Source
    weight: str | None = None  # The column that holds a given `sample_weight`.


def open_labelled(task: BaseTask, x: object, y: Any = None, sample_weight: Any = None) -> Labelled:
    source, labels = task.open_labelled(x), task.schema.labels
    if y is not None and len(labels) != 1:
        raise InputError("this model takes its labels from the data's columns, not from `y`")
    for name, values in ({GIVEN_WEIGHT: sample_weight} | dict.fromkeys(labels[:1], y)).items():
        if values is None:
            continue
        if not isinstance(source, FrameSource):
            raise InputError("`y` and `sample_weight` go with a DataFrame; else use columns")
        if len(values) != len(source.frame):
            raise InputError(f"got {len(values)} of {name!r} for {len(source.frame)} samples")
        source = source.with_frame(source.frame.assign(**{name: as_column(values).array}))
    return Labelled(source, None if sample_weight is None else GIVEN_WEIGHT)


def with_validation(
    task: BaseTask, train: Labelled, data: object, fraction: float
) -> tuple[Labelled, Labelled | None]:
    if data is not None:  # (x, y) may be a list too, unless that is of file names.
        is_list = isinstance(data, list) and not all(isinstance(x, str | os.PathLike) for x in data)
        arguments: Any = data if is_list or isinstance(data, tuple) else (data,)
        return train, open_labelled(task, *arguments)
    if not fraction:
        return train, None
    head, tail = _split(train.source, fraction)
    return Labelled(head, train.weight), Labelled(tail, train.weight)


def _split(source: Source, fraction: float) -> tuple[Source, Source]:
    if not isinstance(source, FrameSource) or not 0 < fraction < 1:
        raise InputError("validation_split needs a DataFrame, and a fraction between 0 and 1")
    cut = math.floor(len(source.frame) * (1 - fraction))
    head, tail = (
        source.with_frame(some) for some in (source.frame.iloc[:cut], source.frame.iloc[cut:])
    )
    tail.name = f"the validation split, which is the last {fraction:.0%} of {source.name}"
    return head, tail


def evaluated_schema(task: BaseTask, data: Labelled) -> Schema:
    """Test data need not have the sample weights, nor a group key that only gauc would use."""
    source, schema = data.source, task.schema.replace(weight=data.weight or task.schema.weight)
    optional = {"weight": "every sample counts once", "group": "there are no metrics by group"}
    for role, effect in list(optional.items())[: 1 if task.batching.whole_groups else 2]:
        name = getattr(schema, role)
        if name and name not in schema.input_columns and not source.has_column(name):
            if source.weight_column(schema) == schema.weight or role == "group":
                warnings.warn(f"{source.name} has no {name!r}, so {effect}", stacklevel=2)
            schema = schema.replace(**{role: None})
    return schema


def one_or_several(ids: Any) -> list[object]:
    is_one = isinstance(ids, str | bytes) or not isinstance(ids, Iterable)
    return [ids] if is_one else list(ids)
