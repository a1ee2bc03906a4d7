"""The step over a block, and the rows that it starts from."""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from zoo.embedding.blocks import EMBEDDING, salt_of
from zoo.embedding.embedder import Embedder
from zoo.embedding.optimizers import RowOptimizer
from zoo.embedding.sharding import BlockCopy
from zoo.embedding.table import Part, Table, Uses
from zoo.engine.step import StepResult
from zoo.ops.library import kernels, plain_errors
from zoo.solvers.settings import SkipGramSettings
from zoo.solvers.skipgram.damping import Pace, damped
from zoo.solvers.skipgram.noise import Sampling
from zoo.solvers.skipgram.windows import BlockWindows

TOKEN = "token"
_LAST_RATE = 0.004  # Of the first.
_WORTH_RESERVING = 50_000  # Tokens. Fewer fit in the smallest caches.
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
        self,
        embedder: Embedder,
        ids: np.ndarray,
        sampling: Sampling,
        settings: SkipGramSettings,
        epochs: int,
        workers: int,
    ) -> None:
        self.keys = ids ^ salt_of(TOKEN)
        self._table: Table = embedder.tables[settings.embed_size]
        self._steps, self._sampling, self._epochs = embedder.steps, sampling, epochs
        self._negatives, self._is_nce = settings.num_neg_samples, settings.loss == "nce"
        self._other_workers = workers - 1
        by_token = [self.keys, sampling.log_expected(self._negatives)]
        if self._table.is_sharded:
            by_token += [
                (one * sampling.type_shares).astype(np.float32)
                for one in (sampling.frequency, sampling.noise)
            ]
        self.by_token = [tf.constant(one) for one in by_token]

    def make_rows(self, is_new: np.ndarray, share: float) -> None:
        """Under either loss, input · output + bias comes to be the log of a context's probability.

        NCE learns the bias, starting from the token's frequency: from 0, every score would start
        far too high. Negative sampling does not use it, and there it holds the log of the noise.
        `share` is this corpus's, of all the text so far.
        """
        table = self._table
        if len(is_new) >= _WORTH_RESERVING and not (table.is_sharded or len(table)):
            table.reserve(len(is_new))
        tokens = np.flatnonzero(is_new | (not self._is_nce))
        shares = self._sampling.frequency if self._is_nce else self._sampling.noise
        for start in range(0, len(tokens), _ROWS_AT_ONCE):
            some = tokens[start : start + _ROWS_AT_ONCE]
            state = self._table.pull_state(self.keys[some]).numpy()
            zeros = np.zeros(len(some), "i4")
            earlier = np.where(is_new[some], 0, (1 - share) * np.exp(state[:, -1]))
            state[:, -1] = np.log(np.maximum(earlier + share * shares[some], 1e-30))
            self._table.push_state(Uses(self.keys[some], zeros, zeros), state, self._steps)

    def step(
        self, block: BlockWindows, learning_rate: tf.Tensor, by_token: Sequence[tf.Tensor] = ()
    ) -> StepResult:
        """A worker passes its own copy of `by_token`."""
        distinct, counts, *windows = block.tensors
        keys, log_expected, *shares = (
            tf.gather(one, distinct) for one in by_token or self.by_token
        )
        uses = Uses(keys, tf.zeros_like(counts), counts)
        rates = learning_rate * tf.cast(
            1 - (1 - _LAST_RATE) * block.span / self._epochs, tf.float32
        )
        step = self._steps.assign_add(1)
        copy = BlockCopy(self._table, uses, step) if self._table.is_sharded else None
        with plain_errors():
            learned = kernels().zoo_learn_skip_gram(
                (copy or self._table).handle,
                *uses,
                step,
                *windows,
                self._negatives,
                log_expected if self._is_nce else log_expected[:0],
                *tf.unstack(rates, 2),
            )
        if copy:
            pace = rates[0] * tf.cast(learned.pairs, tf.float32)
            copy.merge(self._changes(copy, tf.cast(counts, tf.float32), shares, pace))
        loss = learned.summed_loss / tf.cast(tf.maximum(learned.pairs, 1), tf.float64)
        return StepResult(loss, block.size, learned.moved)

    def _changes(
        self, copy: BlockCopy, counts: tf.Tensor, shares: Sequence[tf.Tensor], pace: tf.Tensor
    ) -> tf.Tensor:
        """`shares` are each token's, of the text and of the noise; `pace` is the block's."""
        of_text, of_noise = shares
        own, negatives = counts / tf.maximum(tf.reduce_sum(counts), 1), self._negatives
        after, dim = copy.after(), self._table.parts[0].width
        changes, end = after - copy.before, 2 * dim + self._is_nce
        as_input, as_output = (1 + negatives) * of_text, of_text + negatives * of_noise
        inputs = tf.pad(after[:, :dim], [(0, 0), (0, int(self._is_nce))], constant_values=1)
        paces = [
            Pace(pace * mine, pace * self._other_workers * usual)
            for mine, usual in (
                ((1 + negatives) * own, as_input),
                (own + negatives * of_noise, as_output),
            )
        ]
        parts = [
            damped(changes[:, :dim], after[:, dim : 2 * dim], as_output, paces[0]),
            damped(changes[:, dim:end], inputs, as_input, paces[1]),
        ]
        return tf.concat([*parts, changes[:, end:]], axis=1)
