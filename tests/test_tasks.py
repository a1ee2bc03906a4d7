"""Regression, multi-class, soft labels and users' own tasks, in Keras."""

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from scipy.stats import pearsonr, spearmanr
from sklearn import metrics

import zoo
from tests.support import labelled_log, small_model
from zoo.data.targets import Target

LOG = labelled_log(3000)
TRAIN, TEST = LOG[:2400], LOG[2400:]


def model_of(label, task=None, weight=None, data=TRAIN, **settings):
    schema = zoo.Schema.infer(data, label, features=["item", "user"], weight=weight, task=task)
    return small_model(schema, **{"learning_rate": 0.01, "store": "flat"} | settings)


def fitted(model, data=TRAIN, **options):
    model.fit(data, **{"batch_size": 50, "epochs": 3, "verbose": 0} | options)
    return model


def evaluated(model, data=TEST):
    return model.evaluate(data, verbose=0, return_dict=True)


def test_a_regression_scores_in_the_labels_unit_with_the_metrics_of_scikit_learn():
    model = fitted(model_of("price", "regression", "weight"))
    pair, weights = (TEST["price"], model.predict(TEST)[:, 0]), TEST["weight"]
    repeated = [np.repeat(one, weights) for one in pair]
    expected = {
        "rmse": metrics.root_mean_squared_error(*pair, sample_weight=weights),
        "mae": metrics.mean_absolute_error(*pair, sample_weight=weights),
        "r2": metrics.r2_score(*pair, sample_weight=weights),
        "pearson": pearsonr(*repeated)[0],
        "spearman": spearmanr(*repeated)[0],
    }
    found = evaluated(model)
    assert {name: found[name] for name in expected} == pytest.approx(expected, rel=1e-4)
    assert found["r2"] > 0.9


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"error": "squared"}, [0.5, 4.5]),
        ({"error": "huber"}, [0.5, 2.5]),
        ({"error": "quantile", "quantile": 0.9}, [0.1, 2.7]),
        ({"error": "poisson"}, [metrics.mean_poisson_deviance([x], [1]) / 2 for x in (0.8, 1.6)]),
    ],
)
def test_the_losses_of_a_regression_on_paper(options, expected):
    """The labels are 1 standard deviation below the score, and 3 above."""
    target = Target("y", "regression", center=10, spread=2, options=options)
    task = zoo.Task.of(zoo.Schema([zoo.Feature("id")], ["y"]), target)
    assert task.scores(tf.zeros([1, 1]))["score"].numpy() == [10]
    np.testing.assert_allclose(task.loss(tf.constant([8.0, 16]), tf.zeros([2, 1])), expected, 1e-5)


def test_a_quantile_and_a_poisson_rate_are_learned():
    bounds = fitted(model_of("price", "regression", loss="quantile", quantile=0.9)).predict(TEST)
    assert np.mean(TEST["price"] <= bounds[:, 0]) == pytest.approx(0.9, abs=0.07)
    rates = fitted(model_of("visits", "regression", loss="poisson")).predict(TEST)[:, 0]
    found = pd.Series(rates).groupby(TEST["item"].to_numpy() % 2).mean()
    assert found.tolist() == pytest.approx([0.5, 6], rel=0.2)


def test_classes_go_by_name_with_the_metrics_of_scikit_learn(tmp_path):
    model = fitted(model_of("colour", "multiclass", "weight"))
    classes, shares = model.task.target.classes, model.predict(TEST)
    assert classes == ("blue", "green", "red")
    truth, best = TEST["colour"], np.array(classes)[shares.argmax(axis=1)]
    weighted = {"sample_weight": TEST["weight"]}
    expected = {
        "accuracy": metrics.accuracy_score(truth, best, **weighted),
        "log_loss": metrics.log_loss(truth, shares, **weighted),
        "macro_f1": metrics.f1_score(truth, best, average="macro", **weighted),
    }
    found = evaluated(model)
    assert {name: found[name] for name in expected} == pytest.approx(expected, rel=1e-4)
    assert found["accuracy"] > 0.8

    model.save(tmp_path / "saved")
    np.testing.assert_array_equal(zoo.load_model(tmp_path / "saved").predict(TEST), shares)
    with pytest.raises(zoo.InputError, match="'pink' is none of the model's classes"):
        evaluated(model, TEST.assign(colour="pink"))
    with pytest.raises(zoo.InputError, match="trained for multiclass"):
        model_of("price", "regression").load_weights(tmp_path / "saved")


