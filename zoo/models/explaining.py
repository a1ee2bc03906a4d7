"""Which history items drew a model's attention."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from zoo.data.batch import Batch
from zoo.data.csv_output import Columns
from zoo.data.list_cells import spelled_ids
from zoo.data.schema import Schema
from zoo.errors import InputError


def score_names(model: Any, top: int) -> list[str]:
    ranked = [f"{name}_{rank + 1}" for rank in range(top) for name in ("attended", "attention")]
    return [*model.score_names, *ranked]


def scored_columns(
    model: Any, data: Any, batch_size: int | None, keep: Sequence[str], top: int
) -> Iterator[Columns]:
    """For each batch, as text: the `keep` columns, the score, and the `top` attended items."""
    if top and not getattr(model, "attended", None):
        raise InputError("this model has no attention to show")
    source = model.open_unlabelled(data)
    # Ids that came as text are hashed, so the history's own cell is read to spell them.
    spelled = [model.attended] if top and source.keeps(model.attended) else []
    names = [*keep, *score_names(model, top)]
    for batch, outputs in model.predict_batches(source, batch_size, keep=[*keep, *spelled]):
        columns = batch.kept.numpy().T[: len(keep)].tolist()
        columns += model.score_columns(outputs)
        if top:
            spelling = _spelling(batch, model.schema, model.attended) if spelled else {}
            columns += _top_items(outputs["attended"], outputs["attention"], top, spelling)
        yield dict(zip(names, columns, strict=True))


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
