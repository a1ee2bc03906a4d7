"""Rows and their optimizers, against dense references in stock TensorFlow."""

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
import tf_keras as keras

import zoo
from tests.support import assert_same_model, embeddings, small_model
from zoo.embedding.blocks import salt_of
from zoo.embedding.optimizers import SLOTS, RowOptimizer, scheduled_rate
from zoo.embedding.table import COUNT, LAST_STEP, VOCABULARY, Part, Table, Uses

RATE = 0.05
STOCK = {
    "sgd": lambda: keras.optimizers.SGD(RATE),
    "momentum": lambda: keras.optimizers.SGD(RATE, momentum=0.9),
    "adagrad": lambda: keras.optimizers.Adagrad(RATE),
    "rmsprop": lambda: keras.optimizers.RMSprop(RATE),
    "adam": lambda: keras.optimizers.Adam(RATE),
    "ftrl": lambda: keras.optimizers.Ftrl(RATE),
}


def new_table(name="sgd", width=3, seed=0, rate=RATE, **options):
    return Table([Part("weights", width, RowOptimizer(name, rate, **options), 0.5)], seed)


def push(table, keys, gradient, step=1):
    ones = np.ones(len(keys), np.int32)
    table.push(Uses(keys, 5 * ones, 2 * ones), [np.float32(gradient)], tf.constant(step, tf.int64))


@pytest.mark.parametrize("l2", [0, 0.3])
@pytest.mark.parametrize("name", SLOTS)
def test_each_optimizer_equals_keras_on_the_touched_rows(name, l2):
    random, keys = np.random.RandomState(0), np.int64([0, -1, 2**63 - 1, -(2**63), 7])
    table = new_table(name, l2=l2, l1=0.2 * (name == "ftrl"))
    rows = [tf.Variable(row) for row in table.pull(keys, training=True)[0]]
    optimizers = [STOCK[name]() for _ in keys]
    if name == "ftrl":
        strengths = {"l1_regularization_strength": 0.2, "l2_regularization_strength": l2 / 2}
        optimizers = [keras.optimizers.Ftrl(RATE, **strengths) for _ in keys]
    for step in range(1, 7):
        touched = random.permutation(5)[:4]
        gradients = random.normal(size=(4, 3)).astype(np.float32)
        push(table, keys[touched], gradients, step)
        for at, gradient in zip(touched, gradients, strict=True):
            optimizers[at].iterations.assign(step - 1)
            decayed = gradient + l2 * (name != "ftrl") * rows[at]
            optimizers[at].apply_gradients([(decayed, rows[at])])
    np.testing.assert_allclose(table.pull(keys)[0], tf.stack(rows), atol=2e-6)


@pytest.mark.parametrize("name", SLOTS)
def test_training_with_a_shared_vocabulary_equals_a_dense_model(name):
    histories = [[0, 1], [], [2, 2, 0], [1]]
    frame = pd.DataFrame({"item": [0, 1, 2, 1], "seen": histories, "y": [1, 0, 0, 1]})
    features = [zoo.Feature("item"), zoo.Feature("seen", "sequence", vocabulary="item")]
    tower = keras.Sequential([keras.layers.Dense(3, "tanh"), keras.layers.Dense(1)])
    options = {"sparse_optimizer": name, "sparse_learning_rate": RATE, "init_scale": 0.5, "l2": 0}
    model = zoo.Model(zoo.Schema(features, ["y"]), tower, embed_size=2, **options)
    model.compile(STOCK[name]())
    model.build_weights()

    keys = np.arange(3) ^ salt_of("item")
    matrix = tf.Variable(model.embedder.tables[2].pull(keys, training=True)[0])
    twin, for_rows, for_tower = keras.models.clone_model(tower), STOCK[name](), STOCK[name]()
    twin.set_weights(tower.get_weights())
    mean_of = np.float32([[1 / 2, 1 / 2, 0], [0, 0, 0], [1 / 3, 0, 2 / 3], [0, 1, 0]])
    for _ in range(3):
        with tf.GradientTape() as tape:
            inputs = tf.concat([tf.one_hot(frame["item"], 3) @ matrix, mean_of @ matrix], 1)
            loss = keras.losses.BinaryCrossentropy(True)(frame[["y"]].to_numpy(), twin(inputs))
        of_rows, of_tower = tape.gradient(loss, (matrix, twin.weights))
        for_rows.apply_gradients([(of_rows * len(frame), matrix)])
        for_tower.apply_gradients(zip(of_tower, twin.weights, strict=True))
        assert model.train_on_batch(frame) == pytest.approx(float(loss), abs=1e-5)
    np.testing.assert_allclose(embeddings(model, "item", range(3)), matrix, atol=1e-5)
    for ours, theirs in zip(tower.weights, twin.weights, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-5)


