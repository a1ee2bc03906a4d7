"""The tokens that have vectors. A Table knows only their ids."""

import functools
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
import tensorflow as tf

from zoo.core.errors import InputError, unknown
from zoo.data.corpus.indexed import Corpus
from zoo.ops.ids import WORD_RULE, text_to_ids

_AT_ONCE = 1 << 18


def folded(text: tf.Tensor, lowercase: bool) -> tf.Tensor:
    return tf.strings.lower(text, encoding="utf-8") if lowercase else text


def spelled_ids(tokens: Sequence[bytes], lowercase: bool) -> tuple[np.ndarray, np.ndarray]:
    """The tokens as the model spells them, and their ids."""
    spelled, ids = np.array(tokens, object), np.zeros(len(tokens), np.int64)
    for start in range(0, len(tokens), _AT_ONCE):
        some = slice(start, start + _AT_ONCE)
        text = folded(tf.constant(spelled[some], tf.string), lowercase)
        ids[some] = text_to_ids(text, WORD_RULE)
        if lowercase:
            spelled[some] = text.numpy()
    return spelled, ids


def types_of(tokens: np.ndarray) -> pd.Categorical:
    """What stands before each one's first colon, or nothing."""
    return pd.Categorical([one[: max(one.find(b":"), 0)].decode() for one in tokens.tolist()])


class Lexicon:
    """Distinct ids, each with a spelling and a count. The most frequent come first."""

    def __init__(self, tokens: np.ndarray, ids: np.ndarray, counts: np.ndarray) -> None:
        self.tokens, self.ids, self.counts = tokens, ids, counts

    @classmethod
    def merged(cls, tokens: np.ndarray, ids: np.ndarray, counts: np.ndarray) -> "Lexicon":
        """Tokens of one id, such as `7` and `7.0`, get the commonest spelling."""
        order = np.argsort(-counts, kind="stable")
        places, distinct = pd.factorize(ids[order])
        firsts = order[np.diff(np.maximum.accumulate(places), prepend=-1) > 0]
        totals = np.bincount(places, counts[order]).astype(np.int64)
        ranks = np.argsort(-totals, kind="stable")
        return cls(tokens[firsts[ranks]], distinct[ranks], totals[ranks])

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray] | None = None) -> "Lexicon":
        if not arrays or not len(arrays["ids"]):
            return cls(np.zeros(0, object), np.zeros(0, np.int64), np.zeros(0, np.int64))
        tokens = np.array(arrays["tokens"].tobytes().split(b"\n"), object)
        return cls(tokens, arrays["ids"], arrays["counts"])

    def to_arrays(self) -> dict[str, np.ndarray]:
        text = np.frombuffer(b"\n".join(self.tokens.tolist()), np.uint8)
        return {"tokens": text, "ids": self.ids, "counts": self.counts}

    def __len__(self) -> int:
        return len(self.ids)

    def __add__(self, other: "Lexicon") -> "Lexicon":
        if not len(self):
            return other
        pairs = (self.tokens, other.tokens), (self.ids, other.ids), (self.counts, other.counts)
        return Lexicon.merged(*map(np.concatenate, pairs))

    def find(self, ids: np.ndarray) -> np.ndarray:
        """Their places, or -1."""
        return self._index.get_indexer(ids)

    @functools.cached_property
    def _index(self) -> pd.Index:
        return pd.Index(self.ids)

    @functools.cached_property
    def types(self) -> pd.Categorical:
        return types_of(self.tokens)

    @property
    def is_typed(self) -> bool:
        """Whether these are, for the most part, the nodes of a graph with several types."""
        typed = self.types != ""
        return (
            len(set(self.types.codes[typed])) > 1
            and self.counts[typed].sum() > self.counts.sum() / 2
        )

    def of_type(self, name: str) -> np.ndarray:
        if name not in self.types.categories:
            raise unknown("type", name, filter(None, self.types.categories))
        return np.flatnonzero(self.types == name)


def read_lexicon(
    corpus: Corpus, known: Lexicon, lowercase: bool, min_count: int
) -> tuple[Lexicon, np.ndarray]:
    """The corpus's tokens that are frequent or `known`, and each element's place there, or -1."""
    assert corpus.tokens is not None and corpus.counts is not None
    if corpus.longest < 2:
        shown = f", such as {corpus.tokens[0].decode()[:40]!r}" if corpus.size else ""
        raise InputError(
            f"no line holds more than one token{shown}, so there is no pair to learn from. A line "
            "is a sentence or a walk, with spaces or tabs between its tokens"
        )
    spelled, ids = spelled_ids(corpus.tokens, lowercase)
    found = Lexicon.merged(spelled, ids, corpus.counts)
    kept = found.counts >= np.where(known.find(found.ids) < 0, min_count, 1)
    if kept.sum() < 2:
        raise InputError(
            f"{kept.sum()} of the {len(found):,} tokens occur {min_count} times or more, so there "
            "is nothing to learn; lower --min_count, or give more text"
        )
    lexicon = Lexicon(found.tokens[kept], found.ids[kept], found.counts[kept])
    return lexicon, lexicon.find(ids).astype(np.int32)
