import json
import os
import random
import signal
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import pytest

import zoo
from tests.support import assert_same_model, zoo_process
from zoo.artifacts.model_dir import ModelDir
from zoo.embedding.table import COUNT, VOCABULARY, Table
from zoo.generated import click_log

KILLS = int(os.environ.get("ZOO_KILLS", 2))


@pytest.fixture
def flags(tmp_path):
    """A run with every kind of state. Each sample has its own id, whose row counts its uses."""
    log = click_log(2000 * KILLS + 4000).drop(columns="chance")
    log.assign(sample=log.index, second=log.index).to_csv(tmp_path / "log.csv", index=False)
    features = [
        zoo.Feature("sample"),
        zoo.Feature("user_id", admit_count=3, expire_time=2000),
        zoo.Feature("ad", admit_probability=0.5, max_rows=10),
        zoo.Feature("price", "number", buckets=4),
    ]
    zoo.Schema(features, ["click"]).save(tmp_path / "config.yaml")
    files = {"train": tmp_path / "log.csv", "config": tmp_path / "config.yaml"}
    model = {"dropout": 0.2, "batch_norm": True, "embed_size": 4, "admit_memory_mb": 1}
    run = {"time": "second", "epochs": 2, "batch_size": 100, "checkpoint_steps": 2, "threads": 1}
    return files | model | run


def started(run, flags):
    """A trainer, once it has saved."""
    before, process = run.steps(), zoo_process("deepctr train", model_dir=run.path, **flags)
    while run.steps()[-1:] == before[-1:] and process.poll() is None:
        time.sleep(0.005)
    return process


@pytest.mark.slow
def test_after_kills_at_random_moments_the_model_is_the_same(flags, tmp_path):
    whole = zoo_process("deepctr train", model_dir=tmp_path / "whole", **flags)
    run, chance, mid_save = ModelDir(tmp_path / "killed"), random.Random(0), 0
    for turn in range(KILLS):
        with started(run, flags) as process:
            time.sleep(chance.uniform(0, 0.3))
            while turn % 2 == 0 and process.poll() is None and not any(run.path.glob("*/.step*")):
                pass
            process.kill()
            assert process.wait() == -signal.SIGKILL, process.stderr.read()
        mid_save += any(run.path.glob("*/.step*"))
    assert mid_save

    with started(run, flags) as process:
        process.terminate()
        assert "the same command goes on" in process.communicate()[1]
    assert process.returncode == 128 + signal.SIGTERM
    for process in (whole, zoo_process("deepctr train", model_dir=run.path, **flags)):
        assert "model_dir" in process.communicate()[0]

    expected, found = (zoo.load_model(tmp_path / name) for name in ("whole", "killed"))
    assert_same_model(expected, found)
    assert expected.embedder.upkeep.state() == found.embedder.upkeep.state()
    rows = found.get_weights()[-1]
    uses = rows[rows[:, VOCABULARY] == 0, COUNT]
    assert uses.tolist() == [2] * len(pd.read_csv(flags["train"]))
    assert sorted(path.name[:4] for path in run.path.glob("checkpoints/*")) == ["step"] * 2


def test_a_full_disk_leaves_the_last_checkpoint_whole(cli, flags, tmp_path):
    del flags["threads"]
    run, given = ModelDir(tmp_path / "run"), flags | {"epochs": 1, "checkpoint_steps": 20}
    (tmp_path / "plain.yaml").write_text("schema: {labels: [click], features: [{name: sample}]}")
    given["config"] = tmp_path / "plain.yaml"
    process = zoo_process("deepctr train", "prlimit", "--fsize=300000", model_dir=run.path, **given)
    assert "the earlier checkpoints are whole" in process.communicate()[1]
    assert process.returncode == 1
    assert not any(run.path.glob("*/.step*"))
    assert zoo.load_model(run.path).steps == run.steps()[-1] > 0
    assert "Resuming" in cli("deepctr train", model_dir=run.path, **given).err


@pytest.mark.parametrize("name", ["table-1.npz", "dense.npz", "checkpoint.json"])
def test_a_damaged_checkpoint_is_named_and_the_one_before_is_used(name, cli, clicks_csv, tmp_path):
    flags = {"train": clicks_csv, "batch_size": 500, "checkpoint_steps": 3, "epochs": 1}
    run = ModelDir(tmp_path / "run")
    summary = cli("lr train", model_dir=run.path, keep_checkpoints=3, **flags).out
    assert run.steps() == [3, 6, 8]
    expected, file = zoo.load_model(run.path), run.checkpoint(8) / name
    damaged = bytearray(file.read_bytes())
    damaged[damaged.index(b'"steps": 8') + 9 if "json" in name else 190] ^= 1
    file.write_bytes(damaged)
    run.update(finished=False)

    warned = cli("lr eval", model_dir=run.path, data=clicks_csv).err
    assert f"{file} is damaged" in warned
    assert f"using {run.checkpoint(6)}" in warned
    resumed = cli("lr train", model_dir=run.path, **flags)
    assert "Resuming from step 6" in resumed.err
    assert json.loads(resumed.out) == json.loads(summary)  # The progressive loss too.
    assert_same_model(zoo.load_model(run.path), expected)
    assert (run.path / "checkpoints/damaged-step-8" / name).exists()


def test_a_run_without_a_whole_checkpoint_does_not_start_over(cli, clicks_csv, tmp_path):
    run = ModelDir(tmp_path / "run")
    cli("lr train", model_dir=run.path, train=clicks_csv, epochs=1)
    (run.checkpoint(1) / "table-1.npz").unlink()
    run.update(finished=False)
    refused = cli("lr train", model_dir=run.path, train=clicks_csv, epochs=1, fails=True)
    assert "table-1.npz is damaged or missing" in refused.err


def test_two_trainers_cannot_share_a_folder(cli, clicks_csv, tmp_path):
    with ModelDir(tmp_path / "run").locked():
        refused = cli("lr train", model_dir=tmp_path / "run", train=clicks_csv, fails=True)
    assert "another process is training" in refused.err


def test_rows_restore_into_any_number_of_partitions(clicks, schema, tmp_path):
    model, other = (zoo.models.LogisticRegression(schema) for _ in range(2))
    model.fit(clicks, verbose=0)
    model.save(tmp_path / "saved")
    other.embedder.tables[1] = Table(model.embedder.table.parts, partitions=5, store="flat")
    other.load_weights(tmp_path / "saved")
    np.testing.assert_array_equal(other.predict(clicks), model.predict(clicks))


@pytest.mark.slow
def test_saving_and_restoring_need_little_memory():
    command = [sys.executable, "-m", "benchmarks", "checkpoint", "--rows=3000000"]
    figures = json.loads(subprocess.check_output([*command, "--stores=flat"]))["flat"]
    assert max(figures["save_peak"], figures["restore_peak"]) < 1.2
