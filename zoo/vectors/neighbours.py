"""The best-scoring tokens, exactly."""

from collections.abc import Sequence

import numpy as np

_SCORES_AT_ONCE = 1 << 24


def unit_length(vectors: np.ndarray) -> np.ndarray:
    """In place. A vector of zeros stays so."""
    lengths = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))
    vectors /= np.maximum(lengths, 1e-30)[:, None]
    return vectors


def nearest(
    queries: np.ndarray,
    candidates: np.ndarray,
    barred: Sequence[np.ndarray] | np.ndarray,
    top: int,
    *,
    softmax: bool = False,
) -> tuple[np.ndarray, np.ndarray]:
    """The places and scores of the candidates with the largest products, [queries, top].

    `barred` lists for each query those that it may not get, or -1. Where too few are
    left, the score is -inf.
    """
    top, at_once = min(top, len(candidates)), max(_SCORES_AT_ONCE // len(candidates), 1)
    places, scores = np.zeros([len(queries), top], np.int64), np.zeros([len(queries), top], "f4")
    for start in range(0, len(queries), at_once):
        some = slice(start, start + at_once)
        all_scores = queries[some] @ candidates.T
        if softmax:
            all_scores = np.exp(all_scores - all_scores.max(axis=1, keepdims=True))
            all_scores /= all_scores.sum(axis=1, keepdims=True)
        for row, own in zip(all_scores, barred[some], strict=True):
            row[own[own >= 0]] = -np.inf
        if top == 1:
            best = all_scores.argmax(axis=1)[:, None]
        else:
            best = np.argpartition(all_scores, -top, axis=1)[:, -top:]
        found = np.take_along_axis(all_scores, best, axis=1)
        order = np.lexsort((best, -found))
        places[some], scores[some] = (np.take_along_axis(a, order, axis=1) for a in (best, found))
    return places, scores
