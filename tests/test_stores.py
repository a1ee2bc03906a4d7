"""One contract for both stores, and the exchange with TFRA's own Variable."""

import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf

import zoo
from tests.support import STORES, assert_same_model, every_kind, needs_tfra, small_model
from zoo.embedding.blocks import salt_of
from zoo.embedding.optimizers import RowOptimizer
from zoo.embedding.table import COUNT, Part, Table, Uses
from zoo.ops.library import has_tfra


@pytest.mark.parametrize("store", STORES)
def test_a_table_equals_a_dict_through_pushes_erasures_and_growth(store):
    table = Table([Part("sum", 5, RowOptimizer("sgd", 1))], store=store, partitions=2)
    random, sums = np.random.RandomState(0), {}
    universe = np.r_[0, -1, 2**63 - 1, -(2**63), random.randint(-(2**63), 2**63, 300_000, np.int64)]
    for step in range(1, 9):
        keys = np.unique(universe[(len(universe) * random.random_sample(60_000) ** 3).astype(int)])
        ones = np.ones(len(keys), np.int32)
        table.push(Uses(keys, ones, ones), [-np.ones([len(keys), 5], np.float32)], np.int64(step))
        sums |= {key: sums.get(key, 0) + 1 for key in keys.tolist()}
        erased = universe[random.randint(len(universe), size=20_000)]
        table.erase(erased)
        for key in erased.tolist():
            sums.pop(key, None)
        assert len(table) == len(sums)
    expected = [sums.get(key, 0) for key in universe.tolist()]
    np.testing.assert_array_equal(table.pull(universe)[0].numpy().T, [expected] * 5)
    keys, rows = map(np.concatenate, zip(*table.scan(), strict=True))
    assert dict(zip(keys.tolist(), rows[:, COUNT].tolist(), strict=True)) == sums
    table.clear()
    assert len(table) == 0 and not table.pull(keys)[0].numpy().any()


@needs_tfra
@pytest.mark.parametrize(
    "make",
    [
        lambda schema, store: small_model(schema, sparse_optimizer="adam", store=store),
        lambda schema, store: zoo.models.LogisticRegression(schema, l1=0.1, store=store),
        lambda schema, store: zoo.models.LogisticRegression(schema, solver="owlqn", store=store),
    ],
)
def test_the_stores_give_equal_numbers_and_read_each_others_checkpoints(make, tmp_path):
    frame, schema = every_kind()
    models = {store: make(schema, store) for store in ("tfra", "flat")}
    for store, model in models.items():
        model.fit(frame, batch_size=50, verbose=0)
        model.save(tmp_path / store)
    assert_same_model(*models.values())
    for saved, store in (("tfra", "flat"), ("flat", "tfra")):
        loaded = zoo.load_model(tmp_path / saved, store=store)
        assert {table.store for table in loaded.embedder.tables.values()} == {store}
        assert_same_model(loaded, models[saved])


@needs_tfra
@pytest.mark.slow
def test_a_linear_model_in_tfras_caches_equals_a_flat_one_until_and_after_they_overflow():
    schema = zoo.Schema([zoo.Feature("id")], ["y"])
    models = [zoo.models.LogisticRegression(schema, store=store) for store in ("tfra", "flat")]
    for end in (1000, 2000, 3000, 3_200_000, 4000):
        ids = np.arange(end)
        for model in models:
            model.fit({"id": ids, "y": ids % 3 // 2}, epochs=1, shuffle=False, verbose=0)
            model.predict({"id": end + np.arange(500)})  # That leaves blank rows in a cache.
            model.tables[0].erase(ids[:100] ^ salt_of("id"))
        assert models[0].num_rows == models[1].num_rows
        assert_same_model(*models)


def test_without_tfra_the_default_is_flat_and_tfra_is_refused(schema, monkeypatch):
    from zoo.ops import library

    assert small_model(schema).embedder.tables[4].store == ("tfra" if has_tfra() else "flat")
    monkeypatch.setattr(library, "_TFRA", "no_such_package")
    assert small_model(schema).embedder.tables[4].store == "flat"
    with pytest.raises(ImportError, match="Use --store=flat"):
        library.tfra_kernels.__wrapped__()


def test_a_model_trained_on_the_flat_store_is_loaded_on_it(schema, tmp_path):
    small_model(schema, store="flat").save(tmp_path / "saved")
    assert zoo.load_model(tmp_path / "saved").embedder.tables[4].store == "flat"


_WITH_TFRAS_PACKAGE = """
import numpy as np, pytest, tensorflow as tf, zoo
from tensorflow_recommenders_addons import dynamic_embedding as de
from tests.support import embeddings

ids, rows = np.int64([0, -1, 2**53 + 1]), np.float32([[1, 2], [3, -4], [5, 6]])
theirs = de.get_variable("theirs", dim=2, devices=["/CPU:0"] * 2)
theirs.upsert(ids, rows)
schema = zoo.Schema([zoo.Feature("user"), zoo.Feature("ad")], ["y"])
for store in ("tfra", "flat"):
    model = zoo.models.DeepCTR(schema, embed_size=2, sparse_optimizer="ftrl", store=store)
    model.train_on_batch({"user": [0, 7], "ad": [0, 8], "y": [0, 1]})
    before = embeddings(model, "ad", [0, 8])
    assert model.fill_from_tfra("user", theirs) == 3
    np.testing.assert_array_equal(embeddings(model, "user", ids), rows)
    np.testing.assert_array_equal(embeddings(model, "ad", [0, 8]), before)

    copy = de.get_variable(f"copy_{store}", dim=2)
    assert model.copy_to_tfra("user", copy) == 4 == copy.size()
    np.testing.assert_array_equal(copy.lookup(np.r_[ids, 7]), embeddings(model, "user", [*ids, 7]))

    model.train_on_batch({"user": ids, "ad": [0, 0, 0], "y": [0, 1, 0]})
    np.testing.assert_allclose(embeddings(model, "user", ids), rows, atol=0.06)
    with pytest.raises(zoo.InputError, match="rows of 2 floats, and the variable of 3"):
        model.fill_from_tfra("user", de.get_variable("wide", dim=3))
"""


@needs_tfra
@pytest.mark.slow
def test_rows_go_to_and_from_a_tfra_variable():
    done = subprocess.run(
        [sys.executable, "-c", _WITH_TFRAS_PACKAGE], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr[-3000:]


def test_something_else_than_a_tfra_variable_is_refused(schema):
    with pytest.raises(zoo.InputError, match=r"expected a tfra\.dynamic_embedding\.Variable"):
        small_model(schema).fill_from_tfra("ad", tf.Variable(0.0))
