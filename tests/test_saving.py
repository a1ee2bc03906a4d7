import copy
import pickle

import numpy as np
import pytest
import tensorflow as tf
import tf_keras as keras

import zoo
from tests.support import assert_same_model, small_model
from zoo.embedding.optimizers import SLOTS


@pytest.fixture(scope="module")
def model(clicks, schema):
    model = small_model(schema)
    model.train_on_batch(clicks)
    return model


@pytest.mark.parametrize("name", SLOTS)
def test_saving_halfway_changes_nothing(name, clicks, schema, tmp_path):
    whole = small_model(schema, optimizer=name, sparse_optimizer=name, wide_optimizer=name)
    whole.fit(clicks[:400], batch_size=100, verbose=0)
    whole.save(tmp_path / "half")
    resumed = zoo.load_model(tmp_path / "half")
    for one in (whole, resumed):
        one.fit(clicks[400:800], batch_size=100, verbose=0)
    assert_same_model(whole, resumed)


def test_weights_load_before_the_first_call(model, clicks, schema, tmp_path):
    model.save_weights(tmp_path / "saved")
    fresh = small_model(schema, seed=9)
    fresh.load_weights(tmp_path / "saved")
    assert fresh.num_rows == model.num_rows
    np.testing.assert_array_equal(fresh.predict(clicks), model.predict(clicks))


@pytest.mark.parametrize(
    "way",
    [
        lambda model, path: model.save(path / "a.h5"),
        lambda model, path: model.save(path / "a.keras"),
        lambda model, path: model.save_weights(path / "a.weights.h5"),
        lambda model, path: keras.models.save_model(model, path / "a.keras"),
        lambda model, path: keras.models.save_model(model, path / "a"),
        lambda model, path: tf.saved_model.save(model, path / "a"),
        lambda model, path: tf.train.Checkpoint(model=model).save(path / "a"),
        lambda model, path: pickle.dumps(model),
        lambda model, path: copy.deepcopy(model),
    ],
)
def test_a_way_that_would_drop_rows_names_the_right_one(way, model, tmp_path):
    with pytest.raises(zoo.InputError, match=r"leave out the embedding rows.*model\.save\("):
        way(model, tmp_path)


def test_a_damaged_checkpoint_is_named_and_changes_nothing(model, clicks, tmp_path):
    model.save(tmp_path / "saved")
    before, table = model.predict(clicks), tmp_path / "saved/table-4.npz"
    damaged = bytearray(table.read_bytes())
    damaged[damaged.index(model.get_weights()[-1][0].tobytes()) + 12] ^= 1
    table.write_bytes(damaged)
    with pytest.raises(zoo.InputError, match=r"table-4\.npz is damaged"):
        model.load_weights(tmp_path / "saved")
    np.testing.assert_array_equal(model.predict(clicks), before)


def test_a_checkpoint_of_another_shape_is_refused(model, schema, tmp_path):
    model.save(tmp_path / "saved")
    with pytest.raises(zoo.InputError, match="does not fit this model"):
        small_model(schema, hidden_units=[9]).load_weights(tmp_path / "saved")


def test_a_folder_of_the_users_is_never_replaced(model, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    for write in (model.save, model.export):
        with pytest.raises(zoo.InputError, match="name a new folder"):
            write(tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]
