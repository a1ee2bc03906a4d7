"""Synchronous steps, with workers that are all this process. test_cluster.py has real ones."""

from concurrent.futures import Future

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

import zoo
from tests.encoders import reviews, tiny
from tests.support import every_kind, local_cluster, read, small_model
from zoo.data.units import Order, Position
from zoo.embedding.sharding import on_servers
from zoo.engine.cluster.batches import steps_per_job
from zoo.engine.cluster.jobs import Job, Report
from zoo.engine.cluster.worker_reading import ReadByWorkers, offer_windows
from zoo.engine.executors import ClusterExecutor, Executor
from zoo.engine.step import StepResult
from zoo.generated import view_log
from zoo.layers.randomness import drawing_for_part, seed_by_step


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


@pytest.mark.slow
def test_a_ranking_group_stays_with_one_worker():
    frame = pd.DataFrame({"q": np.repeat(range(5), [7, 30, 3, 40, 40])})
    frame = frame.assign(x=np.random.RandomState(0).rand(120), y=np.arange(120) % 3 // 2)
    schema = zoo.Schema([zoo.Feature("x", "number")], ["y"], group="q")

    def make():
        return zoo.models.Ranker(schema, scorer="deep", loss="ranknet", store="flat")

    models = make(), synchronous(make, 2)
    logs = [one.fit(frame, None, 40, 1, 0, shuffle=False).history for one in models]
    assert logs[1]["loss"] == pytest.approx(logs[0]["loss"], rel=1e-5)
    np.testing.assert_allclose(*(one.predict(frame) for one in models), atol=1e-5)


def test_each_part_of_a_step_has_a_dropout_of_its_own():
    model = zoo.keras.layers.Dropout(0.5)

    def mask(part):
        with drawing_for_part(part):
            seed_by_step(model, 0, tf.Variable(3, dtype=tf.int64))
        return model(tf.ones([1, 64]), training=True).numpy().tolist()

    assert mask(0) == mask(0) != mask(1)


def test_a_worker_reads_anew_for_a_new_chief(tmp_path):
    offer_windows()
    schema = zoo.Schema([zoo.Feature("id")], ["y"])
    for rows in (8, 12):
        pd.DataFrame({"id": range(rows), "y": 1}).to_parquet(tmp_path / "log", row_group_size=4)
        batches = read(ReadByWorkers(zoo.Files(tmp_path / "log").open()), schema, shuffle=True)
        assert sum(int(one.size) for one in batches) == rows
