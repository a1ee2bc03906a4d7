"""A Feature for each column of a sample."""

import warnings

import numpy as np
import pandas as pd

from zoo.core.errors import listed
from zoo.data.feature import Feature
from zoo.data.infer import doubts
from zoo.data.infer.lists import infer_list
from zoo.data.infer.quantities import guess_kind
from zoo.data.numbers import DEFAULT_BUCKETS


def infer_features(sample: pd.DataFrame, clicks: np.ndarray | None) -> dict[str, Feature]:
    """`clicks` has each row's label as a boolean, if there is one."""
    features, unsure = {}, dict[str, list[str]]()
    for name, column in sample.items():
        if listed_feature := infer_list(name, column):
            features[name] = listed_feature
            continue
        kind, is_sure = guess_kind(name, column, clicks)
        if not is_sure:
            unsure.setdefault(kind, []).append(name)
        if kind == "number":
            doubts.warn_of_thousands(name, column)
            features[name] = Feature(name, "number", buckets=DEFAULT_BUCKETS)
        else:
            doubts.warn_of_odd_ids(name, column)
            doubts.warn_of_merged_ids(name, column)
            features[name] = Feature(name, padding=doubts.missing_word(column))
    if unsure:
        taken = "; ".join(f"as {kind}s: {listed(names)}" for kind, names in unsure.items())
        warnings.warn(
            f"unsure whether these columns hold ids or numbers. They are read {taken}. Where that "
            "is wrong, give the feature its `kind` in a --config, or with `schema.with_feature`",
            stacklevel=2,
        )
    return features
