"""What Keras users expect of fit, callbacks and their own models."""

import warnings

import numpy as np
import pytest
import tensorflow as tf
import tf_keras as keras
from sklearn.metrics import roc_auc_score

import zoo
from tests.support import assert_same_model, read, small_model
from zoo.generated import click_log
from zoo.layers import CrossNetwork, FactorizationMachine, SharedDense
from zoo.layers.features import Features


class Crash(keras.callbacks.Callback):
    def __init__(self, step):
        super().__init__()
        self.step = step

    def on_train_batch_end(self, batch, logs=None):
        if self.model.steps == self.step:
            raise KeyboardInterrupt


@pytest.mark.slow
@pytest.mark.parametrize("arch", ["dnn", "wide_deep", "fm", "deepfm", "dcn_v2"])
def test_every_architecture_learns_the_planted_signal(arch):
    frame = click_log(30_000)
    train, test = frame[:25_000], frame[25_000:]
    model = zoo.models.DeepCTR(zoo.Schema.infer(train, "click", ignore=["chance"]), arch=arch)
    with warnings.catch_warnings():
        warnings.simplefilter("error", zoo.NotLearningWarning)
        model.fit(train, verbose=0)
    found, best = (roc_auc_score(test["click"], s) for s in (model.predict(test), test["chance"]))
    assert found > best - 0.09


def test_layers_equal_their_formulas(clicks, schema):
    model, (batch,) = small_model(schema, init_scale=1), read(clicks[:9], schema)
    features = Features(schema, batch, model.embedder.pull(batch, schema, training=True).blocks)
    fields, joined = features.stacked().numpy(), features.concat().numpy()
    pairs = np.triu(fields @ fields.transpose(0, 2, 1), 1).sum(axis=(1, 2))
    np.testing.assert_allclose(FactorizationMachine()(features)[:, 0], pairs, atol=1e-5)
    dense, cross = SharedDense(3), CrossNetwork(2)
    np.testing.assert_allclose(dense(features), joined @ dense.kernel, atol=1e-5)
    found, crossed = cross(features), joined
    for layer in cross.up:
        crossed = joined * (crossed @ layer.kernel + layer.bias) + crossed
    np.testing.assert_allclose(found, crossed, atol=1e-4)


def test_a_users_own_model_trains_saves_and_loads(clicks, schema, tmp_path):
    class TwoTowers(zoo.Model):
        def __init__(self, schema, **settings):
            super().__init__(schema, **settings)
            self.user, self.ad = keras.layers.Dense(8), zoo.layers.MLP([8], "linear")

        def call(self, features):
            match = self.user(features["user_id"]) * self.ad(features.without("user_id"))
            return tf.reduce_sum(match, axis=1)

    model = TwoTowers(schema, init_scale=0.2)
    history = model.fit(clicks, epochs=2, validation_split=0.2, verbose=0).history
    assert history["val_auc"][-1] > 0.6
    model.save(tmp_path / "saved")
    loaded = TwoTowers.load(tmp_path / "saved")
    np.testing.assert_array_equal(loaded.predict(clicks), model.predict(clicks))


def test_a_tower_that_ends_in_a_sigmoid_is_refused(clicks, schema):
    with pytest.raises(zoo.InputError, match="take the sigmoid off"):
        zoo.Model(schema, keras.Sequential([keras.layers.Dense(1, "sigmoid")])).fit(clicks)


def test_class_weights_sample_weights_and_a_weight_column_agree(clicks, schema):
    weights = 1 + 2 * clicks["click"]
    models = [small_model(one) for one in (schema, schema, schema.replace(weight="w"), schema)]
    options = {"batch_size": 200, "shuffle": False, "verbose": 0}
    models[0].fit(clicks, class_weight={1: 3}, **options)
    models[1].fit(clicks.drop(columns="click"), clicks["click"], sample_weight=weights, **options)
    models[2].fit(clicks.assign(w=weights), **options)
    models[3].fit(clicks, **options)
    assert_same_model(models[0], models[1])
    assert_same_model(models[0], models[2])
    assert models[0].predict(clicks).mean() > models[3].predict(clicks).mean() + 0.05


