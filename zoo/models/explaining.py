"""Which history items drew a model's attention."""

from collections.abc import Iterator, Sequence
from typing import Protocol

import numpy as np
import pandas as pd
import tensorflow as tf

from zoo.core.errors import InputError
from zoo.data.batch import Batch
from zoo.data.csv_output import Columns
from zoo.data.list_cells import spelled_ids
from zoo.data.schema import Schema
from zoo.tasks.base import BaseTask, Outputs


class Predicting(Protocol):
    """A model or an export, as `predict` uses it."""

    schema: Schema

    @property
    def task(self) -> BaseTask: ...
    def predict_batches(
        self, x: object, batch_size: int | None = None, *, keep: Sequence[str] = ()
    ) -> Iterator[tuple[Batch, Outputs]]: ...


def score_names(model: Predicting, top: int) -> list[str]:
    ranked = [f"{name}_{rank + 1}" for rank in range(top) for name in ("attended", "attention")]
    return [*model.task.output_names, *ranked]


def scored_columns(
    model: Predicting, data: object, batch_size: int | None, keep: Sequence[str], top: int
) -> Iterator[Columns]:
    """For each batch, as text: the `keep` columns, the score, and the `top` attended items."""
    task, history = model.task, getattr(model, "attended", "")
    if top and not history:
        raise InputError("this model has no attention to show")
    source = task.open_unlabelled(data)
    # Ids that came as text are hashed, so the history's own cell is read to spell them.
    spelled = [history] if top and source.keeps(history) else []
    names = [*keep, *score_names(model, top)]
    for batch, outputs in model.predict_batches(source, batch_size, keep=[*keep, *spelled]):
        columns = batch.kept.numpy().T[: len(keep)].tolist()
        columns += [task.output_cells(outputs, name) for name in task.output_names]
        if top:
            spelling = _spelling(batch, model.schema, history) if spelled else {}
            columns += _top_items(outputs["attended"], outputs["attention"], top, spelling)
        yield dict(zip(names, columns, strict=True))


def explained(model: Predicting, data: object, top: int) -> pd.DataFrame:
    batches = map(pd.DataFrame, scored_columns(model, data, None, (), top))
    text = pd.concat(batches, ignore_index=True).map(
        lambda cell: cell.decode(errors="replace") or None
    )
    return text.astype({name: float for name in text if name.startswith(("score", "attention"))})


def _spelling(batch: Batch, schema: Schema, history: str) -> dict[int, bytes]:
    ids, tokens = spelled_ids(batch.kept[:, -1], schema[history], schema.id_rule)
    return dict(zip(ids.tolist(), tokens, strict=True))


def _top_items(
    ids: tf.RaggedTensor, weights: tf.RaggedTensor, top: int, spelling: dict[int, bytes]
) -> list[list[bytes]]:
    order = np.lexsort((-weights.values.numpy(), weights.value_rowids().numpy()))
    items, strengths = ids.values.numpy()[order].tolist(), weights.values.numpy()[order].tolist()
    splits, columns = weights.row_splits.numpy(), []
    for rank in range(top):
        places = np.where(splits[:-1] + rank < splits[1:], splits[:-1] + rank, -1).tolist()
        columns.append(
            [spelling.get(items[i], b"%d" % items[i]) if i >= 0 else b"" for i in places]
        )
        columns.append([b"%.6g" % strengths[i] if i >= 0 else b"" for i in places])
    return columns
