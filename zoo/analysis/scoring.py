"""A model's score for each labelled sample, and the samples by a column's values."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
import tensorflow as tf

from zoo.core.errors import InputError
from zoo.data.reader import BatchReader
from zoo.data.schema import Schema
from zoo.data.source import Source
from zoo.engine.scoring import ungrouped
from zoo.models.explaining import Predicting
from zoo.tasks.scored import Scored
from zoo.tasks.task import Task

_MOST_SLICES, _REST = 50, "(other)"


def read_truth(source: Source, schema: Schema, keep: Sequence[str]) -> tuple[Scored, pd.DataFrame]:
    """The first label, which stands for the predictions too, and the `keep` columns as bytes."""
    parts, cells = [], []
    for batch in BatchReader(source, schema, Task.scoring_batch_size, keep).read(scoring=True):
        labels = batch.labels.numpy()[:, 0]
        groups = (batch if schema.group else ungrouped(batch)).groups
        parts.append(Scored(labels, labels, batch.weights.numpy(), groups.numpy()))
        cells.append(batch.kept.numpy().reshape(len(labels), len(keep)))
    if not parts:
        raise InputError(f"{source.name}: there are no samples")
    return Scored.join(parts), pd.DataFrame(np.concatenate(cells), columns=keep, dtype=object)


def scored_by(model: Predicting, head: Task, source: Source, truth: Scored) -> Scored:
    """`head` is the task of the first label, for this model or for the one it is compared with."""
    parts, done = [], 0
    for _, outputs in model.predict_batches(source):
        labels = truth.labels[done : (done := done + len(outputs["score"]))]
        if done <= len(truth.labels):
            parts.append(head.predictions_from(tf.constant(labels), outputs).numpy())
    if done != len(truth.labels):
        raise InputError(f"{source.name}: rows without a label must be taken out for this")
    columns = np.concatenate(parts, dtype=np.float64)
    return truth._replace(predictions=columns[:, 0] if columns.shape[1] == 1 else columns)


def slices(cells: pd.Series, fewest: int = 1) -> Iterator[tuple[str, np.ndarray]]:
    """The commonest values and then the rest, each with a mask of its samples."""
    counts = cells.value_counts()
    common = counts.index[counts >= fewest][:_MOST_SLICES]
    for value in common:
        yield value.decode(errors="replace"), cells.isin([value]).to_numpy()
    if (is_rare := ~cells.isin(common).to_numpy()).any():
        yield _REST, is_rare