def test_a_dataset_trains_as_a_dataframe_does(clicks, schema):
    columns = {name: column.tolist() for name, column in clicks.fillna({"site": ""}).items()}
    labels = columns.pop("click")
    from_dataset, from_frame = small_model(schema), small_model(schema)
    from_dataset.fit(tf.data.Dataset.from_tensor_slices((columns, labels)).batch(200), verbose=0)
    from_frame.fit(clicks, batch_size=200, shuffle=False, verbose=0)
    assert_same_model(from_dataset, from_frame)


def test_keras_metrics_run_beside_the_exact_ones(clicks, schema):
    model = small_model(schema)
    model.compile("adam", "binary_crossentropy", metrics=["auc", "accuracy"])
    model.fit(clicks, batch_size=200, verbose=0)
    found = dict(zip(model.metrics_names, model.evaluate(clicks, verbose=0), strict=True))
    right = (model.predict(clicks)[:, 0] > 0.5) == clicks["click"]
    assert found["accuracy"] == pytest.approx(right.mean())


def test_early_stopping_and_model_checkpoint_keep_the_best_rows(clicks, schema, tmp_path):
    train, valid = clicks[:300], clicks[300:]
    model = small_model(schema, wide_learning_rate=0.5)
    callbacks = [
        keras.callbacks.EarlyStopping(patience=2, restore_best_weights=True),
        keras.callbacks.ModelCheckpoint(str(tmp_path / "best"), save_best_only=True),
        keras.callbacks.TensorBoard(tmp_path / "logs", histogram_freq=1),
    ]
    history = model.fit(train, epochs=30, validation_data=valid, callbacks=callbacks, verbose=0)
    losses = history.history["val_loss"]
    assert losses[-1] > min(losses)
    for best in (model, zoo.load_model(tmp_path / "best")):
        assert best.evaluate(valid, verbose=0)[0] == pytest.approx(min(losses))
    (events,) = (tmp_path / "logs/validation").iterdir()
    logged = [v for e in tf.compat.v1.train.summary_iterator(str(events)) for v in e.summary.value]
    written = [tf.make_ndarray(value.tensor) for value in logged if value.tag == "epoch_loss"]
    np.testing.assert_allclose(written, losses, rtol=1e-6)


def test_backup_and_restore_resumes_within_an_epoch(clicks, schema, tmp_path):
    def fit(*callbacks):
        model = small_model(schema)
        model.fit(clicks, batch_size=400, epochs=2, callbacks=callbacks, verbose=0)
        return model

    backup = keras.callbacks.BackupAndRestore(str(tmp_path), save_freq=3)
    with pytest.raises(KeyboardInterrupt):
        fit(backup, Crash(14))
    assert_same_model(fit(backup, Crash(11)), fit())


def test_summary_and_progress_show_the_rows(clicks, schema, capsys):
    model = small_model(schema)
    model.fit(clicks, batch_size=500)
    model.summary()
    printed = capsys.readouterr()
    assert f"{model.num_rows} rows" in printed.out
    for part in ("4,000 samples", "loss 0.", f"{model.num_rows} rows", "GiB", "samples/s", "wait"):
        assert part in printed.err


@pytest.mark.parametrize(
    ("change", "settings", "message"),
    [
        (lambda frame: frame.assign(click=0), {}, "only one class"),
        (lambda frame: frame.assign(click=frame["click"].values[::-1]), {}, "no better than"),
        (lambda frame: frame, {"sparse_learning_rate": 0, "wide_learning_rate": 0}, "not moving"),
        (lambda frame: frame, {"wide_learning_rate": 30}, "learning rate is too high"),
    ],
)
def test_a_run_that_is_not_learning_says_why(change, settings, message, clicks, schema):
    with pytest.warns(zoo.NotLearningWarning, match=message):
        small_model(schema, **settings).fit(change(clicks), verbose=0)


def test_a_loss_that_is_no_number_stops_the_run(clicks, schema):
    with pytest.raises(zoo.TrainingError, match="learning rate is too high"):
        small_model(schema, sparse_optimizer="sgd", sparse_learning_rate=1e9).fit(clicks, verbose=0)
