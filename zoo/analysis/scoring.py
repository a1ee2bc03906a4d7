"""A model's score for each labelled sample, and the samples by a column's values."""

import warnings
from collections.abc import Iterator, Sequence
from typing import NamedTuple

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
from zoo.tasks import collected
from zoo.tasks.scored import Scored
from zoo.tasks.task import Task

_MOST_SLICES, _REST = 50, "(other)"
_HASHED = b"(text "
_LEAST_HASH = 10**15  # All but one hash in 9,000 are larger.


class Truth(NamedTuple):
    scored: Scored  # The first label, which stands for the predictions too.
    cells: pd.DataFrame  # Other columns, as bytes.
    places: np.ndarray  # Of these samples among all. Of a large set, they are a random share.
    total: int


def read_truth(source: Source, schema: Schema, keep: Sequence[str]) -> Truth:
    ids = [feature.name for feature in schema.features if feature.kind == "id"]
    as_text = [name for name in keep if source.keeps(name) or name not in ids]
    reader = BatchReader(source, schema.flattened(), Task.scoring_batch_size, as_text)
    share = collected.MOST_KEPT / max(source.estimate_samples() or 1, 1)
    parts, cells, places, total = [], [], [], 0
    for batch in reader.read(scoring=True):
        labels = batch.labels.numpy()[:, 0]
        groups = (batch if schema.group else ungrouped(batch)).groups.numpy()
        chosen = np.flatnonzero(collected.draws(groups, total) < share)
        parts.append(Scored(labels, labels, batch.weights.numpy(), groups).take(chosen))
        found = dict(zip(as_text, batch.kept.numpy().T, strict=True))
        found |= {name: _spelled_ids(batch, schema, name) for name in keep if name not in found}
        cells.append(pd.DataFrame({name: one[chosen] for name, one in found.items()}, dtype=object))
        places.append(total + chosen)
        total += len(labels)
    if not sum(map(len, places)):
        raise InputError(f"{source.name}: there are no samples, or too few groups for their number")
    truth = Truth(
        Scored.join(parts), pd.concat(cells, ignore_index=True), np.concatenate(places), total
    )
    if len(truth.places) < total:
        warnings.warn(
            f"to bound the memory, slices and comparisons are of {len(truth.places):,} of the "
            f"{total:,} samples, drawn at random. A difference's interval allows for that",
            stacklevel=2,
        )
    for name in (name for name in keep if name not in as_text):
        if any(value.startswith(_HASHED) for value in truth.cells[name].unique()):
            warnings.warn(
                f"{source.name} holds only hashes of the text in {name!r}. To see its values, "
                f"convert with --keep={name}",
                stacklevel=2,
            )
    return truth


def _spelled_ids(batch: Batch, schema: Schema, name: str) -> np.ndarray:
    """For data that keeps only ids, as shards do. Of text, that is its hash."""
    features = schema.flat_layout.id_features
    lists = batch.tables[0].lists.select([features.index(schema[name])], len(features), batch.size)
    spelled = np.full(len(batch.weights), b"", object)
    spelled[lists.lengths.numpy() > 0] = [
        b"%d" % one if abs(one) < _LEAST_HASH else _HASHED + b"%06x)" % (one % 2**24)
        for one in lists.values.numpy().tolist()
    ]
    return spelled


def scored_by(model: Predicting, head: Task, source: Source, truth: Truth) -> Scored:
    """`head` is the task of the first label, for this model or for the one it is compared with."""
    parts, done = [], 0
    for _, outputs in model.predict_batches(source):
        span = slice(*np.searchsorted(truth.places, [done, done + len(outputs["score"])]))
        own = truth.places[span] - done
        chosen = {n: tf.gather(outputs[n], own) for n in model.task.output_names}
        parts.append(head.predictions_from(tf.constant(truth.scored.labels[span]), chosen).numpy())
        done += len(outputs["score"])
    if done != truth.total:
        raise InputError(f"{source.name}: rows without a label must be taken out for this")
    columns = np.concatenate(parts, dtype=np.float64)
    return truth.scored._replace(predictions=columns[:, 0] if columns.shape[1] == 1 else columns)


def slices(cells: pd.Series, fewest: int = 1) -> Iterator[tuple[str, np.ndarray]]:
    """The commonest values and then the rest, each with a mask of its samples."""
    counts = cells.value_counts()
    common = counts.index[counts >= fewest][:_MOST_SLICES]
    for value in common:
        yield value.decode(errors="replace"), cells.isin([value]).to_numpy()
    if (is_rare := ~cells.isin(common).to_numpy()).any():
        yield _REST, is_rare
