"""Tables on several servers, which here are all this process."""

import functools
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

import zoo
from benchmarks.simulated_workers import fit_with_workers
from tests.support import assert_same_model, local_cluster, read, small_model, topic_sentences
from zoo.core.errors import DamagedError
from zoo.data.inputs import open_source
from zoo.data.reader import BatchReader
from zoo.data.units import Order, Position
from zoo.embedding import linear as terms
from zoo.embedding import statistics
from zoo.embedding.optimizers import RowOptimizer
from zoo.embedding.sharding import BlockCopy, ShardedTable, at_once, on_servers
from zoo.embedding.table import COUNT, HOST, Part, Uses
from zoo.engine.cluster.batches import BatchJobs


def uses(keys, count=1):
    return Uses(np.array(keys), np.zeros(len(keys), "i4"), np.full(len(keys), count, "i4"))


def test_rows_go_from_2_servers_to_3_to_one_process(clicks, schema, tmp_path):
    alone = small_model(schema, store="flat")
    with on_servers([HOST] * 2):
        on_two = small_model(schema, store="flat")
    with on_servers([HOST] * 3):
        on_three = small_model(schema)
    for model in (alone, on_two):
        model.fit(clicks, batch_size=500, verbose=0)
    on_two.save(tmp_path / "two")
    on_three.load_weights(tmp_path / "two")
    on_three.save(tmp_path / "three")
    assert_same_model(zoo.load_model(tmp_path / "three"), alone)

    file = next(tmp_path.glob("three/table-4/1-*.data*"))
    file.write_bytes(bytes([file.read_bytes()[0] ^ 1]) + file.read_bytes()[1:])
    with pytest.raises(DamagedError, match=r"table-4/1-\d+ is damaged"):
        alone.load_weights(tmp_path / "three")
    assert_same_model(on_three, alone)


def test_the_stored_checkpoint_of_two_servers_opens():
    model = zoo.load_model(Path(__file__).with_name("stored") / "cluster_checkpoint_v2")
    assert model.coefficients().set_index("id")["weight"].to_dict() == {"7": 0.5, "9": -0.25}


def test_racing_pushes_to_hot_ids_lose_nothing():
    table = ShardedTable([HOST] * 2, [Part("w", 1, RowOptimizer("sgd", 1.0))], store="flat")
    counted = ShardedTable([HOST] * 2, [statistics.PART], store="flat")
    hot, step = uses(range(50)), tf.constant(1, tf.int64)

    def push(_):
        for _ in range(25):
            table.push(hot, [-tf.ones([50, 1])], step)
            BlockCopy(table, hot, step).merge(tf.ones([50, 1]))
            counted.add_counts(hot, tf.ones([50, 2]), tf.ones([50]), step)

    at_once(push, range(4))
    assert (table.pull(hot.keys)[0] == 200).numpy().all()
    assert (counted.pull(hot.keys)[0][:, :2] == 100).numpy().all()
    assert {count for _, rows in table.scan() for count in rows[:, COUNT]} == {200}


@pytest.mark.parametrize(("count", "expected"), [(1, 1 + 101 / 102), (10_000, 1 + 10_100 / 20_100)])
def test_short_changes_add_up_and_long_ones_are_averaged(count, expected):
    table = ShardedTable([HOST] * 2, [Part("w", 1, RowOptimizer("sgd"))], store="flat")
    for copy in [BlockCopy(table, uses([5], count), 1) for _ in range(2)]:
        copy.merge(tf.ones([1, 1]), rate=0.1, curvature=0.1)  # A memory of 100 uses.
    assert float(table.pull([5])[0][0, 0]) == pytest.approx(expected)


@pytest.mark.parametrize("settings", [{"l1": 0.5}, {"solver": "adagrad"}, {"solver": "adam"}])
def test_one_workers_blocks_give_the_weights_of_one_process(settings, clicks, schema):
    alone = zoo.models.LogisticRegression(schema, store="flat", **settings)
    with on_servers([HOST] * 2):
        sharded = zoo.models.LogisticRegression(schema, store="flat", **settings)
    for model in (alone, sharded):
        model.fit(clicks, batch_size=1000, epochs=1, verbose=0)
    np.testing.assert_allclose(sharded.predict(clicks), alone.predict(clicks), atol=2e-3)


@pytest.mark.slow
def test_eight_workers_ftrl_blocks_do_not_overshoot(real_data, monkeypatch):
    train, test = (
        zoo.Files(real_data / f"criteo/{n}.tsv.gz", "criteo").open() for n in ("train", "test")
    )
    schema = zoo.Schema.infer(train)

    def loss(workers):
        options = {"batch_size": 1024, "epochs": 1}
        model = fit_with_workers(
            workers, lambda: zoo.models.LogisticRegression(schema, store="flat"), train, **options
        )
        return model.evaluate(test, verbose=0)[0]

    assert loss(8) < 0.47
    monkeypatch.setattr(terms, "_mean_square", lambda *_: 0.0)  # The changes are then summed.
    assert loss(8) > 0.6


@pytest.mark.parametrize("loss", ["negative_sampling", "nce"])
@pytest.mark.slow
def test_eight_workers_skipgram_blocks_do_not_overshoot(loss):
    settings = {"embed_size": 24, "subsample": 0, "loss": loss, "store": "flat"}
    model = fit_with_workers(
        8, lambda: zoo.models.SkipGram(**settings), topic_sentences(), epochs=2, batch_size=1500
    )
    assert model.history.history["pair_auc"][-1] > 0.9
    assert all(token[2] == "3" for token in model.similar("a:304")["token"])


def test_skipgram_blocks_shrink_with_the_workers():
    make = functools.partial(zoo.models.SkipGram, embed_size=8, store="flat")
    one, two = (fit_with_workers(n, make, topic_sentences(), epochs=1).steps for n in (1, 2))
    assert (one, two) == (1, 32)


@pytest.mark.parametrize("guess", [500, 20_000])
def test_tasks_hold_the_batches_of_one_process_even_if_their_number_was_misjudged(
    guess, clicks_csv, schema, monkeypatch
):
    source, order = open_source(clicks_csv), Order(shuffle=True)
    monkeypatch.setattr(source, "estimate_samples", lambda: guess)
    reader = BatchReader(source, schema, 250)
    stretch, tasks = BatchJobs(reader, local_cluster(1)).plan(order, Position(batch=1))
    found = [one[-4].numpy().tolist() for arguments, _ in tasks for one in stretch(*arguments)]
    assert found == [
        one.labels.numpy().tolist() for one in read(clicks_csv, schema, 250, shuffle=True)[1:]
    ]
