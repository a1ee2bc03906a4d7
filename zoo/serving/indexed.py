"""Answers a retrieval model's signatures from its index: embed, propose, and score exactly."""

from collections.abc import Mapping

import numpy as np
import tensorflow as tf

from zoo.artifacts.loaded import LoadedExport

SIGNATURES = ("serving_default", "recommend", "filtered")


def search_index(
    model: LoadedExport, signature: str, inputs: Mapping[str, tf.Tensor]
) -> dict[str, tf.Tensor]:
    """If conditions leave too few of the candidates, the whole catalogue is searched after all."""
    assert model.index
    embedded, wanted = model.call("embed", inputs), inputs["k"].numpy()
    seen, rows = embedded["seen"].numpy(), len(wanted)
    queries = embedded["vector"].numpy().reshape(rows, -1, model.item_dim)
    # A user's own items are likely to be among the best, and take the places of others.
    top = min(int(wanted.max()), model.num_items) + min(seen.shape[1], 1000) // 4
    places = np.sort(model.index.candidates(queries, top), axis=1)
    places[:, 1:][places[:, 1:] == places[:, :-1]] = -1
    bars_seen = inputs["keep_seen"].numpy() == 0 if "keep_seen" in inputs else np.ones(rows, bool)
    for row in np.flatnonzero(bars_seen):
        places[row, np.isin(places[row], seen[row])] = -1
    proposed = {"vector": embedded["vector"], "candidates": tf.constant(places.astype(np.int32))}
    where = inputs["where"] if "where" in inputs else tf.constant(np.empty([rows, 0], "S1"))
    found = model.call("rescore", {**proposed, "k": inputs["k"], "where": where})
    if ((found["items"].numpy() != b"").sum(axis=1) < wanted).any():
        return model.call(signature, inputs)
    return {**found, "known": (seen >= 0).sum(axis=1, dtype=np.int32)}
