"""Warns when a model reads ids that it does not know."""

import collections
import functools
import itertools
import warnings
from collections.abc import Iterator
from typing import Any, Protocol

import numpy as np
import pandas as pd

from zoo.data.batch import Batch
from zoo.data.cells import to_ids
from zoo.data.reader import BatchReader
from zoo.data.respelling import respelling
from zoo.data.schema import Schema
from zoo.data.source import Source

_FIRST_SAMPLES, _FEWEST_IDS, _MOST_NAMED = 8192, 20, 8
_MOST_RESPELLED = 24  # Features. Each takes a few milliseconds.
_SOME, _MOST = 0.02, 0.5


class Knowing(Protocol):
    """A model or an export, which knows its ids."""

    schema: Schema
    keeps_all_ids: bool

    def has_rows(self, vocabulary: str, ids: np.ndarray) -> np.ndarray: ...


class WatchedReader(BatchReader):
    """Notes the ids of the first batches and of a few later ones, and checks them at the end."""

    def __init__(self, model: Knowing | None, *arguments: Any) -> None:
        """Nothing is checked without a `model`, or after the first pass."""
        super().__init__(*arguments)
        self._model = model

    def read(self, **order: Any) -> Iterator[Batch]:
        noted, samples = [], 0
        for number, batch in enumerate(super().read(**order), 1):
            if self._model and (samples < _FIRST_SAMPLES or number.bit_count() == 1):
                noted.append(batch)
                samples += len(batch.weights)
            yield batch
        if noted and self._model:
            warn_of_unseen_ids(self._model, self.source, self.schema, noted)
        self._model = None


def warn_of_unseen_at_start(model: Knowing, source: Source, trained: Schema) -> None:
    """Before a model goes on training. Features that are new to it are not checked."""
    known = {feature.vocabulary_name for feature in trained.features}
    features = [f for f in model.schema.features if f.holds_ids and f.vocabulary_name in known]
    if features and source.can_peek:
        reader = BatchReader(source, model.schema.inputs(features), _FIRST_SAMPLES)
        batches = list(itertools.islice(reader.read(scoring=True), 1))
        warn_of_unseen_ids(model, source, reader.schema, batches)


def warn_of_unseen_ids(
    model: Knowing, source: Source, schema: Schema, batches: list[Batch]
) -> None:
    if model.schema.takes_text:  # New words are what a tagger is for.
        return
    unseen, shares, hints = {}, {}, []
    for name, ids in _ids_by_feature(batches, schema).items():
        if (padding := schema[name].padding) is not None:
            ids = ids[ids != to_ids(pd.Series([padding]), schema.id_rule)[0][0]]
        share = 1 - np.mean(model.has_rows(schema[name].vocabulary_name, ids)) if len(ids) else 0
        unseen[name] = share
        # L1 leaves known ids without a row too.
        if share > _MOST and len(ids) >= _FEWEST_IDS and model.keeps_all_ids:
            shares[name] = share
    suspects = [name for name in sorted(unseen, key=lambda n: -unseen[n]) if unseen[name] > _SOME]
    for feature in (schema[name] for name in suspects[:_MOST_RESPELLED]):
        has_rows = functools.partial(model.has_rows, feature.vocabulary_name)
        if hint := respelling(
            source.sampled_ids(feature, schema.id_rule), has_rows, schema.id_rule
        ):
            shares[feature.name] = unseen[feature.name]
            hints.append(f"In {feature.name!r}, {hint}")
    if names := sorted(shares, key=lambda name: -shares[name]):
        listed = ", ".join(f"{name!r} {shares[name]:.0%}" for name in names[:_MOST_NAMED])
        advice = ". ".join(hints[:_MOST_NAMED]) or (
            "If they are not new, they may be spelled otherwise than in training; "
            "`predict --trace` shows them"
        )
        warnings.warn(
            f"{source.name}: many ids of these features were never trained on, and count as "
            f"missing: {listed}{', ...' * (len(names) > _MOST_NAMED)}. {advice}",
            stacklevel=2,
        )


def _ids_by_feature(batches: list[Batch], schema: Schema) -> dict[str, np.ndarray]:
    """A single id in a shared row counts once for each of its samples."""
    found = collections.defaultdict(list)
    for batch in batches:
        for table, layout in zip(batch.tables, batch.layouts(schema), strict=True):
            values, offsets = table.lists.values.numpy(), table.lists.offsets.numpy()
            rows = len(table.numbers)
            uses = table.samples_per_row().numpy()
            for slot, feature in enumerate(layout.id_features):
                own = offsets[slot * rows : (slot + 1) * rows + 1]
                ids = values[own[0] : own[-1]]
                found[feature.name].append(
                    ids if feature.is_list else ids.repeat(uses[np.diff(own) > 0])
                )
    return {name: np.concatenate(some) for name, some in found.items()}
