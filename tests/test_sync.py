"""Synchronous steps, with workers that are all this process. test_cluster.py has real ones."""

from concurrent.futures import Future

import numpy as np
import pytest

import zoo
from tests.encoders import reviews, tiny
from tests.support import every_kind, local_cluster, small_model
from zoo.data.units import Order, Position
from zoo.embedding.sharding import on_servers
from zoo.engine.cluster.batches import steps_per_job
from zoo.engine.cluster.jobs import Job, Report
from zoo.engine.executors import ClusterExecutor, Executor
from zoo.engine.step import StepResult
from zoo.generated import view_log


def synchronous(make, workers):
    cluster = local_cluster(workers, is_synchronous=True)
    with on_servers(cluster.servers):
        model = make()
    model.executor = Executor(cluster)
    return model


@pytest.mark.slow
def test_three_workers_equal_one_even_in_a_last_batch_of_two_samples():
    frame, schema = every_kind()
    frame, schema = frame[:122], schema.with_feature("item", statistics=1000)
    models = small_model(schema), synchronous(lambda: small_model(schema), 3)
    logs = [one.fit(frame, None, 40, 1, 0, shuffle=False).history for one in models]
    assert models[1].steps == 4 and logs[1]["loss"] == pytest.approx(logs[0]["loss"], abs=1e-6)
    np.testing.assert_allclose(*(one.predict(frame) for one in models), atol=1e-5)


@pytest.mark.slow
def test_two_workers_fine_tune_as_one_does(monkeypatch):
    monkeypatch.setattr(zoo.keras.layers.Dropout, "call", lambda _, inputs, **__: inputs)
    frame, schema = reviews(96), zoo.Schema([], ["y"], texts=["review"])

    def make():
        return zoo.models.Bert(schema, encoder=tiny("bert"), learning_rate=0.003)

    models = make(), synchronous(make, 2)
    for model in models:
        model.fit(frame, None, 16, 1, 0)
    np.testing.assert_allclose(*(one.predict(frame) for one in models), atol=1e-4)


@pytest.mark.slow
def test_each_worker_of_a_retrieval_model_has_a_batch():
    events = zoo.Events(view_log(500)[0], "user", "item", "time")

    def make():
        return zoo.models.TwoTower(events.schema, embed_size=16, negatives=64)

    alone, shared = make(), synchronous(make, 2)
    for model in (alone, shared):
        model.fit(events, batch_size=128, epochs=2, verbose=0)
    assert shared.steps == pytest.approx(alone.steps / 2, abs=1)
    found = shared.evaluate(events)
    assert found["recall@10"] > 5 * found["popular/recall@10"]


@pytest.mark.parametrize(("staleness", "most_started"), [(None, 5), (2, 3)])
def test_with_a_bound_no_job_starts_before_the_last_round_has_ended(
    staleness, most_started, monkeypatch
):
    """The first job is the slowest of all: it ends only when no other is running."""
    cluster, started = local_cluster(3, staleness=staleness), []
    cluster.schedule = lambda *_: started.append(Future()) or started[-1]
    monkeypatch.setattr(Report, "of", lambda _: (StepResult(0, 1, 0), 0, 0))

    def first_done(running):
        done = max(running, key=started.index)
        done.set_result(len(started))
        return done

    class Solver:
        upkeep = None

        def jobs(self, *_):
            return (Job(print, [], Position(0, number)) for number in range(5))

    cluster.first_done = first_done
    assert len(list(ClusterExecutor(cluster).steps(Solver(), Order(), Position()))) == 5
    assert started[0].result() == most_started
    assert steps_per_job(10**6, cluster) == (64 if staleness is None else 3)


@pytest.mark.parametrize(
    ("command", "flags", "message"),
    [("lr", {}, "--staleness=0 keeps"), ("deepctr", {"staleness": 0}, "leave out --staleness")],
)
def test_a_pace_that_cannot_be_kept_is_refused(command, flags, message, cli, clicks_csv, tmp_path):
    flags = flags | {"train": clicks_csv, "model_dir": tmp_path / "run", "sync": True}
    assert message in cli(f"{command} train", fails=True, **flags).err
