"""T5's span corruption. The masks are drawn as the corpus is read, and are never stored.

text     the cat sat on the mat
input    the <0> on the <1> </s>
target   <0> cat sat <1> mat <2> </s>
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import tensorflow as tf

from zoo.core.errors import InputError
from zoo.data.batch import Batch, Pieces
from zoo.data.corpus.indexed import Corpus
from zoo.data.schema import Schema
from zoo.data.source import Source, Units
from zoo.data.units import Order, deal_units

_SAMPLES_PER_PIECE = 64  # Neighbours, which one unit reads together.


@dataclass(frozen=True)
class Corruption:
    noise: float
    span_length: float
    sentinels: Sequence[int]
    end: int

    def __call__(self, ids: np.ndarray, seed: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
        """The input and the target."""
        random, size = np.random.RandomState(seed), len(ids)
        masked = min(max(round(size * self.noise), 1), size)
        most = min(size - masked + 1, len(self.sentinels) - 1)
        count = min(max(round(masked / self.span_length), 1), most)
        # Each span has a place of its own among the kept pieces, so no two touch.
        kept_before = np.sort(random.permutation(size - masked + 1)[:count])
        masked_before = np.r_[0, 1 + np.sort(random.permutation(masked - 1)[: count - 1])]
        lengths = np.diff(masked_before, append=masked)
        places, marks = np.arange(masked) + np.repeat(kept_before, lengths), self.sentinels[:count]
        inputs = np.insert(np.delete(ids, places), kept_before, marks)
        targets = np.insert(ids[places], masked_before, marks)
        return np.r_[inputs, self.end], np.r_[targets, self.sentinels[count], self.end]


class CorruptedSource(Source):
    """The corpus end to end, cut into samples. Each is a pair: its input, and then its target."""

    varies_by_epoch = True

    def __init__(self, corpus: Corpus, length: int, corrupt: Corruption, name: str) -> None:
        self.corpus, self._length, self._corrupt, self.name = corpus, length, corrupt, name
        if not corpus.size:
            raise InputError(f"{name}: there is no text")

    def sample(self) -> pd.DataFrame:
        return pd.DataFrame()

    def estimate_samples(self) -> int:
        return math.ceil(self.corpus.size / self._length)

    def units(self, schema: Schema, order: Order, keep: Sequence[str]) -> Units:
        samples, corpus, length = self.estimate_samples(), self.corpus, self._length
        size = _SAMPLES_PER_PIECE * length * corpus.dtype.itemsize
        dealt = deal_units(np.full(math.ceil(samples / _SAMPLES_PER_PIECE), size), order)
        drawn_by = [0, 0] if order.scoring else [order.seed, order.epoch + 1]

        def windows(unit: int) -> Iterator[tuple[np.ndarray, ...]]:
            elements = np.memmap(corpus.data, corpus.dtype, "r").view(np.ndarray)
            firsts = dealt[unit][dealt[unit] >= 0] * _SAMPLES_PER_PIECE
            numbers = (firsts[:, None] + np.arange(_SAMPLES_PER_PIECE)).reshape(-1)
            parts: list[np.ndarray] = []
            for at in numbers[numbers < samples].tolist():
                ids = elements[at * length : (at + 1) * length].astype(np.int32)
                parts += self._corrupt(ids, [*drawn_by, *divmod(at, 2**32)])
            lengths = [*map(len, parts)]
            types = np.repeat(np.arange(len(parts)) % 2, lengths)
            yield np.concatenate(parts), np.cumsum([0, *lengths])[::2], types

        def as_batch(*pieces: tf.Tensor) -> Batch:
            return Batch.blank(schema, tf.size(pieces[1]) - 1)._replace(pieces=Pieces(*pieces))

        def read(unit: tf.Tensor) -> tf.data.Dataset:
            found = tf.data.Dataset.from_generator(
                windows, output_signature=(*Pieces.spec(),), args=(unit,)
            )
            return found.map(tf.autograph.experimental.do_not_convert(as_batch))

        return Units(len(dealt), read)