def test_a_task_finds_its_label_in_another_letter_case():
    frame = TRAIN.rename(columns=str.upper)
    schema = zoo.Schema.infer(frame, ["click", "price"], task={"price": "regression"})
    assert [(one.name, one.task) for one in schema.targets] == [("PRICE", "regression")]


def test_class_weights_go_by_name():
    model = fitted(model_of("colour", "multiclass"), class_weight={"red": 0}, epochs=1)
    assert model.predict(TEST)[:, 2].mean() < 0.05


@pytest.mark.parametrize("kind", ["DeepCTR", "LogisticRegression"])
def test_a_soft_label_is_a_part_of_each_class(kind):
    schema = zoo.Schema.infer(TRAIN, "share", features=["item"])
    own = {"learning_rate": 0.01} if kind == "DeepCTR" else {"solver": "lbfgs", "l2": 0.01}
    model = getattr(zoo.models, kind)(schema, **own)
    model.fit(TRAIN, epochs=5 if kind == "DeepCTR" else None, verbose=0)
    scores = model.predict(TEST)[:, 0]
    np.testing.assert_allclose(scores, TEST["share"], atol=0.05)
    both = np.repeat([1, 0], len(TEST)), np.tile(scores, 2)
    weights = np.concatenate([TEST["share"], 1 - TEST["share"]])
    found = evaluated(model)
    assert found["auc"] == pytest.approx(metrics.roc_auc_score(*both, sample_weight=weights), 1e-4)
    assert found["log_loss"] == pytest.approx(metrics.log_loss(*both, sample_weight=weights), 1e-4)


class Expectile(zoo.Task):
    def __init__(self, level=0.5):
        self.level = level

    def loss(self, labels, logits):
        errors = (labels - self.scores(logits)["score"]) / self.target.spread
        return tf.where(errors > 0, self.level, 1 - self.level) * errors**2

    def scores(self, logits):
        return {"score": self.target.center + self.target.spread * logits[:, 0]}

    def metrics(self, labels, scores, weights):
        return {"above": np.average(scores["score"] > labels, weights=weights)}


def test_an_own_task_is_saved_with_its_arguments_and_trains_on_after_loading(tmp_path):
    model = fitted(model_of("price", Expectile(0.95)))
    assert evaluated(model)["above"] > 0.75
    model.save(tmp_path / "saved")
    loaded = zoo.load_model(tmp_path / "saved")
    assert loaded.task.level == 0.95
    for one in (model, loaded):
        one.train_on_batch(TEST)
    np.testing.assert_array_equal(loaded.predict(TEST), model.predict(TEST))


class Summed(Expectile):
    def loss(self, labels, logits):
        return tf.reduce_sum(super().loss(labels, logits))


class Broadcast(Expectile):
    def loss(self, labels, logits):
        return (labels - logits) ** 2


@pytest.mark.parametrize("task", [Summed, Broadcast])
def test_a_loss_of_the_wrong_shape_is_refused(task):
    with pytest.raises(zoo.InputError, match="a loss for each sample"):
        fitted(model_of("price", task()))


class Plain(zoo.Model):
    def __init__(self, schema, **settings):
        super().__init__(schema, **settings)
        self.logits = zoo.layers.SharedDense(self.task.width)  # A name that users give a head.

    def call(self, features):
        return self.logits(features)


def test_an_own_model_takes_any_task():
    schema = zoo.Schema.infer(TRAIN, "colour", features=["item"], task="multiclass")
    assert evaluated(fitted(Plain(schema, learning_rate=0.02)))["accuracy"] > 0.8


def test_a_model_that_ignores_the_width_is_told_of_it():
    schema = zoo.Schema.infer(TRAIN, "colour", features=["item"], task="multiclass")
    model = zoo.Model(schema, zoo.keras.Sequential([zoo.keras.layers.Dense(1)]))
    with pytest.raises(zoo.InputError, match=r"\[samples, 3\].*self.task.width"):
        fitted(model)


def test_a_regression_on_noise_says_that_it_is_not_learning():
    noise = TRAIN.assign(price=TRAIN["price"].to_numpy()[::-1])
    with pytest.warns(zoo.NotLearningWarning, match="no better than always guessing"):
        fitted(model_of("price", "regression"), noise, epochs=1)