def test_rows_survive_many_times_the_cache():
    table, random = new_table(width=100, rate=1), np.random.RandomState(0)
    keys = np.arange(400_000) * 7919
    expected, seen = table.pull(keys, training=True)[0].numpy(), np.zeros(len(keys), bool)
    for _ in range(12):
        some = np.unique((len(keys) * random.random_sample(80_000) ** 2).astype(int))
        table.pull(keys[some], training=True)
        push(table, keys[some], np.ones([len(some), 100]))
        expected[some] -= 1
        seen[some] = True
        assert len(table) == seen.sum()
    np.testing.assert_array_equal(table.pull(keys)[0], expected * seen[:, None])
    scanned = np.concatenate([some for some, _ in table.scan()])
    np.testing.assert_array_equal(np.sort(scanned), keys[seen])


def test_a_new_row_is_a_function_of_seed_and_key_and_a_pull_makes_none():
    one, same, other = (new_table(seed=seed) for seed in (1, 1, 2))
    first = one.pull([5, 6], training=True)[0].numpy()
    np.testing.assert_array_equal(same.pull([9, 6, 5], training=True)[0][:0:-1], first)
    assert (other.pull([5, 6], training=True)[0].numpy() != first).all()
    assert not one.pull([5, 6])[0].numpy().any()
    assert len(one) == 0


def test_the_integers_of_a_row_are_exact():
    table = new_table()
    for step in (1, 2**24 + 1):
        push(table, [3], [[0, 0, 0]], step)
    (row,) = np.concatenate([rows for _, rows in table.scan()])
    assert row[[VOCABULARY, COUNT, LAST_STEP]].tolist() == [5, 4, 2**24 + 1]


@pytest.mark.parametrize("arch", ["dnn", "wide_deep", "fm", "deepfm", "dcn_v2"])
def test_one_step_moves_every_touched_row_and_dense_weight(arch, clicks, schema):
    model = small_model(schema, arch=arch, init_scale=0.1)
    model.build_weights()
    before = [weight.numpy() for weight in model.trainable_weights]
    model.train_on_batch(clicks[:300])
    assert before
    for old, weight in zip(before, model.trainable_weights, strict=True):
        assert (old != weight.numpy()).any(), weight.name
    (table,) = model.embedder.tables.values()
    keys = np.concatenate([some for some, _ in table.scan()])
    assert len(keys) > clicks[:300][["user_id", "ad", "site"]].nunique().sum()
    fresh = Table(table.parts, model.settings.seed).pull(keys, training=True)
    for trained, initial in zip(table.pull(keys), fresh, strict=True):
        assert (trained != initial).numpy().any(axis=1).all()


def test_a_new_id_leaves_the_other_rows_alone():
    model = small_model(zoo.Schema([zoo.Feature("id")], ["y"]))
    model.train_on_batch({"id": [0, -1, 5], "y": [0, 1, 0]})
    before = embeddings(model, "id", [0, -1, 5, 99])
    model.train_on_batch({"id": [6], "y": [1]})
    model.predict({"id": [7]})
    np.testing.assert_array_equal(embeddings(model, "id", [0, -1, 5, 99]), before)
    assert model.num_rows == 4


def test_the_same_seed_gives_the_same_model(clicks_csv, schema):
    def trained(seed, **settings):
        model = small_model(schema, seed=seed, dropout=0.2, **settings)
        model.fit(clicks_csv, batch_size=256, verbose=0)
        return model

    first = trained(3)
    assert_same_model(first, trained(3, expected_rows=10_000))
    assert (first.predict(clicks_csv) != trained(4).predict(clicks_csv)).any()


@pytest.mark.parametrize(
    ("schedule", "done", "factor"),
    [
        ("warmup:4", 0, 0.25),
        ("linear:4", 3, 0.25),
        ("cosine:4", 2, 0.5),
        ("exponential:2", 4, 0.25),
    ],
)
def test_schedules_on_paper(schedule, done, factor):
    assert float(scheduled_rate(2, schedule, done)) == pytest.approx(2 * factor)


def test_dense_and_sparse_parts_follow_their_own_schedules(clicks, schema):
    model = small_model(schema, sparse_schedule="linear:1", schedule="warmup:2")
    model.train_on_batch(clicks)
    rows, dense = (
        embeddings(model, "user_id", clicks["user_id"]),
        model.trainable_weights[0].numpy(),
    )
    model.train_on_batch(clicks)
    np.testing.assert_array_equal(embeddings(model, "user_id", clicks["user_id"]), rows)
    assert (model.trainable_weights[0].numpy() != dense).any()
