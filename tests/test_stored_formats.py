"""What each released format version stored still opens, whole. Never regenerate these files."""

import gzip
import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import zoo
from tests.support import as_rows, read

STORED = Path(__file__).with_name("stored")
LOG = STORED / "log.csv"


def test_model_dir_and_checkpoint_version_1(cli, tmp_path):
    run = shutil.copytree(STORED / "model_dir_v1", tmp_path / "run")
    expected = pd.read_csv(STORED / "scores.csv")["score"]
    for path in (run, run / "checkpoints/step-1"):
        np.testing.assert_allclose(zoo.load_model(path).predict(LOG)[:, 0], expected, atol=1e-6)
    assert json.loads(cli("din eval", model_dir=run, data=LOG).out)["samples"] == 4
    model = zoo.load_model(run)
    model.train_on_batch(pd.read_csv(LOG))
    assert int(model.optimizer.iterations) == model.steps == 2


def test_a_linear_model_with_a_cross_version_1():
    expected = [0.5890361, 0.3936068, 0.5011470, 0.5614117]
    scores = zoo.load_model(STORED / "lr_checkpoint_v1").predict(LOG)
    np.testing.assert_allclose(scores[:, 0], expected, atol=1e-6)


def test_a_solver_in_mid_run_version_1(cli, tmp_path):
    run = shutil.copytree(STORED / "lbfgs_model_dir_v1", tmp_path / "run")
    resumed, fresh = (
        cli("lr train", train=LOG, solver="lbfgs", model_dir=one) for one in (run, tmp_path / "new")
    )
    assert "Resuming from step 2" in resumed.err
    assert json.loads(resumed.out)["objective"] == pytest.approx(json.loads(fresh.out)["objective"])


def test_config_version_1():
    schema = zoo.Schema.load(STORED / "model_dir_v1/schema.yaml")
    assert (schema.labels, schema.group, schema["seen"].table) == (("y",), "user", "user")


@pytest.mark.parametrize("name", ["shard_v1.zoo", "sequences_v1.parquet"])
def test_samples_version_1(name):
    schema = zoo.Schema.infer(STORED / name)
    rows = as_rows(read(STORED / name, schema), schema)
    if name.endswith(".zoo"):
        assert rows == as_rows(read(LOG, schema), schema)
    else:
        assert rows == [
            {"user": [1], "item": [5], "history_item": [], "y": 1},
            {"user": [1], "item": [6], "history_item": [5], "y": 0},
            {"user": [2], "item": [5], "history_item": [], "y": 0},
        ]


def test_export_and_delta_version_1(cli, tmp_path):
    served = shutil.copytree(STORED / "served_v1", tmp_path / "served")
    graph = gzip.decompress((served / "1/saved_model.pb.gz").read_bytes())
    (served / "1/saved_model.pb").write_bytes(graph)
    before = cli("lr predict", model_dir=served, data=LOG).out
    cli("fold", model=served)
    for found in (before, cli("lr predict", model_dir=served / "2", data=LOG).out):
        expected = pd.read_csv(STORED / "served_scores.csv")["score"]
        np.testing.assert_allclose(np.array(found.split()[1:], float), expected, atol=1e-6)


def test_a_checkpoint_with_admission_and_statistics_version_1(cli):
    model = zoo.load_model(STORED / "online_checkpoint_v1")
    expected = pd.read_csv(STORED / "served_scores.csv")["score"]
    np.testing.assert_allclose(model.predict(LOG)[:, 0], expected, atol=1e-6)
    for name in ("online_checkpoint_v1", "model_dir_v1"):
        found = json.loads(cli("inspect --json", model_dir=STORED / name).out)
        assert found["vocabularies"]["user"]["rows"] == 2


def test_a_model_of_three_tasks():
    expected = pd.read_csv(STORED / "tasks_scores.csv")
    model = zoo.load_model(STORED / "tasks_checkpoint_v1")
    found = model.predict(expected[["item"]])
    np.testing.assert_allclose(found, expected[model.task.array_names], rtol=1e-5)


def test_config_version_2():
    schema = zoo.Schema.load(STORED / "schema_v2.yaml")
    assert (schema.id_rule, schema["tags"].whole_items, schema["tags"].spread) == (2, True, 6.5)
