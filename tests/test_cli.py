import io
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import zoo
from tests.support import assert_same_model
from zoo.artifacts.model_dir import ModelDir

ROOT = Path(__file__).parents[1]


def test_train_eval_and_predict(cli, clicks, clicks_csv, tmp_path):
    run = tmp_path / "run"
    trained = cli("deepctr train", train=clicks_csv, model_dir=run, ignore="site")
    assert "user_id  id" in trained.err
    found = json.loads(cli("deepctr eval", model_dir=run, data=clicks_csv, group="site").out)
    assert set(found) == {"samples", "auc", "log_loss", "calibration", "gauc"}

    notes = ["=1+1", 'a,"b"', "-3", ""] * 1000
    clicks.drop(columns="click").assign(note=notes).to_csv(tmp_path / "new.csv", index=False)
    printed = cli("deepctr predict", model_dir=run, data=tmp_path / "new.csv", keep="user_id,note")
    scores = pd.read_csv(io.StringIO(printed.out), keep_default_na=False)
    assert scores["user_id"].tolist() == clicks["user_id"].tolist()
    assert scores["note"][:4].tolist() == ["'=1+1", 'a,"b"', "-3", ""]
    assert found["auc"] == pytest.approx(roc_auc_score(clicks["click"], scores["score"]), abs=1e-6)
    np.testing.assert_allclose(scores["score"], zoo.load_model(run).predict(clicks)[:, 0], 1e-6)

    assert "finished" in cli("deepctr train", train=clicks_csv, model_dir=run, ignore="site").err
    refused = cli("deepctr train", train=clicks_csv, model_dir=run, fails=True)
    assert "different run; it differs in: ignore" in refused.err


def test_an_interrupted_run_resumes_exactly(cli, clicks_csv, tmp_path, monkeypatch):
    flags = {"train": clicks_csv, "batch_size": 200, "checkpoint_steps": 7}
    cli("deepctr train", model_dir=tmp_path / "whole", **flags)
    with monkeypatch.context() as patch:
        patch.setattr(ModelDir, "prune", lambda *_: sys.exit(1))
        cli("deepctr train", model_dir=tmp_path / "cut", fails=True, **flags)
    assert "Resuming from step 7" in cli("deepctr train", model_dir=tmp_path / "cut", **flags).err
    assert_same_model(zoo.load_model(tmp_path / "whole"), zoo.load_model(tmp_path / "cut"))


def test_the_best_epoch_is_the_one_handed_back(cli, clicks, clicks_csv, tmp_path):
    clicks[:300].to_csv(tmp_path / "few.csv", index=False)
    flags = {"train": tmp_path / "few.csv", "epochs": 50, "wide_learning_rate": 0.5}
    trained = cli("deepctr train", model_dir=tmp_path / "run", valid=clicks_csv, **flags)
    assert "val_loss has stopped improving" in trained.err
    found = json.loads(cli("deepctr eval", model_dir=tmp_path / "run", data=clicks_csv).out)
    assert found["log_loss"] == pytest.approx(json.loads(trained.out)["val_log_loss"])


def test_a_flag_beats_the_config_which_beats_the_default(cli, clicks_csv, schema, tmp_path):
    config = tmp_path / "config.yaml"
    schema.with_feature("price", buckets=0).save(config)
    config.write_text(config.read_text() + "embed_size: 3\narch: fm\nbatch_size: 500\n")
    cli("deepctr train", train=clicks_csv, model_dir=tmp_path / "run", config=config, arch="dnn")
    model = zoo.load_model(tmp_path / "run")
    assert (model.settings.embed_size, model.settings.arch, model.steps) == (3, "dnn", 8)
    assert not model.schema["price"].buckets
    config.write_text("embed_sise: 3")
    assert "did you mean 'embed_size'" in cli("deepctr train", config=config, fails=True).err


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"epoch": 2}, "did you mean '--epochs'"),
        ({"epochs": 0}, "epochs: must be at least 1"),
        ({"arch": "deep_fm"}, "did you mean 'deepfm'"),
        ({"label": "clik"}, "did you mean 'click'"),
        ({"label": "price"}, "is not a label"),
        ({"valid": "nowhere.csv"}, "nowhere.csv: no such file"),
        ({"format": "criteo"}, "a Criteo line has 40 cells"),
    ],
)
def test_a_mistake_ends_in_one_message(flags, message, cli, clicks_csv, tmp_path):
    printed = cli(
        "deepctr train", train=clicks_csv, model_dir=tmp_path / "run", fails=True, **flags
    )
    (line,) = printed.err.splitlines()
    assert line.startswith("error: ") and message in line
    assert not (tmp_path / "run").exists()


def test_a_mistyped_model_dir_is_named(cli, tmp_path):
    printed = cli("deepctr export", model_dir=tmp_path / "rnu", output=tmp_path / "out", fails=True)
    assert printed.err == f"error: {tmp_path / 'rnu'}: no such folder\n"


def test_help_needs_no_tensorflow():
    command = [sys.executable, "-X", "importtime", ROOT / "models/deepctr/main.py", "train", "-h"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--embed_size" in done.stdout
    assert "tensorflow" not in done.stderr


@pytest.mark.slow
def test_the_demo_runs_without_noise_or_keras_3(tmp_path):
    command = [sys.executable, "-X", "importtime", "-m", "zoo", "demo", "--samples=20000"]
    environment = {name: value for name, value in os.environ.items() if not name.startswith("TF_")}
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, env=environment)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout.splitlines()[1])["auc"] > 0.65
    assert "warning" not in re.sub(r"import time: .*", "", done.stderr).lower()
    assert {*re.findall(r" (\w*keras)\.src\.layers$", done.stderr, re.M)} == {"tf_keras"}


def test_a_missing_compiler_gets_a_plain_message(tmp_path):
    command = [sys.executable, "setup.py", "-q", "build_ext", f"--build-lib={tmp_path}"]
    environment = os.environ | {"CXX": "no-such-compiler"}
    done = subprocess.run(command, capture_output=True, text=True, cwd=ROOT, env=environment)
    assert "needs a C++17 compiler" in done.stderr and "Traceback" not in done.stderr


def test_another_tensorflow_gets_a_plain_message(monkeypatch, tmp_path):
    from zoo.ops import library

    (tmp_path / "libzoo_ops-2.1.0.so").touch()
    monkeypatch.setattr(library, "_LIBRARY", tmp_path / library._LIBRARY.name)
    with pytest.raises(ImportError, match=r"built for TensorFlow 2.1.0, but .*tensorflow==2.1.0$"):
        library.kernels.__wrapped__()


@pytest.mark.slow
def test_export_publishes_versions_and_deltas(cli, clicks_csv, tmp_path):
    first, second, served = (tmp_path / name for name in ("first", "second", "served"))
    cli("lr train", train=clicks_csv, model_dir=first)
    cli("lr train", train=clicks_csv, model_dir=second, init_checkpoint=first)
    cli("lr export", model_dir=first, publish=served)
    cli("lr export --delta", model_dir=second, publish=served)
    assert [path.name for path in served.glob("*/deltas/*")] == ["000001.npz"]
    ours, theirs = (cli("lr predict", model_dir=one, data=clicks_csv) for one in (served, second))
    np.testing.assert_allclose(*(np.float32(one.out.split()[1:]) for one in (ours, theirs)), 1e-5)
    assert "give either" in cli("lr export", model_dir=first, fails=True).err
