"""A model's score for each labelled sample, and the samples by a column's values."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from zoo.data.reader import BatchReader
from zoo.data.schema import Schema
from zoo.data.source import Source
from zoo.errors import InputError
from zoo.loop.loops import ungrouped
from zoo.loop.scored import Scored
from zoo.models.rows import SCORING_BATCH

_MOST_SLICES, _REST = 50, "(other)"
_EDGE = 2.0**-25  # A float32 probability can round to 0 or 1.


def read_truth(source: Source, schema: Schema, keep: Sequence[str]) -> tuple[Scored, pd.DataFrame]:
    """The first label, which stands for the logits too, and the `keep` columns as bytes."""
    parts, cells = [], []
    for batch in BatchReader(source, schema, SCORING_BATCH, keep).read(scoring=True):
        labels, groups = (
            batch.labels.numpy()[:, 0],
            (batch if schema.group else ungrouped(batch)).groups,
        )
        parts.append(Scored(labels, labels, batch.weights.numpy(), groups.numpy()))
        cells.append(batch.kept.numpy().reshape(len(labels), len(keep)))
    if not parts:
        raise InputError(f"{source.name}: there are no samples")
    return Scored.join(parts), pd.DataFrame(np.concatenate(cells), columns=keep, dtype=object)


def scored_by(model: Any, source: Source, truth: Scored) -> Scored:
    batches = [outputs["score"].numpy()[:, 0] for _, outputs in model.predict_batches(source)]
    scores = np.concatenate(batches, dtype=np.float64)
    if len(scores) != len(truth.labels):
        raise InputError(f"{source.name}: rows without a label must be taken out for this")
    if model.schema.graded:
        return truth._replace(logits=scores)
    scores = np.clip(scores, np.finfo(np.float32).tiny, 1 - _EDGE)
    return truth._replace(logits=np.log(scores) - np.log1p(-scores))


def slices(cells: pd.Series, fewest: int = 1) -> Iterator[tuple[str, np.ndarray]]:
    """The commonest values and then the rest, each with a mask of its samples."""
    counts = cells.value_counts()
    common = counts.index[counts >= fewest][:_MOST_SLICES]
    for value in common:
        yield value.decode(errors="replace"), cells.isin([value]).to_numpy()
    if (is_rare := ~cells.isin(common).to_numpy()).any():
        yield _REST, is_rare
