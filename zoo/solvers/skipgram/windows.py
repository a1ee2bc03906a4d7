"""An epoch as blocks of windows.

The corpus is cut into pieces of equal length, and a block takes pieces from all over it. No window
reaches across a cut, so the pairs that span one are never trained on: they are the held-out pairs.
"""

import functools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from zoo.core.runtime import one_ahead
from zoo.data.corpus.indexed import Corpus
from zoo.data.units import Order
from zoo.ops.library import kernels, plain_errors
from zoo.solvers.settings import SkipGramSettings
from zoo.solvers.skipgram.noise import Sampling

PIECE = 509  # A prime, so that the cuts also fall inside walks of one length.
_MOST_CUTS = 10_000
_GOLDEN = (math.sqrt(5) - 1) / 2


class BlockWindows(NamedTuple):
    """Of a block."""

    tensors: Sequence[tf.Tensor]  # As ops/core/windows.h has them.
    size: tf.Tensor  # Tokens of the corpus, before subsampling.
    span: tf.Tensor  # Where it starts and ends, in epochs.


class Places(NamedTuple):
    """All that it takes to draw a block."""

    begins: np.ndarray
    ends: np.ndarray
    seeds: np.ndarray
    span: np.ndarray


class BlockReader:
    def __init__(
        self,
        corpus: Corpus,
        token_of: np.ndarray,
        sampling: Sampling,
        settings: SkipGramSettings,
        size: int,
    ) -> None:
        self._corpus, self._token_of, self._settings = corpus, token_of, settings
        self._pieces = math.ceil(corpus.size / PIECE)
        self.blocks = min(math.ceil(corpus.size / size), self._pieces)
        self.sampler_inputs = token_of, sampling.keep, sampling.types, *sampling.alias_inputs()

    @functools.cached_property
    def _sampler(self) -> tf.Tensor:
        return kernels().zoo_create_sampler(*self.sampler_inputs)

    def read(self, order: Order, first: int) -> Iterator[BlockWindows]:
        def draw(block: int) -> BlockWindows:
            with plain_errors():
                return self.draw(self._sampler, self.places(block, order))

        return one_ahead(draw, range(first, self.blocks))

    def places(self, block: int, order: Order) -> Places:
        first, end = (number * self._pieces // self.blocks for number in (block, block + 1))
        pieces, epoch = np.arange(first, end), order.epoch
        begins = PIECE * (self._shuffled(pieces, order.seed, epoch) if order.shuffle else pieces)
        ends = np.minimum(begins + PIECE, self._corpus.size)
        seeds = np.array([order.seed, epoch * self.blocks + block])
        return Places(begins, ends, seeds, epoch + np.array([first, end]) / self._pieces)

    def draw(self, sampler: tf.Tensor, places: Places) -> BlockWindows:
        windows = kernels().zoo_draw_windows(
            sampler,
            self._elements(places.begins, places.ends),
            self._settings.window_size,
            self._settings.num_neg_samples,
            places.seeds[0],
            places.seeds[1],
        )
        for vector in windows:
            vector.set_shape([None])
        return BlockWindows(windows, tf.reduce_sum(places.ends - places.begins), places.span)

    def _shuffled(self, places: np.ndarray, seed: int, epoch: int) -> np.ndarray:
        """Steps of the golden ratio spread evenly, and need no list of all the pieces."""
        stride = round(self._pieces * _GOLDEN)
        while math.gcd(stride, self._pieces) != 1:
            stride += 1
        start = np.random.RandomState([seed, epoch]).randint(self._pieces)
        start = (start + int(places[0]) * stride) % self._pieces
        return (start + (places - places[0]) * stride) % self._pieces

    def _elements(self, begins: np.ndarray, ends: np.ndarray) -> tf.Tensor:
        paths = bytes(self._corpus.index.absolute()), bytes(self._corpus.data.absolute())
        return kernels().zoo_read_corpus(*paths, begins, ends)

    def held_out_pairs(self) -> np.ndarray:
        """[pairs, 2]: tokens on either side of a cut, within a window of each other."""
        cuts = np.linspace(1, self._pieces - 1, min(self._pieces - 1, _MOST_CUTS)).astype(np.int64)
        reach = min(self._settings.window_size, 3)
        begins, ends = cuts * PIECE - reach, np.minimum(cuts * PIECE + reach, self._corpus.size)
        with plain_errors():
            elements = self._elements(begins, ends).numpy()
        record = np.cumsum(elements < 0)[elements >= 0]
        tokens = self._token_of[elements[elements >= 0]]
        after_cuts = np.arange(len(cuts)) * 2 * reach + reach
        sides = [
            (-left, right) for left in range(1, reach + 1) for right in range(reach - left + 1)
        ]
        places = (after_cuts[:, None, None] + np.array(sides)).reshape(-1, 2)
        places = places[places[:, 1] < len(tokens)]
        pairs = tokens[places[record[places[:, 0]] == record[places[:, 1]]]]
        pairs = pairs[(pairs >= 0).all(axis=1)]
        return np.concatenate([pairs, pairs[:, ::-1]])
