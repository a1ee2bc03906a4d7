"""What a model takes from its data before its first step. Checkpoints keep all of it.

The default rates and penalties suit values and sample weights near 1, and labels that are not rare.
"""

import logging
import warnings
import zlib
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
import tensorflow as tf

from zoo.core.errors import NotLearningWarning, listed
from zoo.data import cells
from zoo.data.feature import MAIN, Feature
from zoo.data.list_cells import with_whole_items
from zoo.data.schema import Schema
from zoo.data.sharing import compress
from zoo.data.source import Source

log = logging.getLogger(__name__)
_USUAL_WEIGHTS = (0.5, 10)  # A mean sample weight outside these is scaled to 1.
_LARGE_VALUE, _HUGE_VALUE = 2, 100
# A tower finds a higher base rate by itself, and its embeddings learn faster for the climb.
RARE_WITH_TOWER, RARE_WITHOUT_TOWER = 0.005, 0.05
_ITEMS_WORTH_SHARING, _CHECKED_ROWS = 16, 1000


class Adaptations(NamedTuple):
    values: Literal["scale", "warn", "keep"] = "scale"  # Large ones, as the weights of ids.
    weights: bool = True
    rare: float = RARE_WITH_TOWER  # A label below this rate has its bias start there.
    sharing: bool = True  # Whether it trains flat on data that `shares_little`.


def adapted_schema(schema: Schema, source: Source, adapts: Adaptations) -> Schema:
    """For an untrained model: how its lists and ids are to be read, and large values scaled."""
    schema = schema.replace(id_rule=source.id_rule or schema.id_rule)
    lists = [f for f in schema.features if f.holds_ids and f.syntax(schema.id_rule).splits_items]
    for feature in (f for f in lists if with_whole_items(f, source.peek(f.name)).whole_items):
        schema = schema.with_feature(feature.name, whole_items=True)
    if adapts.values != "scale":
        return schema
    weighted = [f for f in schema.features if f.weights and f.scale == "auto"]
    large = {n: one for n, one in _magnitudes(schema, weighted, source).items() if _is_large(one)}
    if large:
        log.info("The values of %s are far above 1, and get `scale: log`.", listed(large))
    for name, values in large.items():
        spread = round(max(_root_mean_square(np.log1p(values)), 1), 3)
        schema = schema.with_feature(name, scale="log", spread=spread)
    return schema


def with_adaptations(schema: Schema, adapted: Schema) -> Schema:
    """A model may have moved or dropped features of the schema that it was given."""
    names = ("scale", "spread", "whole_items")
    changes = {f.name: {name: vars(f)[name] for name in names} for f in adapted.features}
    features = [f.replace(**changes.get(f.name, {})) for f in schema.features]
    return schema.replace(features=features, id_rule=adapted.id_rule)


def shares_little(schema: Schema, source: Source) -> bool:
    """Whether the shared tables have no long lists. The fused layers take each distinct id once as
    it is, so sharing the rest saves nothing, and shuffling a user's samples together costs AUC."""
    shared = [feature for feature in schema.features if feature.table != MAIN]
    if not (shared and source.can_peek) or source.is_batched:
        return False
    items: float = sum(f.width for f in shared if f.kind == "vector")
    if any(f.is_list and f.holds_ids for f in shared) and (window := source.first_window(schema)):
        some = compress(window.take(tf.range(min(int(window.size), 10_000)), schema), schema)
        items += sum(len(t.lists.values) / max(int(t.num_rows), 1) for t in some.tables[1:])
        items -= sum(f.kind == "id" for f in shared)
    if items < _ITEMS_WORTH_SHARING:
        log.info("The shared tables have no long lists, so training shuffles sample by sample.")
    return items < _ITEMS_WORTH_SHARING


def warn_of_large_values(schema: Schema, source: Source) -> str:
    """A step of the usual size is far too long for them. Returns the suspects, for a message."""
    found = _magnitudes(schema, [*filter(_is_unscaled, schema.features)], source)
    for name in (name for name, values in found.items() if values.max() > _HUGE_VALUE):
        warnings.warn(
            f"the values of {name!r} reach {found[name].max():.3g}, and training needs them to be "
            "near 1; give the feature `scale: log` in a --config",
            NotLearningWarning,
            stacklevel=2,
        )
    large = [name for name, values in found.items() if _is_large(values)]
    return listed(large) if large else ""


def _is_unscaled(feature: Feature) -> bool:
    if feature.weights or feature.kind == "vector":
        return feature.scale != "log"
    return feature.scale == "none"


def _is_large(magnitudes: np.ndarray) -> bool:
    return _root_mean_square(magnitudes) > _LARGE_VALUE or magnitudes.max() > _HUGE_VALUE


def _root_mean_square(values: np.ndarray) -> float:
    return float(np.sqrt(np.mean(np.square(values, dtype=np.float64))))


def _magnitudes(
    schema: Schema, features: Sequence[Feature], source: Source
) -> dict[str, np.ndarray]:
    """Of each feature's numbers or weights, if it has any in the first part of the data."""
    if not (features and source.can_peek):
        return {}
    if (window := source.first_window(schema := schema.inputs(features))) is None:
        return {}
    (table,), layout = window.tables, schema.flat_layout
    values = {
        f.name: table.lists.select([slot], len(layout.id_features), window.size).weights
        for slot, f in enumerate(layout.id_features)
    }
    for feature in layout.number_features:
        values[feature.name] = tf.gather(table.numbers, layout.number_columns([feature]), axis=1)
    present = {name: np.abs(some.numpy()[~np.isnan(some)]) for name, some in values.items()}
    return {name: some for name, some in present.items() if some.size}


def checksum(source: Source, schema: Schema) -> int | None:
    """Of some cells: enough to know the same data again. None for a stream."""
    if not (source.can_peek and source.estimate_samples()):
        return None
    columns = (source.peek(name) for name in (*schema.labels, schema.features[0].name))
    some = (cells.as_text(one.iloc[:: len(one) // _CHECKED_ROWS + 1]) for one in columns)
    return zlib.crc32(ascii([one.tolist() for one in some]).encode())


def weight_scale(weights: np.ndarray, scale: float) -> float:
    """The factor for these sample weights: `scale`, unless it leaves their mean far from 1."""
    mean = float(weights[weights > 0].mean()) if weights.any() else None
    if not mean or _USUAL_WEIGHTS[0] <= mean * scale <= _USUAL_WEIGHTS[1]:
        return scale
    log.info("The sample weights average %.3g; training scales them to average 1.", mean)
    return 1 / mean


def sampled_labels(
    source: Source, schema: Schema, class_factors: Sequence[float]
) -> tuple[np.ndarray, np.ndarray]:
    """Some [samples, labels], and their weights. What is missing or bad, the reader will report."""
    targets, weight = schema.label_targets, source.weight_column(schema)
    columns = [cells.try_labels(source.peek(one.name), one) for one in targets]
    given, bad = cells.try_numbers(
        source.peek(weight) if weight else pd.Series(1, range(len(columns[0])))
    )
    if any(len(column) != len(given) for column in columns):
        return np.zeros([0, len(columns)]), np.zeros(0)
    labels = np.column_stack(columns).clip([-np.inf if one.is_number else 0 for one in targets])
    weights = np.where((given >= 0) & ~bad & ~np.isnan(labels).any(axis=1), given, 0)
    labels = np.nan_to_num(labels)
    factors = (
        np.interp(labels[:, 0], range(len(class_factors)), class_factors) if class_factors else 1
    )
    return labels, weights * factors
