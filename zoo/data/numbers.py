"""Scaling and bucketing of numbers: measured once on a sample, applied inside the model."""

import dataclasses
from collections.abc import Sequence

import numpy as np
import pandas as pd
import tensorflow as tf

from zoo.core.errors import within
from zoo.data import cells
from zoo.data.feature import Feature
from zoo.data.schema import Schema
from zoo.data.source import Source, require_columns
from zoo.ops.library import kernels, using_twins
from zoo.ops.lists import IdLists

DEFAULT_BUCKETS = 16
MISSING_BUCKET = -1
_CLIP = 10.0  # In spreads. One wild value must not wreck a step or a score.
_HEAVY_TAIL = 2.0  # The skewness from which a logarithm helps.


def measure_numbers(schema: Schema, source: Source) -> Schema:
    """Fills in the scales and bucket boundaries that the schema leaves open."""
    open_ones = [feature.name for feature in schema.features if not feature.is_measured]
    if not open_ones:
        return schema
    sample = source.sample_of(open_ones)
    with within(source.name):
        require_columns(open_ones, list(sample.columns))
    return schema.replace(
        features=[f if f.is_measured else _measure(f, sample[f.name]) for f in schema.features]
    )


def _measure(feature: Feature, column: pd.Series) -> Feature:
    numbers, bad = cells.try_numbers(column)  # The reader reports bad cells, with their lines.
    values = numbers[~bad & ~np.isnan(numbers)].astype(np.float32).astype(np.float64)
    values = values if len(values) else np.zeros(1)
    scale, buckets, center, spread = feature.scale, feature.buckets, feature.center, feature.spread
    if isinstance(buckets, int) and buckets:
        buckets = _boundaries(values, buckets)
    if scale == "auto":
        standard = (values - values.mean()) / (values.std() or 1)
        scale = "log" if abs(np.mean(standard**3)) > _HEAVY_TAIL else "standard"
    if scale == "log":
        values = np.sign(values) * np.log1p(np.abs(values))
    if scale != "none":
        center = _short(values.mean()) if center is None else center
        spread = spread or _short(values.std()) or 1.0
    return dataclasses.replace(feature, scale=scale, center=center, spread=spread, buckets=buckets)


def _boundaries(values: np.ndarray, buckets: int) -> tuple[float, ...]:
    """Buckets of about equal size; a value that fills several leaves their share to the rest."""
    ordered, boundaries = np.sort(values), []
    start = 0
    for left in range(buckets, 1, -1):
        last = ordered[start + max((len(ordered) - start) // left, 1) - 1]
        start = int(np.searchsorted(ordered, last, side="right"))
        if start == len(ordered):  # The largest value fills the rest, and gets a bucket of its own.
            if _short(last) not in boundaries:
                boundaries.append(_short(last))
            break
        boundaries.append(_short(ordered[start]))
    return tuple(boundaries)


def _short(value: float) -> float:
    """The shortest decimal that is the same float32."""
    return float(str(np.float32(value)))


def signed_log(numbers: tf.Tensor) -> tf.Tensor:
    return tf.sign(numbers) * tf.math.log(1 + tf.abs(numbers))


def scale_numbers(numbers: tf.Tensor, features: Sequence[Feature]) -> tf.Tensor:
    """[rows, numbers], ready for a dense layer. A missing number becomes 0, which is the mean."""
    columns = [feature for feature in features for _ in range(feature.width)]
    logs = [feature.scale == "log" for feature in columns]
    scaled = [feature.kind == "number" and feature.scale != "none" for feature in columns]
    pairs = list(zip(columns, scaled, strict=True))
    centers = [(feature.center or 0.0) if on else 0.0 for feature, on in pairs]
    spreads = [(feature.spread or 1.0) if on else 1.0 for feature, on in pairs]
    limits = np.where(scaled, _CLIP, np.inf).astype(np.float32)
    if not using_twins():
        rules = np.column_stack([logs, centers, spreads, limits]).astype(np.float32)
        return tf.ensure_shape(kernels().zoo_scale_numbers(numbers, rules), [None, len(columns)])
    if any(logs):
        logarithms = signed_log(numbers)
        numbers = logarithms if all(logs) else tf.where(logs, logarithms, numbers)
    missing = tf.math.is_nan(numbers)
    if any(scaled):
        numbers = tf.maximum(tf.minimum((numbers - centers) / spreads, limits), -limits)
    return tf.where(missing, 0.0, numbers)


def bucket_numbers(numbers: tf.Tensor, features: Sequence[Feature]) -> IdLists:
    """One id per row and feature: how many of its boundaries the number reaches."""
    boundaries = [f.buckets if isinstance(f.buckets, tuple) else () for f in features]
    most = max(1, *map(len, boundaries))
    padded = tf.constant(
        [[*some, *[np.inf] * (most - len(some))] for some in boundaries], tf.float32
    )
    missing = tf.constant(MISSING_BUCKET, tf.int64)
    if using_twins():
        by_feature = tf.transpose(numbers)
        buckets = tf.searchsorted(padded, by_feature, "right", tf.int64)
        ids = tf.reshape(tf.where(tf.math.is_nan(by_feature), missing, buckets), [-1])
    else:
        (ids := kernels().zoo_bucket(numbers, padded, missing)).set_shape([None])
    return IdLists(ids, tf.range(tf.size(ids) + 1), tf.zeros([0]))
