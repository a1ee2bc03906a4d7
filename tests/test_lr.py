"""Logistic regression, against per-sample NumPy and against scikit-learn."""

import io
import json
import sys

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from sklearn.linear_model import LogisticRegression as Stock
from sklearn.metrics import log_loss

import zoo
from tests.support import (
    STORES,
    as_request,
    assert_same_model,
    every_kind,
    small_model,
    stock_scores,
)
from zoo.artifacts.model_dir import ModelDir
from zoo.embedding.table import LAST_STEP
from zoo.solvers.full_batch import plan_lanes

IDS = 30
SCHEMA = zoo.Schema(
    [zoo.Feature("user", "ids", "user", vocabulary="id"), zoo.Feature("id", "ids", weights="x")],
    ["y"],
    weight="weight",
)


def lr(schema=SCHEMA, **settings):
    return zoo.models.LogisticRegression(schema, **{"store": "flat"} | settings)


@pytest.fixture(scope="module")
def samples():
    """A frame with shared rows and ids that repeat within a sample, and its dense matrix."""
    random, size = np.random.RandomState(0), 600
    users = [random.randint(IDS, size=random.randint(4)).tolist() for _ in range(size // 4)]
    ids = [(IDS * random.random_sample(random.randint(12)) ** 3).astype(int) for _ in range(size)]
    values = [random.randint(-4, 9, len(some)) / 4 for some in ids]
    matrix = np.zeros([size, IDS])
    for row in range(size):
        np.add.at(
            matrix[row],
            np.r_[ids[row], users[row // 4]].astype(int),
            np.r_[values[row], [1] * len(users[row // 4])],
        )
    labels = random.logistic(size=size) < matrix @ random.normal(size=IDS) + 1
    columns = {"user": [users[row // 4] for row in range(size)], "id": ids, "x": values}
    return pd.DataFrame(columns | {"y": labels, "weight": random.randint(4, size=size) / 2}), matrix


def dense_weights(model):
    """With the intercept last."""
    weights = np.zeros(IDS + 1)
    for feature, id, weight in model.coefficients().itertuples(index=False):
        weights[-1 if feature == "(intercept)" else int(id)] = weight
    return weights


def per_sample_reference(frame, matrix, solver, rate, l1, l2):
    w, first, second = np.zeros([3, IDS + 1])
    penalised, losses, updates = np.r_[np.ones(IDS), 0], [], 0
    for row, x in zip(frame.itertuples(), np.c_[matrix, np.ones(len(matrix))], strict=True):
        losses.append(row.weight * (np.logaddexp(0, w @ x) - row.y * (w @ x)))
        if not row.weight:
            continue
        at = np.unique([*row.user, *row.id, IDS]).astype(int)
        g = row.weight * (1 / (1 + np.exp(-w @ x)) - row.y) * x[at]
        own_l1, own_l2, updates = l1 * penalised[at], l2 * penalised[at], updates + 1
        if solver == "ftrl":
            root = np.sqrt(0.1 + first[at] + g**2)
            second[at] += g - (root - np.sqrt(0.1 + first[at])) / rate * w[at]
            first[at] += g**2
            shrunk = np.sign(second[at]) * np.maximum(abs(second[at]) - own_l1, 0)
            w[at] = -shrunk / (root / rate + own_l2)
            continue
        g += own_l2 * w[at]
        if solver == "adagrad":
            first[at] += g**2
            w[at] -= rate * g / np.sqrt(0.1 + first[at])
        else:
            first[at] += 0.1 * (g - first[at])
            second[at] += 0.001 * (g**2 - second[at])
            step = rate * np.sqrt(1 - 0.999**updates) / (1 - 0.9**updates)
            w[at] -= step * first[at] / (np.sqrt(second[at]) + 1e-7)
    return w, np.mean(losses)


@pytest.mark.parametrize("store", STORES)
@pytest.mark.parametrize(("solver", "l1"), [("ftrl", 1.5), ("adagrad", 0), ("adam", 0)])
def test_online_solvers_equal_a_per_sample_reference(solver, l1, store, samples):
    expected, progressive_loss = per_sample_reference(*samples, solver, 0.1, l1, 0.3)
    model = lr(solver=solver, learning_rate=0.1, l1=l1, l2=0.3, store=store)
    history = model.fit(samples[0], batch_size=250, epochs=1, shuffle=False, verbose=0).history
    np.testing.assert_allclose(dense_weights(model), expected, atol=1e-4)
    assert (dense_weights(model) == 0).tolist() == (expected == 0).tolist()
    assert history["loss"] == [pytest.approx(progressive_loss, abs=1e-5)]


def test_neither_the_batch_size_nor_a_save_changes_the_weights(samples, tmp_path):
    whole, halted = lr(solver="adam"), lr(solver="adam")
    for model, batch_size in ((whole, 5000), (halted, 7)):
        model.fit(samples[0], batch_size=batch_size, verbose=0)
    halted.save(tmp_path / "half")
    halted = zoo.load_model(tmp_path / "half")
    for model in (whole, halted):
        model.fit(samples[0], verbose=0)
    np.testing.assert_array_equal(dense_weights(whole), dense_weights(halted))


def test_blocks_large_enough_to_be_scouted_give_the_same_rows():
    random = np.random.RandomState(0)
    ids = (10**6 * random.random_sample((30_000, 20)) ** 4).astype(int)
    frame = pd.DataFrame({"id": list(ids), "y": random.randint(2, size=len(ids))})
    small, large = (lr(zoo.Schema([zoo.Feature("id", "ids")], ["y"])) for _ in range(2))
    for model, batch_size in ((small, 1000), (large, 15_000)):
        model.fit(frame, batch_size=batch_size, epochs=2, verbose=0)
    (*_, keys, rows), (*_, other_keys, other_rows) = small.get_weights(), large.get_weights()
    assert len(keys) == len(np.unique(ids)) + 1
    np.testing.assert_array_equal(keys, other_keys)
    np.testing.assert_array_equal(*(np.delete(one, LAST_STEP, 1) for one in (rows, other_rows)))


def test_separable_data_without_a_penalty_comes_to_an_end():
    model = lr(zoo.Schema([zoo.Feature("id")], ["y"]), solver="lbfgs", l2=0)
    history = model.fit({"id": [1, 2], "y": [0, 1]}, verbose=0).history
    assert history["objective"][-1] < 1e-6 and len(history["objective"]) < 100


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize(
    ("solver", "l1", "l2"), [("lbfgs", 0, 2), ("owlqn", 6, 0), ("owlqn", 2, 1)]
)
def test_full_batch_solvers_reach_scikit_learns_optimum(solver, l1, l2, intercept, samples):
    frame, matrix = samples
    stock = Stock(C=1 / (l1 + l2), l1_ratio=l1 / (l1 + l2), solver="saga", tol=1e-9, max_iter=9999)
    stock.set_params(fit_intercept=intercept, random_state=0)
    stock.fit(matrix, frame["y"], frame["weight"])
    scores, weights = stock.predict_proba(matrix)[:, 1], stock.coef_[0]
    objective = log_loss(frame["y"], scores, sample_weight=frame["weight"], normalize=False)
    objective += l1 * abs(weights).sum() + l2 * weights @ weights / 2

    model = lr(solver=solver, l1=l1, l2=l2, fit_intercept=intercept)
    history = model.fit(frame, batch_size=130, verbose=0).history
    assert history["objective"][-1] == pytest.approx(objective, rel=1e-6)
    assert history["objective"] == sorted(history["objective"], reverse=True)
    assert history["nonzeros"][-1] == model.num_rows == np.count_nonzero(weights) + intercept
    np.testing.assert_allclose(model.predict(frame)[:, 0], scores, atol=2e-3)


def test_an_interrupted_solver_resumes_exactly(cli, clicks_csv, tmp_path, monkeypatch):
    flags = {"train": clicks_csv, "solver": "owlqn", "checkpoint_steps": 7, "valid": clicks_csv}
    whole = cli("lr train", model_dir=tmp_path / "whole", **flags)
    with monkeypatch.context() as patch:
        patch.setattr(ModelDir, "prune", lambda *_: sys.exit(1))
        cli("lr train", model_dir=tmp_path / "cut", fails=True, **flags)
    resumed = cli("lr train", model_dir=tmp_path / "cut", store="flat", **flags)
    assert "pass 6 " not in resumed.err and "pass 8  objective" in resumed.err
    summary = json.loads(resumed.out)
    assert {"objective", "nonzeros", "val_auc"} <= summary.keys()
    assert summary == json.loads(whole.out) | {"model_dir": str(tmp_path / "cut")}
    assert_same_model(zoo.load_model(tmp_path / "whole"), zoo.load_model(tmp_path / "cut"))


def test_a_solver_says_when_it_is_stopped_short_or_will_not_fit(samples, monkeypatch):
    with pytest.warns(UserWarning, match="still falls at the limit"):
        lr(solver="lbfgs").fit(samples[0], epochs=3, verbose=0)
    assert plan_lanes(10**8, 10, 16 * 10**9) == 1
    with pytest.raises(zoo.InputError, match=r"need 14\.9 GiB.*Use --solver_history=5,"):
        plan_lanes(10**8, 10, 12 * 10**9)
    monkeypatch.setattr("zoo.solvers.full_batch.available_bytes", lambda: 1000)
    with pytest.raises(zoo.InputError, match="31 weights with a history of 10"):
        lr(solver="lbfgs").fit(samples[0], verbose=0)


def test_keras_callbacks_steer_the_solvers(samples):
    frame, callbacks = samples[0], zoo.keras.callbacks
    once, halted = lr(solver="adagrad"), lr(solver="adagrad")
    once.fit(frame, epochs=1, verbose=0)
    stop = callbacks.LearningRateScheduler(lambda epoch, rate: 0.0 if epoch else rate)
    halted.fit(frame, epochs=2, verbose=0, callbacks=[stop])
    np.testing.assert_array_equal(dense_weights(halted), dense_weights(once))

    model, early = lr(solver="lbfgs", l2=0), callbacks.EarlyStopping(restore_best_weights=True)
    history = model.fit(
        frame[:40], validation_data=frame[40:], verbose=0, callbacks=[early]
    ).history
    assert (
        model.evaluate(frame[40:], verbose=0)[0]
        == min(history["val_loss"])
        < history["val_loss"][-1] + 1e-9
    )
    assert len(history["val_loss"]) == len(history["objective"]) < 20


def test_down_sampled_negatives_are_corrected_for(clicks, schema):
    kept = clicks[(clicks["click"] == 1) | (clicks.index % 4 == 0)]
    model = lr(schema, solver="lbfgs", negative_rate=0.25)
    model.fit(kept, verbose=0)
    assert model.evaluate(clicks, verbose=0, return_dict=True)["calibration"] == pytest.approx(
        1, 0.1
    )


@pytest.mark.parametrize(
    "make",
    [
        lambda s: lr(s, solver="lbfgs"),
        lambda s: small_model(s, arch="wide_deep", wide_learning_rate=1, init_scale=0),
    ],
)
def test_a_cross_learns_what_its_features_alone_cannot(make):
    a, b = np.random.RandomState(0).randint(2, size=(2, 800))
    frame = pd.DataFrame({"a": a, "b": b + 0.5, "y": a ^ b})
    features = [zoo.Feature("a", table="user"), zoo.Feature("b", "number", buckets=2)]
    model = make(zoo.Schema(features, ["y"], crosses=[["a", "b"]]))
    model.fit(frame, verbose=0)
    assert model.num_rows >= 2 + 2 + 4
    assert model.evaluate(frame, verbose=0, return_dict=True)["log_loss"] < 0.1


def test_a_cross_of_lists_equals_the_pairs_written_out(samples):
    frame = samples[0]
    pairs = [[f"{u}/{i}" for u in row.user for i in row.id] for row in frame.itertuples()]
    values = [np.tile(row.x, len(row.user)) for row in frame.itertuples()]
    extra = zoo.Feature("pairs", "ids", weights="values")
    by_hand, declared = (
        lr(SCHEMA.replace(features=[*SCHEMA.features, extra])),
        lr(SCHEMA.replace(crosses=["user:id"])),
    )
    frame = frame.assign(pairs=pairs, values=values)
    for model in (by_hand, declared):
        model.fit(frame, shuffle=False, verbose=0)
    np.testing.assert_allclose(declared.predict(frame), by_hand.predict(frame), atol=1e-5)


@pytest.mark.slow
def test_the_export_scores_as_predict_does_and_holds_no_zero(tmp_path):
    frame, schema = every_kind()
    schema = schema.with_feature("tags", scale="log").replace(crosses=["user:tags:price"])
    model = lr(schema, l1=0.4, l2=0, learning_rate=0.5, negative_rate=0.5)
    model.fit(frame, verbose=0)
    model.export(tmp_path / "1")
    scores = stock_scores(tmp_path / "1", serving_default=as_request(frame))
    np.testing.assert_allclose(scores, [model.predict(frame)[:, 0]] * 2, atol=1e-5, rtol=0)
    stored = dict(tf.train.list_variables(str(tmp_path / "1/variables/variables")))
    (keys,) = stored["tables/0/keys/.ATTRIBUTES/VARIABLE_VALUE"]
    assert keys - 1 == len(model.coefficients()) < model.num_rows


def test_the_weights_are_written_by_feature_and_id(cli, tmp_path):
    rows = {"word": ["=good", "bad"] * 50, "size": [0.5, 0.5, 9.5, 9.5] * 25, "y": [1, 0] * 50}
    pd.DataFrame(rows).to_csv(data := tmp_path / "data.csv", index=False)
    summary = json.loads(cli("lr train", train=data, model_dir=tmp_path / "run").out)
    printed = cli("lr weights", model_dir=tmp_path / "run", data=data).out
    weights = pd.read_csv(io.StringIO(printed)).set_index(["feature", "id"])["weight"]
    assert weights["word", "'=good"] > 0.1 > -0.1 > weights["word", "bad"]
    others = {("size", "[-inf, 9.5)"), ("size", "[9.5, inf)")}
    assert set(weights.index[2:]) == others | {("(intercept)", "0")}
    assert summary["nonzeros"] == 5 and 0 < summary["progressive_loss"] < np.log(2)


def test_numbers_without_buckets_get_a_slope():
    x = np.random.RandomState(0).normal(size=(300, 3)).astype(np.float32)
    y = x @ [1, -2, 0.5] + np.random.RandomState(1).logistic(size=300) > 0
    features = [zoo.Feature("a", "number", scale="none"), zoo.Feature("v", "vector", length=2)]
    model = lr(zoo.Schema(features, ["y"]), solver="lbfgs")
    model.fit({"a": x[:, 0], "v": x[:, 1:], "y": y}, verbose=0)
    weights = model.coefficients().set_index("id")["weight"][["a", "v[0]", "v[1]"]]
    np.testing.assert_allclose(weights, Stock(tol=1e-8).fit(x, y).coef_[0], atol=1e-3)


def test_large_values_are_pointed_out(samples):
    frame = samples[0].assign(x=samples[0]["x"] * 1000)
    with pytest.warns(zoo.NotLearningWarning, match="values of 'id' reach 2e.03.*scale: log"):
        lr().fit(frame, verbose=0)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda _: lr(solver="lbfgs", l1=1), "needs the solver ftrl or owlqn"),
        (lambda _: lr(negative_rate=0), "above 0 and at most 1"),
        (lambda _: lr().compile(loss="mse"), "a loss of its own"),
        (lambda frame: lr(solver="lbfgs").train_on_batch(frame), "all the data at once"),
        (lambda _: SCHEMA.replace(crosses=[["user", "idd"]]), "did you mean 'id'"),
        (lambda _: SCHEMA.replace(crosses=["user", "id"]), "two features or more"),
    ],
)
def test_a_mistake_is_named(mistake, message, samples):
    with pytest.raises(zoo.InputError, match=message):
        mistake(samples[0])
