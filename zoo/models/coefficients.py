"""A linear model's weights by feature and id."""

import itertools
from collections.abc import Iterator

import numpy as np
import pandas as pd
import tensorflow as tf

from zoo.data.feature import Feature
from zoo.data.inputs import open_source
from zoo.data.list_cells import spelled_ids
from zoo.data.numbers import MISSING_BUCKET
from zoo.data.reader import BatchReader
from zoo.data.schema import Schema
from zoo.embedding.blocks import salt_of
from zoo.embedding.linear import INTERCEPT, NUMBERS, LinearEmbedder, number_ids, number_names
from zoo.embedding.statistics import with_statistics
from zoo.embedding.table import VOCABULARY

_CHUNK = 1 << 16


def weight_frames(embedder: LinearEmbedder, schema: Schema, data: object) -> Iterator[pd.DataFrame]:
    """The weights other than 0, the largest first, in chunks. `data` spells the hashed ids."""
    found = []
    for some_keys, rows in embedder.table.scan():
        some_weights = embedder.table.weights_in(rows)[0][:, 0]
        kept = some_weights != 0
        found.append((some_keys[kept], rows[kept, VOCABULARY], some_weights[kept]))
    keys, numbers, weights = map(np.concatenate, zip(*found, strict=True))
    names = np.array(list(embedder.dims), object)
    ids = keys ^ np.array([salt_of(name) for name in names])[numbers]
    spelling = _own_spelling(with_statistics(schema))
    if data is not None:
        spelling |= _spelling_in(data, schema, pd.Index(keys))
    order = np.lexsort((ids, numbers, -np.abs(weights)))
    for start in range(0, max(len(order), 1), _CHUNK):
        at = order[start : start + _CHUNK]
        pairs = zip(keys[at].tolist(), ids[at].tolist(), strict=True)
        text = [spelling.get(key) or str(id) for key, id in pairs]
        yield pd.DataFrame({"feature": names[numbers[at]], "id": text, "weight": weights[at]})


def _own_spelling(schema: Schema) -> dict[int, str]:
    """By key: the names of the numbers, and the ranges of their buckets."""
    numbers = schema.flat_layout.number_features
    names = number_names(numbers)
    keys = number_ids(names).numpy() ^ salt_of(NUMBERS.name)
    spelling = dict(zip(keys.tolist(), names, strict=True)) | {salt_of(INTERCEPT.name): "0"}
    for feature in numbers:
        if isinstance(feature.buckets, tuple) and not feature.vocabulary:
            bounds = itertools.pairwise([-np.inf, *feature.buckets, np.inf])
            ranges = {number: f"[{low}, {high})" for number, (low, high) in enumerate(bounds)}
            ranges[MISSING_BUCKET] = "missing"
            spelling |= {id ^ salt_of(feature.name): text for id, text in ranges.items()}
    return spelling


def _spelling_in(data: object, schema: Schema, wanted: pd.Index) -> dict[int, str]:
    source = open_source(data)
    features: list[Feature] = [f for f in schema.features if f.holds_ids and source.keeps(f.name)]
    reader = BatchReader(source, schema.inputs(schema.features), _CHUNK, [f.name for f in features])
    spelling: dict[int, str] = {}
    for batch in reader.read(scoring=True):
        for feature, cells in zip(features, tf.unstack(batch.kept, axis=1), strict=True):
            ids, tokens = spelled_ids(cells, feature, schema.id_rule)
            keys = ids ^ salt_of(feature.vocabulary_name)
            used = wanted.get_indexer(keys) >= 0
            text = [token.decode(errors="replace") for token in tokens[used]]
            spelling |= zip(keys[used].tolist(), text, strict=True)
    return spelling
