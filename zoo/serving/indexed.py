"""Answers a retrieval model's signatures from its index: embed, propose, and score exactly."""

from collections.abc import Mapping

import numpy as np
import tensorflow as tf

from zoo.artifacts.loaded import LoadedExport

SIGNATURES = ("serving_default", "recommend", "filtered")
_LONGEST = 2000
Tensors = dict[str, tf.Tensor]


def search_index(model: LoadedExport, inputs: Mapping[str, tf.Tensor]) -> Tensors:
    """A very long list is found exactly, and so is one that conditions leave too few items for."""
    wanted, rows = inputs["k"].numpy(), len(inputs["k"])
    usual = {"where": np.empty([rows, 0], "S1"), "keep_seen": np.zeros(rows, np.int32)}
    inputs = {name: tf.constant(array) for name, array in usual.items()} | dict(inputs)
    if wanted.max() <= _LONGEST:
        found = _from_candidates(model, inputs)
        if ((found["items"].numpy() != b"").sum(axis=1) >= wanted).all():
            return found
    return model.call("filtered", inputs)  # It holds only one user's scores at a time.


def _from_candidates(model: LoadedExport, inputs: Tensors) -> Tensors:
    assert model.index
    embedded = model.call("embed", inputs)
    seen = embedded["seen"].numpy()
    queries = embedded["vector"].numpy().reshape(len(seen), -1, model.item_dim)
    # A user's own items are likely to be among the best, and take the places of others.
    top = int(inputs["k"].numpy().max()) + min(seen.shape[1], _LONGEST) // 4
    places = np.sort(model.index.candidates(queries, top), axis=1).astype(np.int32)
    places[:, 1:][places[:, 1:] == places[:, :-1]] = -1
    for row in np.flatnonzero(inputs["keep_seen"].numpy() == 0):
        places[row, np.isin(places[row], seen[row])] = -1
    proposed = {"vector": embedded["vector"], "candidates": tf.constant(places)}
    known = tf.constant((seen >= 0).sum(axis=1, dtype=np.int32))
    return model.call("rescore", inputs | proposed) | {"known": known}
