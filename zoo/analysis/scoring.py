"""A model's score for each labelled sample, and the samples by a column's values."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
import tensorflow as tf

from zoo.core.errors import InputError
from zoo.data.batch import Batch
from zoo.data.reader import BatchReader
from zoo.data.schema import Schema
from zoo.data.source import Source
from zoo.engine.scoring import ungrouped
from zoo.models.explaining import Predicting
from zoo.tasks.scored import Scored
from zoo.tasks.task import Task

_MOST_SLICES, _REST = 50, "(other)"
_LEAST_HASH = 10**15  # All but one hash in 9,000 are larger.


def read_truth(source: Source, schema: Schema, keep: Sequence[str]) -> tuple[Scored, pd.DataFrame]:
    """The first label, which stands for the predictions too, and the `keep` columns as bytes."""
    ids = [feature.name for feature in schema.features if feature.kind == "id"]
    as_text = [name for name in keep if source.keeps(name) or name not in ids]
    reader = BatchReader(source, schema.flattened(), Task.scoring_batch_size, as_text)
    parts, cells = [], []
    for batch in reader.read(scoring=True):
        labels = batch.labels.numpy()[:, 0]
        groups = (batch if schema.group else ungrouped(batch)).groups
        parts.append(Scored(labels, labels, batch.weights.numpy(), groups.numpy()))
        found = dict(zip(as_text, batch.kept.numpy().T, strict=True))
        found |= {name: _spelled_ids(batch, schema, name) for name in keep if name not in found}
        cells.append(pd.DataFrame(found, dtype=object))
    if not parts:
        raise InputError(f"{source.name}: there are no samples")
    return Scored.join(parts), pd.concat(cells, ignore_index=True)


def _spelled_ids(batch: Batch, schema: Schema, name: str) -> np.ndarray:
    """For data that keeps only ids, as shards do. Of text, that is its hash."""
    features = schema.flat_layout.id_features
    lists = batch.tables[0].lists.select([features.index(schema[name])], len(features), batch.size)
    spelled = np.full(len(batch.weights), b"", object)
    spelled[lists.lengths.numpy() > 0] = [
        b"%d" % one if abs(one) < _LEAST_HASH else b"(text %06x)" % (one % 2**24)
        for one in lists.values.numpy().tolist()
    ]
    return spelled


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
