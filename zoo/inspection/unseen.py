"""Warns when data is scored whose ids the model does not know."""

import warnings
from typing import Any

import numpy as np

from zoo.data.source import Source
from zoo.embedding.blocks import id_blocks

_FEWEST_IDS, _MOST_NAMED = 20, 8


def warn_of_unseen_ids(model: Any, source: Source) -> None:
    """From the start of the data. L1 leaves known ids without a row too, so it is not judged."""
    schema = model.schema.replace(labels=(), weight=None, group=None, crosses=()).flattened()
    if schema.entities or not getattr(model, "keeps_all_ids", False):
        return
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # The real reading will give them.
        window = source.first_window(schema, scoring=True)
    shares = {}
    for block in id_blocks(window, schema) if window else ():
        for slot, feature in enumerate(block.features):
            ids = block.lists.select(
                [slot], len(block.features), block.table.num_rows
            ).values.numpy()
            if feature.holds_ids and len(ids) >= _FEWEST_IDS:
                shares[feature.name] = 1 - np.mean(model.has_rows(feature.vocabulary_name, ids))
    if names := sorted(
        (name for name in shares if shares[name] > 0.5), key=lambda name: -shares[name]
    ):
        listed = ", ".join(f"{name!r} {shares[name]:.0%}" for name in names[:_MOST_NAMED])
        warnings.warn(
            f"{source.name}: most ids of these features were never trained on, and count as "
            f"missing: {listed}{', ...' * (len(names) > _MOST_NAMED)}. If they are not new, they "
            "may be spelled otherwise than in training; `predict --trace` shows them",
            stacklevel=2,
        )
