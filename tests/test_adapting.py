"""The defaults hold for odd sample weights, rare labels and large values."""

import json
import warnings

import numpy as np
import pytest
import tensorflow as tf

import zoo
from tests.support import small_model
from zoo.generated import click_log

MODELS = {
    "lr": zoo.models.LogisticRegression,
    "lbfgs": lambda schema: zoo.models.LogisticRegression(schema, solver="lbfgs"),
    "fm": lambda schema: small_model(schema, arch="fm"),
    "dnn": lambda schema: small_model(schema, arch="dnn"),
}


@pytest.mark.parametrize("name", ["lr", "lbfgs", "fm"])
def test_the_unit_of_the_sample_weights_changes_nothing(name, clicks, schema, tmp_path):
    plain, light = MODELS[name](schema), MODELS[name](schema.replace(weight="w"))
    for unit in (0.01, 0.01, 1):  # The later times, from a checkpoint.
        plain.fit(clicks, verbose=0)
        light.fit(clicks.assign(w=unit), verbose=0)
        light.save(tmp_path / "saved")
        light = zoo.load_model(tmp_path / "saved")
    np.testing.assert_allclose(light.predict(clicks), plain.predict(clicks), atol=2e-3)


@pytest.mark.parametrize("name", ["lr", "fm", "dnn"])
def test_a_rare_label_is_calibrated(name):
    frame = click_log(40_000)
    chance = frame.pop("chance")
    frame["click"] = np.random.RandomState(1).rand(len(frame)) < 0.002 * chance / chance.mean()
    model = MODELS[name](zoo.Schema.infer(frame, "click"))
    model.fit(frame, batch_size=1024, epochs=1, verbose=0)
    assert model.predict(frame).mean() / frame["click"].mean() == pytest.approx(1, abs=0.25)


@pytest.mark.parametrize(("arch", "start"), [("fm", 0.02), ("deepfm", 0.5)])
def test_a_tower_finds_a_rate_of_two_percent_by_itself(arch, start, clicks, schema):
    """Started there, it loses 0.05 of AUC on KuaiRand's likes."""
    model = small_model(schema, arch=arch, learning_rate=1e-9)
    model.fit(clicks, np.arange(len(clicks)) % 50 == 0, steps_per_epoch=1, verbose=0)
    assert tf.sigmoid(model.wide.bias).numpy() == pytest.approx(start, abs=0.005)


@pytest.mark.slow
def test_large_libffm_values_are_scaled_in_the_model_and_its_export(cli, tmp_path):
    random = np.random.RandomState(0)
    ids, values = random.randint(30, size=[6000, 12]), random.randint(30, 3000, [6000, 12])
    labels = random.rand(6000) < np.where(ids[:, 0] % 2, 0.85, 0.15)
    lines = [
        " ".join([str(int(label)), *map("{}:{}:{}".format, range(12), *pair)])
        for label, *pair in zip(labels, ids, values, strict=True)
    ]
    (tmp_path / "train").write_text("\n".join(lines[:5000]))
    (tmp_path / "test").write_text("\n".join(lines[5000:]))
    run = {"model_dir": tmp_path / "run"}
    said = cli("deepctr train", train=tmp_path / "train", publish=tmp_path / "out", **run).err
    assert "get `scale: log`" in said and "warning" not in said
    baseline = {"data": tmp_path / "test", "baseline": tmp_path / "out", "format": "libffm"}
    found = json.loads(cli("deepctr eval", **baseline, **run).out)
    assert found["baseline"]["log_loss"] == pytest.approx(found["log_loss"], abs=1e-5)
    assert found["log_loss"] < 0.5


def test_values_that_stay_large_are_blamed_and_not_the_rate():
    random = np.random.RandomState(0)
    frame = {"v": random.uniform(30, 90, [2000, 20]), "y": random.randint(2, size=2000)}
    model = zoo.models.LogisticRegression(
        zoo.Schema([zoo.Feature("v", "vector", length=20)], ["y"])
    )
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        model.fit(frame, epochs=1, verbose=0)
    assert any("the values of 'v' are too large" in str(one.message) for one in said)


def test_test_data_needs_neither_weights_nor_an_unused_group(cli, clicks, clicks_csv, tmp_path):
    clicks.assign(w=2, visit=np.arange(len(clicks)) // 4).to_csv(tmp_path / "train", index=False)
    run, roles = (
        {"model_dir": tmp_path / "run"},
        {"weight": "w", "group": "visit", "ignore": "visit"},
    )
    cli("lr train", train=tmp_path / "train", valid=clicks_csv, **roles, **run)
    full = json.loads(cli("lr eval", data=tmp_path / "train", **run).out)
    for flags in ({}, {"slice": "site"}):
        printed = cli("lr eval", data=clicks_csv, **flags, **run)
        found = json.loads(printed.out)
        assert (found["auc"], "gauc" in found) == (pytest.approx(full["auc"]), False)
        assert "has no 'w', so every sample counts once" in printed.err
    assert (
        "no column 'vist'" in cli("lr eval", data=clicks_csv, group="vist", fails=True, **run).err
    )
