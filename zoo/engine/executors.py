"""Where a solver's steps run: in this process, or on a cluster's workers."""

import functools
from collections.abc import Callable, Iterator
from concurrent.futures import Future

import numpy as np
import tensorflow as tf

from zoo.data.units import Order, Position
from zoo.embedding.upkeep import Upkeep
from zoo.engine.cluster.coordinator import Cluster
from zoo.engine.cluster.jobs import Report
from zoo.engine.solver import Solver
from zoo.engine.step import Step, StepResult


class Executor:
    """Runs the steps one after the other. On a cluster, every worker has a part in each."""

    def __init__(self, cluster: Cluster | None = None) -> None:
        self.cluster = cluster

    @property
    def workers(self) -> int:
        return len(self.cluster.workers) if self.cluster else 1

    @property
    def replicas(self) -> int:
        """How many workers share one step."""
        return len(self.cluster.workers) if self.cluster and self.cluster.is_synchronous else 1

    @property
    def servers(self) -> list[str]:
        return self.cluster.servers if self.cluster else []

    def steps(self, solver: Solver, order: Order, start: Position) -> Iterator[Step]:
        """The rest of a pass over the solver's data."""
        return solver.steps(order, start)

    def flush(self) -> Iterator[StepResult]:
        """Waits for the steps that still run. Only then do the model and the position agree."""
        return iter(())

    def keep_up(
        self, upkeep: Upkeep, result: StepResult, steps: tf.Variable, flush: Callable[[], None]
    ) -> None:
        """After a step. `flush` is the loop's, which counts what it waits for."""
        upkeep.after_step(int(steps.numpy()), np.asarray(result.times))


class ClusterExecutor(Executor):
    """Workers take jobs as they become free, and do not wait for each other.

    With a bound on staleness, they wait after each round of one job for every worker.

    Jobs go out in the order of the data. So once none is running, the position is one that a
    single process could have.
    """

    cluster: Cluster

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self._running: set[Future] = set()
        self._times: list[np.ndarray] = []  # Of the jobs that have ended since the last upkeep.

    def steps(self, solver: Solver, order: Order, start: Position) -> Iterator[Step]:
        if (jobs := solver.jobs(self.cluster, order, start)) is None:
            yield from solver.steps(order, start)
            return
        self._running, self._has_upkeep = set(), bool(solver.upkeep)
        self._steps = self._staleness = self._worst = 0.0
        position = start
        for number, job in enumerate(jobs, 1):
            self._running.add(self.cluster.schedule(job.function, *job.arguments))
            position = job.end
            ends_round = self.cluster.staleness is not None and number % self.workers == 0
            leaving = 0 if ends_round else self.workers + self.workers // 2
            yield from _as_steps(self._finish(leaving), position)
        yield from _as_steps(self._finish(leaving=0), position)

    def flush(self) -> Iterator[StepResult]:
        return self._finish(leaving=0)

    def _finish(self, leaving: int) -> Iterator[StepResult]:
        while len(self._running) > leaving:
            self._running.remove(done := self.cluster.first_done(self._running))
            result, staleness, worst = Report.of(done.result())
            if result.steps:
                self._steps += result.steps
                self._staleness += staleness
                self._worst = max(self._worst, worst)
                self._times += [np.asarray(result.times)] * self._has_upkeep
                mean = self._staleness / self._steps
                yield result._replace(
                    metrics={"staleness": mean, "max_staleness": int(self._worst)}
                )

    def keep_up(
        self, upkeep: Upkeep, result: StepResult, steps: tf.Variable, flush: Callable[[], None]
    ) -> None:
        def current_step(waits: bool = True) -> int:
            if waits:
                flush()
            while self._times:
                upkeep.see_job(self._times.pop(0))
            return int(steps.numpy())

        upkeep.after_jobs(current_step(waits=False), current_step)


def _as_steps(results: Iterator[StepResult], end: Position) -> Iterator[Step]:
    return (Step(functools.partial(StepResult, *result), end) for result in results)
