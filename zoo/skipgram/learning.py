"""The step over a block, and the rows that it starts from."""

from typing import Any

import numpy as np

from zoo.embedding.blocks import salt_of
from zoo.embedding.embedder import Embedder
from zoo.embedding.optimizers import RowOptimizer
from zoo.embedding.table import Part, Table, Uses
from zoo.layers.features import EMBEDDING
from zoo.ops.library import kernels, plain_errors
from zoo.skipgram.blocks import Block
from zoo.skipgram.noise import Sampling

TOKEN = "token"
_LAST_RATE = 0.004  # Of the first.
_ROWS_AT_ONCE = 1 << 15


def row_parts(dim: int) -> list[Part]:
    plain = RowOptimizer("sgd")  # The kernel makes the updates.
    return [
        Part(EMBEDDING, dim, plain, 1 / dim),
        Part("output", dim, plain),
        Part("bias", 1, plain),
    ]


class Learner:
    def __init__(
        self, embedder: Embedder, ids: np.ndarray, sampling: Sampling, settings: Any, epochs: int
    ) -> None:
        self.keys = ids ^ salt_of(TOKEN)
        self._table: Table = embedder.tables[settings.embed_size]
        self._steps, self._sampling, self._epochs = embedder.steps, sampling, epochs
        self._negatives, self._is_nce = settings.num_neg_samples, settings.loss == "nce"
        self._log_expected = sampling.log_expected(self._negatives)

    def make_rows(self, is_new: np.ndarray, share: float) -> None:
        """Under either loss, input · output + bias comes to be the log of a context's probability.

        NCE learns the bias, starting from the token's frequency: from 0, every score would start
        far too high. Negative sampling does not use it, and there it holds the log of the noise.
        `share` is this corpus's, of all the text so far.
        """
        tokens = np.flatnonzero(is_new | (not self._is_nce))
        shares = self._sampling.frequency if self._is_nce else self._sampling.noise
        for start in range(0, len(tokens), _ROWS_AT_ONCE):
            some = tokens[start : start + _ROWS_AT_ONCE]
            state, zeros = (
                self._table.pull_state(self.keys[some]).numpy(),
                np.zeros(len(some), "i4"),
            )
            earlier = np.where(is_new[some], 0, (1 - share) * np.exp(state[:, -1]))
            state[:, -1] = np.log(np.maximum(earlier + share * shares[some], 1e-30))
            self._table.push_state(Uses(self.keys[some], zeros, zeros), state, self._steps)

    def step(self, block: Block, learning_rate: float) -> dict[str, Any]:
        distinct, counts, *windows = block.windows
        distinct = distinct.numpy()
        rates = [learning_rate * (1 - (1 - _LAST_RATE) * at / self._epochs) for at in block.span]
        with plain_errors():
            learned = kernels().zoo_learn_skip_gram(
                self._table.handle,
                *Uses(self.keys[distinct], np.zeros(len(distinct), np.int32), counts),
                self._steps.assign_add(1),
                *windows,
                self._negatives,
                self._log_expected[distinct if self._is_nce else slice(0)],
                *rates,
            )
        loss = float(learned.summed_loss) / max(int(learned.pairs), 1)
        return {"loss": loss, "samples": block.size, "moved": learned.moved, "metrics": {}}
