"""Reports whether the vectors learn, and says what to change when they do not."""

import logging
import math
import warnings

import numpy as np

from zoo.core.errors import InputError, NotLearningWarning
from zoo.embedding.table import Table
from zoo.engine.callback import Callback
from zoo.solvers.settings import SkipGramSettings
from zoo.solvers.skipgram.noise import Sampling
from zoo.tasks.metrics import auc
from zoo.tasks.scored import Logs, Scored

log = logging.getLogger(__name__)
_WATCHED_TOKENS = 2000
_USES_TO_CHECK, _FIRST_CHECK_TOKENS = 200, 5_000_000  # A long first epoch is checked on the way.
_FEWEST_PAIRS = 20
_SURE = 2.0  # Standard errors.


class Watch(Callback):
    """Has two figures for an epoch's logs.

    `pair_auc` tells held-out pairs from the same tokens paired at random, so knowing only their
    frequencies and types scores 0.5. `moved` is how far the epoch took a vector, over its length.
    """

    def __init__(self, table: Table, settings: SkipGramSettings) -> None:
        super().__init__()
        self._table, self._settings, self._has_warned = table, settings, False

    def watch(
        self, keys: np.ndarray, sampling: Sampling, pairs: np.ndarray, kinds: np.ndarray
    ) -> None:
        """`kinds` numbers the held-out pairs by their two types."""
        self._keys, self._is_fresh = keys, not self.model.steps
        random = np.random.RandomState(0)
        pairs = pairs[np.argsort(kinds, kind="stable")]
        partners = np.lexsort((random.random_sample(len(pairs)), np.sort(kinds)))
        self._pairs = np.concatenate([pairs, np.stack([pairs[:, 0], pairs[partners, 1]], axis=1)])
        self._weights = np.prod(sampling.keep[self._pairs], axis=1, dtype=np.float64)
        # With this, a score estimates the pointwise mutual information.
        self._offsets = -np.log(sampling.frequency[self._pairs[:, 1]])
        self._watched = keys[np.linspace(0, len(keys) - 1, _WATCHED_TOKENS).astype(int)]
        self._check_at: float = max(_USES_TO_CHECK * len(keys), _FIRST_CHECK_TOKENS)

    def on_epoch_begin(self, epoch: int, logs: Logs) -> None:
        self._before = self._pull(self._watched)[0]

    def on_train_batch_end(self, batch: int, logs: Logs) -> None:
        if self.state.tally.loss.samples >= self._check_at:
            self._check_at = math.inf
            self._check(logs | self.figures())

    def on_epoch_end(self, epoch: int, logs: Logs) -> None:
        self._check(logs)

    def _pull(self, keys: np.ndarray) -> list[np.ndarray]:
        return [part.numpy().astype(np.float64) for part in self._table.pull(keys)]

    def figures(self) -> Logs:
        now = self._pull(self._watched)[0]
        moved = np.linalg.norm(now - self._before, axis=1) / np.linalg.norm(now, axis=1)
        return {"pair_auc": self._pair_auc(), "moved": float(moved.mean())}

    def _pair_auc(self) -> float:
        if len(self._pairs) < 2 * _FEWEST_PAIRS:
            return math.nan
        scores = []
        for some in np.array_split(self._pairs, 1 + len(self._pairs) // 4096):
            inputs = self._pull(self._keys[some[:, 0]])[0]
            _, outputs, biases = self._pull(self._keys[some[:, 1]])
            scores.append(np.einsum("ij,ij->i", inputs, outputs) + biases[:, 0])
        labels = np.arange(len(self._pairs)) < len(self._pairs) // 2
        return auc(Scored(np.concatenate(scores) + self._offsets, labels, self._weights, labels))

    def _check(self, figures: Logs) -> None:
        """In the first epoch, and again after the last, as a small corpus may start slowly."""
        state = self.state
        if state.tally.loss.samples and not state.tally.loss.total:
            raise InputError(
                "no pair of tokens is left to learn from; lower --min_count, or raise --subsample. "
                "An edge list must first go through `zoo data walks`"
            )
        is_first, is_last = state.epoch <= 1, state.epoch == self.params["epochs"]
        problem = self._diagnose(figures["loss"], figures["pair_auc"], figures["moved"], is_first)
        if problem and (is_last or (is_first and not self._has_warned)):
            self._has_warned = True
            warnings.warn(problem, NotLearningWarning, stacklevel=2)
        elif self._has_warned and not problem and self._is_above_chance(figures["pair_auc"]):
            self._has_warned = False
            log.info("The vectors are learning now: pair_auc is %.3f.", figures["pair_auc"])

    def _is_above_chance(self, pair_auc: float) -> bool:
        real = self._weights[: len(self._weights) // 2]
        return pair_auc >= 0.5 + _SURE * math.sqrt(np.sum(real**2) / 6) / max(real.sum(), 1e-9)

    def _diagnose(self, loss: float, pair_auc: float, moved: float, is_first: bool) -> str | None:
        untrained = math.log(2) * (1 + self._settings.num_neg_samples)
        if loss > 1.25 * untrained:
            return (
                f"the loss ({loss:.4f}) is far above that of untrained vectors ({untrained:.4f}). "
                "Most likely --learning_rate is too high, or the noise is unlike the corpus"
            )
        if is_first and self._is_fresh and moved < 0.05:
            return (
                f"the vectors have moved by {moved:.1%} of their length, so they are still random. "
                "Raise --learning_rate or --subsample, or give more text"
            )
        if not (math.isnan(pair_auc) or self._is_above_chance(pair_auc)):
            return (
                f"held-out pairs are not yet told from random ones (pair_auc {pair_auc:.3f}). If "
                "that stays so, a line's tokens are unrelated, or there is too little text for the "
                "settings: raise --epochs, --learning_rate or --subsample"
            )
        return None
