"""Starts a vocabulary from the vectors that its feature's `init_from` names."""

import logging
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from zoo.artifacts.checkpoint import open_checkpoint
from zoo.core.errors import InputError, listed, unknown, within
from zoo.core.files import local
from zoo.data.cells import as_text, to_ids
from zoo.data.feature import Feature
from zoo.data.schema import Schema
from zoo.data.source import Source
from zoo.embedding.embedder import Embedder
from zoo.embedding.exchange import Vocabulary
from zoo.models.skipgram import SkipGram
from zoo.ops.ids import WORD_RULE
from zoo.vectors.files import read_vectors

log = logging.getLogger(__name__)
_LOW_COVERAGE = 0.5
# For a vocabulary: the data's ids with their repeats, and how it spells some of them.
UsedIds = Callable[[str], tuple[np.ndarray, set[str]]]


def start_vocabularies(embedder: Embedder, schema: Schema, used_ids: UsedIds) -> dict[str, float]:
    """Before the first step. Returns each one's share of ids that have a vector."""
    coverage = {}
    given = {f.vocabulary_name: f for f in schema.features if f.init_from}
    for name in [name for name in given if name not in embedder.started]:
        feature, (used, spelled) = given[name], used_ids(name)
        with within(f"init_from of {feature.name!r}"):
            vocabulary = Vocabulary(embedder, name, as_given=True)
            tokens, ids, vectors = _fitting(feature, vocabulary, schema.id_rule, spelled)
            share = _coverage(ids, used, tokens, feature)
        vocabulary.write(ids, vectors)
        coverage[name] = share
        embedder.started.add(name)
    return coverage


def read_projected_again(embedder: Embedder, schema: Schema) -> None:
    """When training goes on from a checkpoint. Nothing has changed those vectors, and their file
    may have grown. One that is gone is not needed."""
    for feature in (f for f in schema.features if f.project):
        if hasattr(feature.init_from, "frame") or Path(feature.init_from or "").exists():
            embedder.started.discard(feature.vocabulary_name)


def add_vectors(embedder: Embedder, schema: Schema, name: str, origin: Any) -> pd.Series:
    """Returns the ids' spellings, by id."""
    given = {f.vocabulary_name: f for f in schema.features if f.init_from}
    if name not in given:
        raise unknown("vocabulary with `init_from`", name, given)
    if not embedder.steps.numpy():
        raise InputError("the model has not been trained; name its first vectors in `init_from`")
    vocabulary, feature = (
        Vocabulary(embedder, name, as_given=True),
        given[name].replace(init_from=origin),
    )
    with within(feature.init_from):
        tokens, ids, vectors = _fitting(feature, vocabulary, schema.id_rule, set())
    vocabulary.write(ids, vectors)
    return as_text(tokens).set_axis(ids)


def with_vector_widths(schema: Schema) -> Schema:
    """A feature with `project` gets that of its vectors as its `dim`."""
    for feature in (f for f in schema.features if f.project and not f.dim):
        with within(f"init_from of {feature.name!r}"):
            changed = feature.replace(dim=_read(feature)[1].shape[1])
        schema = schema.replace(features=[changed if f is feature else f for f in schema.features])
    return schema


def _fitting(
    feature: Feature, vocabulary: Vocabulary, id_rule: int, spelled: set[str]
) -> tuple[pd.Series, np.ndarray, np.ndarray]:
    tokens, vectors = _read(feature)
    if (width := vectors.shape[1]) != vocabulary.dim:
        remedy = f"; give it `dim: {width}`, or the model that --embed_size" * (not feature.project)
        raise InputError(f"the vectors are {width} wide and the feature {vocabulary.dim}{remedy}")
    return _one_for_each_id(tokens, vectors, id_rule, spelled)


