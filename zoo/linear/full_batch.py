"""The full-batch solvers' `fit`: cache the samples once, then make a pass for each epoch."""

import logging
import time
import warnings
import zlib
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from zoo.data.batch import Batch
from zoo.data.reader import BatchReader
from zoo.data.schema import Schema
from zoo.embedding.blocks import salt_of
from zoo.embedding.table import Uses
from zoo.errors import InputError, NotLearningWarning, TrainingError
from zoo.linear.caches import LocalCache, WorkerCaches, add_samples
from zoo.linear.quasi_newton import Penalty, QuasiNewton
from zoo.linear.terms import INTERCEPT, LinearEmbedder
from zoo.loop.health import diagnose_labels
from zoo.loop.loops import Logs, Step
from zoo.loop.state import EpochTally, FitState
from zoo.memory import available_bytes
from zoo.runtime import compute_threads

log = logging.getLogger(__name__)
# For each weight.
_WORKING_BYTES, _BYTES_PER_PAIR, _BYTES_PER_LANE = 72, 8, 8


class FullBatchSolver:
    """While it runs, the weights are a dense vector. `store_weights` puts them in the Table."""

    def __init__(self, embedder: LinearEmbedder, settings: Any) -> None:
        self._embedder, self._settings = embedder, settings
        self._l1, self._l2 = settings.penalties
        self._search: QuasiNewton | None = None
        self._cache: Any = None
        self._uses: Any = None
        self._unstored = False
        self.resumed_state: Mapping[str, np.ndarray] = {}

    def cache_step(self, batch: Batch, schema: Schema) -> dict[str, tf.Tensor]:
        return {"sums": add_samples(self._cache.handle, self._inputs(batch, schema))}

    def _inputs(self, batch: Batch, schema: Schema) -> dict[str, Any]:
        return self._embedder.sample_inputs(batch, self._embedder.blocks(batch, schema))

    def fit(
        self,
        model: Any,
        reader: BatchReader,
        cache_step: Step,
        callbacks: Any,
        validate: Callable[[int], Logs],
        epochs: range,
    ) -> None:
        state = model.fit_state = FitState(epochs.start)
        model.stop_training = False
        callbacks.on_train_begin()
        self._cache = WorkerCaches(model.cluster) if model.cluster else LocalCache()
        if model.cluster:

            def cache_step(batch: Batch) -> Any:
                return self._inputs(model.weighted(batch), model.schema)

        try:
            logs = self._solve(model, self._load(reader, cache_step), callbacks, validate, epochs)
        finally:
            self.store_weights()
            self._search = self._cache = self._uses = None
        state.is_solving = False
        callbacks.on_train_end(logs)

    def _load(self, reader: BatchReader, cache_step: Step) -> int:
        """Fills the cache and numbers the weights. Returns the number of samples."""
        totals = self._cache.fill(reader, cache_step)
        samples, by_class = int(totals[0]), totals[1:]
        if not samples:
            raise InputError(f"{reader.source.name}: there are no samples")
        if problem := diagnose_labels(by_class[1], by_class.sum(), samples):
            warnings.warn(problem, NotLearningWarning, stacklevel=2)
        intercept_key = salt_of(INTERCEPT.name)
        self._uses, squares, distinct = self._cache.seal(self._l1, [intercept_key])
        log.info(
            "%s samples hold %s distinct ids, of which %s can have a weight other than 0.",
            *(f"{number:,}" for number in (samples, distinct, len(self._uses.keys))),
        )
        rate = np.clip(by_class[1] / (by_class.sum() or 1), 0.01, 0.99)
        self._curvature = squares * np.float32(rate * (1 - rate))
        self._exempt = np.flatnonzero(self._uses.keys == intercept_key)
        self._lanes = plan_lanes(
            len(self._uses.keys), self._settings.solver_history, available_bytes()
        )
        return samples

    def _evaluate(self, weights: np.ndarray) -> tuple[float, np.ndarray]:
        return self._cache.evaluate(weights, self._lanes)

    def _start(self, samples: int) -> QuasiNewton:
        start = self._embedder.table.pull(self._uses.keys)[0].numpy()[:, 0]
        penalty = Penalty(self._l1, self._l2, self._exempt)
        # The curvature is of each weight alone, and a sample's weights all pull the same way.
        first_length = min(samples / (self._uses.counts.sum(dtype=np.int64) or 1), 1.0)
        search = QuasiNewton(
            self._evaluate,
            start,
            self._curvature,
            penalty,
            self._settings.solver_history,
            first_length,
        )
        # A cluster numbers the weights otherwise than one process, and the history is by number.
        self._numbering = np.array(zlib.crc32(self._uses.keys))
        stored, self.resumed_state = self.resumed_state, {}
        assumed = None if self._embedder.table.is_sharded else self._numbering
        if stored and stored.get("numbering", assumed) == self._numbering:
            search.restore(stored)
        if not np.isfinite([search.objective, self._curvature.sum()]).all():
            raise TrainingError("the objective is not finite: a value or a sample weight is huge")
        return search

    def _solve(
        self,
        model: Any,
        samples: int,
        callbacks: Any,
        validate: Callable[[int], Logs],
        epochs: range,
    ) -> Logs:
        state, logs = model.fit_state, Logs()
        search = self._search = self._start(samples)
        state.is_solving = True
        while state.epoch < epochs.stop and state.is_solving and not model.stop_training:
            epoch, began = state.epoch, time.perf_counter()
            callbacks.on_epoch_begin(epoch)
            search.advance()
            self._embedder.steps.assign_add(1)
            self._unstored = True
            converged = search.has_converged(self._settings.tolerance)
            state.epoch, state.is_solving = epoch + 1, not converged and epoch + 1 < epochs.stop
            state.tally = EpochTally(seconds=time.perf_counter() - began)
            state.tally.loss.add(search.objective / samples, samples)
            logs = {
                "loss": state.tally.loss.value,
                "objective": search.objective,
                "nonzeros": int(np.count_nonzero(search.weights != 0)),
            }
            if state.is_solving:  # For checkpoints on the way.
                callbacks.on_train_batch_begin(0)
                callbacks.on_train_batch_end(0, logs)
            logs |= {f"val_{name}": value for name, value in validate(epoch).items()}
            callbacks.on_epoch_end(epoch, logs)
            if not (converged or state.is_solving):
                warnings.warn(
                    f"the objective still falls after {epochs.stop} passes, the limit of `epochs`; "
                    "a run with more would get further",
                    stacklevel=2,
                )
        return logs

    def state(self) -> dict[str, np.ndarray]:
        return self._search.state() | {"numbering": self._numbering} if self._search else {}

    def store_weights(self) -> None:
        """Only the weights other than 0 get a row."""
        if not (self._search and self._unstored):
            return
        self._unstored = False
        kept = np.flatnonzero(self._search.weights != 0)
        uses = Uses(*(column[kept] for column in self._uses))
        self._embedder.table.clear()
        self._embedder.table.push_state(
            uses, self._search.weights[kept, None], self._embedder.steps
        )


def plan_lanes(weights: int, history: int, room: int) -> int:
    """How many threads can have a gradient of their own. Refuses a history that will not fit."""
    spare = room // max(weights, 1) - _WORKING_BYTES - _BYTES_PER_LANE
    if spare < history * _BYTES_PER_PAIR:
        needed = weights * (_WORKING_BYTES + _BYTES_PER_LANE + history * _BYTES_PER_PAIR)
        shorter = (
            f"--solver_history={spare // _BYTES_PER_PAIR}, " if spare >= _BYTES_PER_PAIR else ""
        )
        raise InputError(
            f"{weights:,} weights with a history of {history} need {needed / 2**30:.1f} GiB, and "
            f"{room / 2**30:.1f} GiB are free. Use {shorter}--solver=owlqn with a larger --l1, or "
            "--solver=ftrl"
        )
    return min(compute_threads(), 1 + (spare - history * _BYTES_PER_PAIR) // _BYTES_PER_LANE)
