"""L-BFGS and OWL-QN: the samples are cached once, and each epoch is one step of the search."""

import logging
import warnings
import zlib
from collections.abc import Iterator, Mapping

import numpy as np
import tensorflow as tf
import tf_keras as keras

from zoo.core.errors import InputError, NotLearningWarning, TrainingError
from zoo.core.memory import available_bytes
from zoo.core.runtime import compute_threads
from zoo.data.batch import Batch
from zoo.data.source import Source
from zoo.data.units import Order, Position
from zoo.embedding.blocks import salt_of
from zoo.embedding.linear import INTERCEPT
from zoo.embedding.table import Uses
from zoo.engine.cluster.coordinator import Cluster
from zoo.engine.progress import PassProgress
from zoo.engine.step import Step, StepResult
from zoo.solvers.adapting import Adaptations
from zoo.solvers.batches import Network, Samples
from zoo.solvers.caches import LocalCache, WorkerCaches
from zoo.solvers.online import OnlineSolver
from zoo.solvers.quasi_newton import Penalty, QuasiNewton
from zoo.tasks.diagnosis import diagnose_labels
from zoo.tasks.scored import Logs

log = logging.getLogger(__name__)
_WORKING_BYTES, _BYTES_PER_PAIR, _BYTES_PER_LANE = 72, 8, 8  # For each weight.
_MOST_PASSES = 2000


class FullBatchSolver(OnlineSolver):
    """While it runs, the weights are a dense vector. `store_weights` puts them in the Table."""

    can_sync = True  # It always does.

    def __init__(self, model: Network) -> None:
        super().__init__(model)
        chosen = self._settings = model.settings
        if self.embedder.upkeep.is_active or len(self.embedder.tables) > 1:
            raise InputError("admission, expiry and statistics need a solver such as ftrl")
        # It takes any scale, and a given penalty fixes its objective.
        self.adapts = Adaptations(
            "keep", chosen.l1 is None and chosen.l2 is None, rare=0, sharing=False
        )
        self._search: QuasiNewton | None = None
        self._restored: Mapping[str, np.ndarray] = {}
        self._unstored = False

    def _make_room(self, source: Source) -> None:
        """Its passes use no Table, and L1 leaves most ids without a row."""

    def default_epochs(self, samples: int | None) -> int:
        return _MOST_PASSES

    def require_steps(self, use: str) -> None:
        raise InputError(
            f"{use} needs a solver that updates for each sample, such as ftrl; "
            f"{self._settings.solver} takes all the data at once"
        )

    def begin(self, data: Samples, cluster: Cluster | None) -> None:
        """Fills the cache, numbers the weights, and starts the search."""
        if not self.model.trainable:
            raise InputError(f"{self._settings.solver} needs a trainable model")
        super().begin(data, cluster)
        cache = WorkerCaches(cluster) if cluster else LocalCache()
        samples, negatives, positives = cache.fill(self.reader, self._inputs)
        if not samples:
            raise InputError(f"{self.data_name}: there are no samples")
        self._samples, total = int(samples), negatives + positives
        if problem := diagnose_labels(positives, total, self._samples):
            warnings.warn(problem, NotLearningWarning, stacklevel=2)
        (l1, l2), history = self._settings.penalties, self._settings.solver_history
        uses, squares, distinct = cache.seal(l1, [intercept := salt_of(INTERCEPT.name)])
        log.info(
            "%s samples hold %s distinct ids, of which %s can have a weight other than 0.",
            *(f"{number:,}" for number in (self._samples, distinct, len(uses.keys))),
        )
        rate = np.clip(positives / (total or 1), 0.01, 0.99)
        curvature = squares * np.float32(rate * (1 - rate))
        del squares
        lanes = plan_lanes(len(uses.keys), history, available_bytes())
        search = QuasiNewton(
            lambda weights: cache.evaluate(weights, lanes),
            self.embedder.table.pull(uses.keys)[0].numpy()[:, 0],
            curvature,
            Penalty(l1, l2, np.flatnonzero(uses.keys == intercept)),
            history,
            # The curvature is of each weight alone, and a sample's weights all pull the same way.
            min(self._samples / (uses.counts.sum(dtype=np.int64) or 1), 1.0),
        )
        # A cluster numbers the weights otherwise than one process, and the history is by number.
        self._uses, self._numbering = uses, np.array(zlib.crc32(uses.keys))
        stored, self._restored = self._restored, {}
        if (
            stored
            and stored.get("numbering", None if cluster else self._numbering) == self._numbering
        ):
            search.restore(stored)
        if not np.isfinite([search.objective, curvature.sum()]).all():
            raise TrainingError("the objective is not finite: a value or a sample weight is huge")
        self._search, self.is_usable = search, False

    def _inputs(self, batch: Batch) -> dict[str, tf.Tensor]:
        batch = self.weighted(batch)
        return self.embedder.sample_inputs(batch, self.embedder.blocks(batch, self.model.schema))

    def steps(self, order: Order, start: Position) -> Iterator[Step]:
        if not start.unit:
            yield Step(self._advance, Position(start.epoch, 1))

    def jobs(self, cluster: Cluster, order: Order, start: Position) -> None:
        """The search is the chief's, and it asks the workers for each gradient."""

    def _advance(self) -> StepResult:
        assert self._search
        self._search.advance()
        self.embedder.steps.assign_add(1)
        self._unstored = True
        return StepResult(self._search.objective / self._samples, self._samples, moved=0)

    def end_epoch(self, is_last: bool) -> Logs:
        assert self._search
        self.has_converged = self._search.has_converged(self._settings.tolerance)
        self.is_usable = self.has_converged or is_last
        if is_last and not self.has_converged:
            warnings.warn(
                "the objective still falls at the limit of `epochs`; a run with more passes would "
                "get further",
                stacklevel=2,
            )
        nonzeros = int(np.count_nonzero(self._search.weights != 0))
        return {"objective": self._search.objective, "nonzeros": nonzeros}

    def end(self) -> None:
        self.store_weights()
        self._search, self.is_usable, self.has_converged = None, True, False
        vars(self).pop("_uses", None)
        super().end()

    def store_weights(self) -> None:
        """Only the weights other than 0 get a row."""
        if self._search and self._unstored:
            self._unstored, weights = False, self._search.weights
            kept = np.flatnonzero(weights != 0)
            uses = Uses(*(column[kept] for column in self._uses))
            self.embedder.table.clear()
            self.embedder.table.push_state(uses, weights[kept, None], self.embedder.steps)

    def state(self) -> Mapping[str, np.ndarray]:
        if self._search and not self.is_usable:
            return self._search.state() | {"numbering": self._numbering}
        return {}

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        self._restored = state

    def monitors(self, may_repeat: bool) -> list[keras.callbacks.Callback]:
        return []

    def progress(self, verbose: int | str) -> keras.callbacks.Callback:
        return PassProgress()

    def summary(self, logs: Logs, epoch: int) -> Logs:
        return {name: logs[name] for name in ("objective", "nonzeros")}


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