def _read(feature: Feature) -> tuple[pd.Series, np.ndarray]:
    origin: Any = feature.init_from
    if hasattr(origin, "frame"):
        tokens, vectors = _of_frame(origin.frame)
        if (repeats := pd.Index(to_ids(tokens, WORD_RULE)[0]).duplicated()).any():  # It lists ids.
            raise InputError(f"{tokens[repeats].iloc[0]!r:.40} has two vectors")
    elif (origin := local(origin)).is_dir():
        if open_checkpoint(origin, verify=False).about["model"] != SkipGram.__name__:
            raise InputError(
                f"{origin} holds no skip-gram; to go on from it, use --init_checkpoint"
            )
        tokens, vectors = _of_frame(SkipGram.load(origin, store="flat").vectors())
    else:
        spelled, vectors = read_vectors(origin)
        tokens = pd.Series([one.decode(errors="surrogateescape") for one in spelled], dtype=object)
    if feature.init_type:
        prefix = f"{feature.init_type}:"
        own = np.array([str(token).startswith(prefix) for token in tokens], bool)
        if not own.any():
            raise InputError(f"no token starts with {prefix!r}; the first is {tokens.iloc[0]!r}")
        tokens, vectors = tokens[own].map(lambda token: token[len(prefix) :]), vectors[own]
    return tokens.rename("token"), vectors


def _of_frame(frame: pd.DataFrame) -> tuple[pd.Series, np.ndarray]:
    try:
        if len(frame):
            return frame.index.to_series(), frame.to_numpy(np.float32)
    except (TypeError, ValueError):
        pass
    raise InputError("a DataFrame needs the ids as its index, and numbers alone in its columns")


def _one_for_each_id(
    tokens: pd.Series, vectors: np.ndarray, id_rule: int, preferred: set[str]
) -> tuple[pd.Series, np.ndarray, np.ndarray]:
    """Tokens, ids and vectors. Of `2` and `2.0`, the data's spelling wins, or else the first."""
    faults = {
        "has a vector that is not finite": ~np.isfinite(vectors).all(axis=1),
        "has two vectors": as_text(tokens).duplicated().to_numpy(),
    }
    for cause, bad in faults.items():
        if bad.any():
            raise InputError(f"{tokens.iloc[int(np.argmax(bad))]!r:.40} {cause}")
    ids = to_ids(tokens, id_rule)[0]
    order = np.argsort(~tokens.isin(preferred).to_numpy(), kind="stable")
    is_spare = pd.Index(ids[order]).duplicated()
    if not is_spare.any():
        return tokens, ids, vectors
    spare, kept = as_text(tokens.iloc[order[is_spare]]), np.sort(order[~is_spare])
    log.info("Other spellings of the same ids have vectors too; left out: %s", listed(spare, 5))
    return tokens.iloc[kept], ids[kept], vectors[kept]


def used_in(schema: Schema, source: Source) -> UsedIds:
    """In the data's first window."""

    def used(vocabulary: str) -> tuple[np.ndarray, set[str]]:
        own = [f for f in schema.features if f.vocabulary_name == vocabulary and f.holds_ids]
        window = source.first_window(schema.inputs(own))
        ids = window.tables[0].lists.values.numpy() if window else np.zeros(0, np.int64)
        return ids, {
            one for f in own if f.init_from for one in source.sampled_ids(f, schema.id_rule)
        }

    return used


def _coverage(ids: np.ndarray, used: np.ndarray, tokens: pd.Series, feature: Feature) -> float:
    distinct, counts = np.unique(used, return_counts=True)
    covered = np.isin(distinct, ids)
    if not covered.any():
        kind, colon, _ = str(tokens.iloc[0]).partition(":")
        hint = f"; an `init_type` such as {kind!r} takes one type's ids" if colon else ""
        raise InputError(
            f"none of the {len(distinct):,} ids in the first part of the data has a vector. The "
            f"vectors are for tokens like {tokens.iloc[0]!r:.40}{hint}"
        )
    share, of_uses = float(covered.mean()), counts[covered].sum() / counts.sum()
    message = (
        f"{feature.vocabulary_name!r} starts from {len(ids):,} vectors. In the first part of the "
        f"data they cover {share:.1%} of its ids and {of_uses:.1%} of their uses."
    )
    if of_uses < _LOW_COVERAGE:
        warnings.warn(message, stacklevel=2)
    else:
        log.info("%s", message)
    return share
