"""The full-batch solvers' `fit`: cache the samples once, then make a pass for each epoch."""

import logging
import os
import tempfile
import time
import warnings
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
from zoo.linear.quasi_newton import Penalty, QuasiNewton
from zoo.linear.terms import INTERCEPT, LinearEmbedder
from zoo.loop.health import diagnose_labels
from zoo.loop.loops import Logs, Step
from zoo.loop.state import EpochTally, FitState
from zoo.ops.library import kernels, plain_errors
from zoo.runtime import available_bytes, compute_threads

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
        samples = self._embedder.sample_inputs(batch, schema)
        distinct = kernels().zoo_cache_samples(**samples, cache=self._cache)
        by_class = [batch.weights * (1 - batch.labels[:, 0]), batch.weights * batch.labels[:, 0]]
        return {"distinct": distinct, "by_class": tf.reduce_sum(by_class, axis=1)}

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
        with plain_errors():
            self._cache = kernels().zoo_create_cache(_cache_folder())
        try:
            logs = self._solve(model, self._load(reader, cache_step), callbacks, validate, epochs)
        finally:
            self.store_weights()
            self._search = self._cache = self._uses = None
        state.is_solving = False
        callbacks.on_train_end(logs)

    def _load(self, reader: BatchReader, cache_step: Step) -> int:
        """Fills the cache and numbers the weights. Returns the number of samples."""
        samples, distinct, by_class = 0, 0, np.zeros(2)
        for batch in reader.read():
            outputs = cache_step(batch)
            samples, distinct = samples + len(batch.weights), int(outputs["distinct"])
            by_class += outputs["by_class"].numpy()
        if not samples:
            raise InputError(f"{reader.source.name}: there are no samples")
        if problem := diagnose_labels(by_class[1], by_class.sum(), samples):
            warnings.warn(problem, NotLearningWarning, stacklevel=2)
        intercept_key = salt_of(INTERCEPT.name)
        with plain_errors():
            *uses, squares = kernels().zoo_seal_cache(self._cache, self._l1, [intercept_key])
        self._uses = Uses(*map(_view, uses))
        log.info(
            "%s samples hold %s distinct ids, of which %s can have a weight other than 0.",
            *(f"{number:,}" for number in (samples, distinct, len(self._uses.keys))),
        )
        rate = np.clip(by_class[1] / (by_class.sum() or 1), 0.01, 0.99)
        self._curvature = _view(squares) * np.float32(rate * (1 - rate))
        self._exempt = np.flatnonzero(self._uses.keys == intercept_key)
        self._lanes = plan_lanes(len(self._uses.keys), self._settings.history, available_bytes())
        return samples

    def _evaluate(self, weights: np.ndarray) -> tuple[float, np.ndarray]:
        loss, gradient = kernels().zoo_cache_pass(self._cache, weights, self._lanes)
        return float(loss), _view(gradient)

    def _start(self, samples: int) -> QuasiNewton:
        start = self._embedder.table.pull(self._uses.keys)[0].numpy()[:, 0]
        penalty = Penalty(self._l1, self._l2, self._exempt)
        # The curvature is of each weight alone, and a sample's weights all pull the same way.
        first_length = min(samples / (self._uses.counts.sum(dtype=np.int64) or 1), 1.0)
        search = QuasiNewton(
            self._evaluate, start, self._curvature, penalty, self._settings.history, first_length
        )
        if self.resumed_state:
            search.restore(self.resumed_state)
            self.resumed_state = {}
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
        return self._search.state() if self._search else {}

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
        shorter = f"--history={spare // _BYTES_PER_PAIR}, " if spare >= _BYTES_PER_PAIR else ""
        raise InputError(
            f"{weights:,} weights with a history of {history} need {needed / 2**30:.1f} GiB, and "
            f"{room / 2**30:.1f} GiB are free. Use {shorter}--solver=owlqn with a larger --l1, or "
            "--solver=ftrl"
        )
    return min(compute_threads(), 1 + (spare - history * _BYTES_PER_PAIR) // _BYTES_PER_LANE)


def _cache_folder() -> str:
    """On many systems /tmp is itself in memory, and /var/tmp is not."""
    on_disk = "TMPDIR" not in os.environ and os.access("/var/tmp", os.W_OK)
    return "/var/tmp" if on_disk else tempfile.gettempdir()


def _view(tensor: tf.Tensor) -> np.ndarray:
    """Without the copy that `numpy()` makes."""
    return np.asarray(memoryview(tensor))
