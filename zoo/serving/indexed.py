"""Answers a retrieval model's signatures from its index: the graph embeds the user, the index
proposes items, and NumPy scores those exactly. A second graph for that would be slower."""

from collections.abc import Mapping, Sequence

import numpy as np
import tensorflow as tf

from zoo.artifacts.export import ITEM_LABELS, ITEM_VECTORS, NO_ITEM
from zoo.artifacts.loaded import LoadedExport, in_one_thread
from zoo.data.events.log import find
from zoo.ops.ids import text_to_ids
from zoo.serving.requests import Arrays

SIGNATURES = ("serving_default", "recommend", "filtered")
_LONGEST = 2000


def search_index(model: LoadedExport, inputs: Arrays) -> Mapping[str, object]:
    """A very long list is found exactly, and so is one that conditions leave too few items for."""
    wanted = np.maximum(inputs["k"], 0)
    options = {"where": np.empty([len(wanted), 0], "S1"), "keep_seen": np.zeros_like(wanted)}
    options |= {name: inputs[name] for name in options.keys() & inputs.keys()}
    if wanted.max() <= _LONGEST and (found := _from_index(model, inputs, wanted, **options)):
        return found
    # Unlike `recommend`, it holds only one user's scores at a time.
    return model.call_on("filtered", options | {**inputs})


def _from_index(
    model: LoadedExport,
    inputs: Arrays,
    wanted: np.ndarray,
    where: np.ndarray,
    keep_seen: np.ndarray,
) -> dict[str, np.ndarray] | None:
    assert model.index
    seen, vectors = zip(*(_history(model, one) for one in inputs["history"]), strict=True)
    known, shape = np.array([*map(len, seen)], np.int32), (len(wanted), wanted.max())
    with in_one_thread():
        queries = _queries(model, inputs, vectors).reshape(len(seen), -1, model.item_dim)
    # A user's own items are likely to be among the best, and take the places of others.
    proposed = model.index.candidates(queries, int(shape[1]) + min(int(known.max()), _LONGEST) // 4)
    items, scores = np.full(shape, b"", object), np.full(shape, NO_ITEM, np.float32)
    (ids, base), (new_ids, overlay) = model.arrays(ITEM_VECTORS)
    for row, top in enumerate(wanted):
        barred = {-1} if keep_seen[row] else {-1, *seen[row].tolist()}
        places = _current(model, np.fromiter({*proposed[row].tolist()} - barred, np.int64))
        if any(where[row]):
            asked = {"ids": _at(ids, new_ids, places), "where": where[row]}
            places = places[model.call_on("meets", asked)["met"].numpy()]
        if len(places) < top:
            return None
        own = np.einsum("cd,id->ic", _at(base, overlay, places), queries[row]).max(axis=0)
        best = np.lexsort([places, -own])[:top]
        items[row, :top] = _names(model, places[best], _at(ids, new_ids, places[best]))
        scores[row, :top] = own[best]
    return {"items": items, "scores": scores, "known": known}


def _queries(model: LoadedExport, inputs: Arrays, vectors: Sequence[np.ndarray]) -> np.ndarray:
    if "query" not in model.inputs:  # The first exports lack it.
        return model.call_on("embed", inputs)["vector"].numpy()
    latest = [one[-model.export.about["max_history"] :] for one in vectors]
    found = {"history": np.concatenate(latest), "k": np.array([*map(len, latest)], np.int32)}
    return model.call_on("query", {**inputs} | found)["queries"].numpy()


def _history(model: LoadedExport, texts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The places of a history's known items, and their vectors."""
    assert model.schema
    (ids, vectors), (new_ids, new_vectors) = model.arrays(ITEM_VECTORS)
    wanted = text_to_ids(tf.constant(texts[texts != b""], tf.string), model.schema.id_rule).numpy()
    old, new = find(ids, wanted), find(new_ids, wanted)
    own = np.zeros([len(wanted), model.item_dim], np.float32)
    own[old >= 0], own[new >= 0] = vectors[old[old >= 0]], new_vectors[new[new >= 0]]
    places, is_there = np.where(new >= 0, len(ids) + 1 + new, old), own.any(axis=1)
    return places[is_there], own[is_there]


def _at(base: np.ndarray, overlay: np.ndarray, places: np.ndarray) -> np.ndarray:
    """On the Shelf, the overlay comes after the base and its last row, which is no item."""
    rows, is_new = base.take(places, axis=0, mode="clip"), places > len(base)
    rows[is_new] = overlay[places[is_new] - len(base) - 1]
    return rows


def _current(model: LoadedExport, places: np.ndarray) -> np.ndarray:
    """Those of the Shelf's places that no delta has changed or removed."""
    (ids, _), (new_ids, new_vectors) = model.arrays(ITEM_VECTORS)
    if not len(new_ids):
        return places
    old, new = places[places < len(ids)], places[places > len(ids)]
    is_kept = new_vectors[new - len(ids) - 1].any(axis=1)
    return np.append(old[find(new_ids, ids[old]) < 0], new[is_kept])


def _names(model: LoadedExport, places: np.ndarray, ids: np.ndarray) -> np.ndarray:
    """The bases of the labels and the vectors have the same ids, so those need no search."""
    (known, labels), (new_ids, new_labels) = model.arrays(ITEM_LABELS)
    width = model.export.formats[ITEM_LABELS].widths[0]
    words, old, new = np.zeros([len(ids), width], np.int64), places.copy(), find(new_ids, ids)
    old[places > len(known)] = find(known, ids[places > len(known)])
    words[old >= 0] = labels[old[old >= 0], :width]
    words[new >= 0] = new_labels[new[new >= 0], :width]
    return words.view(f"S{8 * width}")[:, 0]
