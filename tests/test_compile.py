"""What is given to `compile` and `fit` takes effect and survives a save, or is refused."""

import functools

import keras as keras_3
import numpy as np
import pytest
import tensorflow as tf
import tf_keras as keras

import zoo
from tests.support import assert_same_model, small_model

QUICK = {"batch_size": 500, "verbose": 0}


def scores_under(loss, clicks, schema, **options):
    model = small_model(schema)
    model.compile(loss=loss)
    model.fit(clicks, **QUICK, **options)
    return model.predict(clicks)


def test_every_form_of_log_loss_keeps_the_class_weights(clicks, schema):
    weighted = functools.partial(scores_under, clicks=clicks, schema=schema, class_weight={1: 20})
    expected = weighted(None)
    for loss in (
        keras_3.losses.BinaryCrossentropy(),
        type("Own", (keras_3.losses.BinaryCrossentropy,), {})(from_logits=True),
        functools.partial(keras.losses.binary_crossentropy, from_logits=True),
    ):
        np.testing.assert_allclose(weighted(loss), expected, atol=1e-4)
    with pytest.raises(zoo.InputError, match="one number for the batch"):
        weighted(lambda labels, scores: tf.reduce_mean(tf.square(labels - scores)))


class Mixed(zoo.Model):
    def __init__(self, schema):
        super().__init__(schema)
        self.towers = {"main": [keras_3.layers.Dense(1)]}

    def call(self, features):
        return self.towers["main"][0](features.concat())


@pytest.mark.parametrize(
    ("use", "ours"),
    [
        (lambda m, x: m.compile(keras_3.optimizers.Adam()), "optimizers.Adam"),
        (lambda m, x: m.compile(metrics=[keras_3.metrics.AUC()]), "metrics.AUC"),
        (lambda m, x: m.fit(x, callbacks=[keras_3.callbacks.EarlyStopping()]), "callbacks.EarlySt"),
        (lambda m, x: zoo.Model(m.schema, keras_3.Sequential()), "Sequential"),
        (lambda m, x: Mixed(m.schema).fit(x), "layers.Dense"),
    ],
)
def test_other_objects_of_keras_3_are_refused(use, ours, clicks, schema):
    with pytest.raises(zoo.InputError, match=f"Keras 3.*use zoo.keras.{ours}"):
        use(small_model(schema), clicks)


def test_a_stock_loss_and_optimizer_survive_a_save(clicks, schema, tmp_path):
    model, rate = small_model(schema), keras.optimizers.schedules.ExponentialDecay(0.1, 5, 0.5)
    model.compile(keras.optimizers.SGD(rate, 0.5), keras.losses.BinaryFocalCrossentropy(gamma=3))
    model.train_on_batch(clicks)
    model.save(tmp_path / "saved")
    loaded = zoo.load_model(tmp_path / "saved")
    assert loaded.train_on_batch(clicks) == model.train_on_batch(clicks)
    assert_same_model(loaded, model)


def test_a_custom_loss_must_be_given_again(clicks, schema, tmp_path):
    def squared(labels, scores):
        return tf.square(labels - scores)

    model = small_model(schema)
    model.compile(loss=squared)
    model.save(tmp_path / "saved")
    loaded = zoo.load_model(tmp_path / "saved")
    with pytest.warns(UserWarning, match="`loss` is the task's own here.*'squared'"):
        loaded.evaluate(clicks, verbose=0)
    with pytest.raises(zoo.InputError, match="custom loss 'squared'"):
        loaded.fit(clicks)
    loaded.compile(loss=squared)
    expected = np.mean((loaded.predict(clicks)[:, 0] - clicks["click"]) ** 2)
    assert loaded.evaluate(clicks, verbose=0) == pytest.approx(expected)


def test_use_ema_leaves_the_averaged_weights(clicks, schema):
    model, seen = small_model(schema), []
    model.compile(keras.optimizers.SGD(0.1, use_ema=True, ema_momentum=0.5))
    model.build_weights()
    average = model.deep.head.kernel.numpy()
    note = keras.callbacks.LambdaCallback(
        on_batch_end=lambda batch, logs: seen.append(model.deep.head.kernel.numpy())
    )
    model.fit(clicks, callbacks=[note], **QUICK)
    for kernel in seen:
        average = (average + kernel) / 2
    np.testing.assert_allclose(model.deep.head.kernel, average, rtol=1e-5)


def test_loss_weights_by_label(clicks, schema):
    frame = clicks.assign(buy=1 - clicks["click"])
    model = zoo.models.MMoE(schema.replace(labels=["click", "buy"]), experts=1, expert_units=2)
    model.compile(metrics=["log_loss"], loss_weights={"buy": 3}, steps_per_execution=8)
    found = model.evaluate(frame, verbose=0, return_dict=True)
    assert found["loss"] == pytest.approx(found["click/log_loss"] + 3 * found["buy/log_loss"])


def test_validation_as_a_list_and_at_listed_epochs(clicks, schema):
    valid = [clicks.drop(columns="click"), clicks["click"]]
    options = {"validation_data": valid, "validation_freq": [1, 3], "epochs": 4}
    assert len(small_model(schema).fit(clicks, **QUICK, **options).history["val_loss"]) == 2


def test_the_users_random_streams_go_on_as_if_no_model_was_built(clicks, schema):
    def draws(between):
        keras.utils.set_random_seed(123)
        tf.random.uniform([], seed=1)
        between()
        return [
            tf.random.uniform([], seed=1),
            *tf.random.uniform([2]),
            *keras.initializers.RandomUniform()([2]),
            np.random.rand(),
        ]

    assert draws(lambda: small_model(schema).build_weights()) == draws(lambda: None)


def test_a_split_with_one_class_is_explained(clicks, schema):
    with pytest.warns(UserWarning, match="the last 10% of the DataFrame: auc cannot.*sorted by"):
        small_model(schema).fit(clicks.sort_values("click"), validation_split=0.1, **QUICK)
