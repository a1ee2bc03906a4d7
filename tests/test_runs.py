"""A run knows its data, its place and its limits."""

import json
import os
import re
import shutil

import numpy as np
import pandas as pd
import pytest

import zoo
from tests.support import STORED_RUNS, zoo_process
from zoo.artifacts.model_dir import ModelDir
from zoo.engine.cluster.roles import find_role


def test_a_change_in_the_middle_of_a_file_is_another_run(cli, tmp_path):
    lines, path = ["y,ad", *(f"{n % 2},a{n % 10}" for n in range(60_000))], tmp_path / "log.csv"
    path.write_text("\n".join(lines))
    flags = {"model_dir": tmp_path / "run", "epochs": 1}
    cli("lr train", train=path, **flags)
    assert "nothing to do" in cli("lr train", train=shutil.copy(path, tmp_path / "b"), **flags).err
    before, lines[30_001] = path.stat(), "1,a0"
    path.write_text("\n".join(lines))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert "the contents of its data" in cli("lr train", train=path, fails=True, **flags).err


@pytest.mark.slow
def test_changed_group_sizes_are_another_run(cli, tmp_path):
    (tmp_path / "a").write_text("1 1:1\n0 2:1\n" * 2)
    flags = {"train": tmp_path / "a", "model_dir": tmp_path / "run"}
    for sizes, fails in (("2\n2\n", False), ("1\n3\n", True)):
        (tmp_path / "a.query").write_text(sizes)
        cli("rank train", fails=fails, **flags)


@pytest.mark.slow
def test_what_a_kill_left_is_removed_before_anything_is_written(cli, monkeypatch, tmp_path):
    run = ModelDir(shutil.copytree(STORED_RUNS / "lr", tmp_path / "run"))
    run.checkpoint(6).rename(leftover := run.checkpoint(6).with_name(".step-6.0123abcd.tmp"))
    run.update(finished=False)
    flags = json.loads((STORED_RUNS / "commands.json").read_text())["lr"][1]
    write, was_there = zoo.Model.write, []

    def noting(*arguments):
        was_there.append(leftover.exists())
        write(*arguments)

    monkeypatch.setattr(zoo.Model, "write", noting)
    cli("lr train", **flags | {"train": STORED_RUNS / "log.csv", "model_dir": run.path})
    assert was_there == [False]
    for flag, name in (("output", ".out.0123abcd.tmp"), ("publish", "publish/.7.0123abcd.tmp")):
        (tmp_path / name).mkdir(parents=True)
        cli("lr export", model_dir=run.path, **{flag: tmp_path / flag.removesuffix("put")})
        assert not (tmp_path / name).exists()


def last_words(process):
    said = process.communicate()[1]
    assert process.returncode == 1 and "Traceback" not in said, said
    return said.splitlines()[-1]


@pytest.mark.parametrize(("flag", "size"), [("output", 1000), ("publish", 50_000)])
@pytest.mark.slow
def test_a_full_disk_in_an_export_is_one_line(flag, size, tmp_path):
    flags = {"model_dir": STORED_RUNS / "deepctr", flag: tmp_path / "out"}
    process = zoo_process("deepctr export", "prlimit", f"--fsize={size}", **flags)
    assert re.fullmatch(r"error: cannot write \S+/out\S* \(File too large\)", last_words(process))
    assert not list(tmp_path.rglob("*.tmp"))


@pytest.mark.parametrize("gibibytes", [1, 2.4, 4])
@pytest.mark.slow
def test_a_ulimit_on_memory_is_one_line(gibibytes, tmp_path):
    pd.DataFrame({"y": np.arange(200_000) % 2, "id": range(200_000)}).to_csv(tmp_path / "log")
    flags = {"train": tmp_path / "log", "model_dir": tmp_path / "run", "embed_size": 4000}
    limit = f"--as={int(gibibytes * 2**30)}"
    process = zoo_process("deepctr train", "prlimit", limit, store="flat", arch="dnn", **flags)
    said = process.communicate()[1]
    endings = {
        1: f"error: .*out of memory; ulimit -v is {gibibytes:.1f} GiB",
        127: "cannot allocate memory for thread-local data",  # glibc exits past every handler.
    }
    assert process.returncode in endings and "Traceback" not in said, said
    assert re.match(endings[process.returncode], said.splitlines()[-1]), said


def test_near_a_containers_limit_it_saves_and_stops(cli, clicks_csv, monkeypatch, tmp_path):
    used = iter(range(900, 2000, 10))
    monkeypatch.setattr("zoo.runs.checkpoints.container_limit", lambda: 1000)
    monkeypatch.setattr("zoo.runs.checkpoints.own_bytes", lambda: next(used))
    said = cli("deepctr train", train=clicks_csv, model_dir=tmp_path / "run", fails=True).err
    assert "error: step 7 is saved, as the next would run out of memory" in said
    assert ModelDir(tmp_path / "run").steps() == [7]


@pytest.mark.parametrize("place", ["abfs://b/run", "dbfs:/run"])
def test_output_to_an_unknown_store_is_refused(place, cli, clicks_csv, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    run = STORED_RUNS / "lr"
    for words, flags in (
        ("lr train", {"train": clicks_csv, "model_dir": place}),
        ("lr train", {"train": clicks_csv, "model_dir": "run", "publish": place}),
        ("lr export", {"model_dir": run, "output": place}),
        ("lr predict", {"model_dir": run, "data": STORED_RUNS / "log.csv", "output": place}),
        ("data convert", {"input": clicks_csv, "output": place}),
    ):
        assert "of remote places, only" in cli(words, fails=True, **flags).err
    model = zoo.load_model(run)
    for write in (model.save, model.export, model.publish):
        with pytest.raises(zoo.InputError, match="of remote places, only"):
            write(place)
    assert list(tmp_path.iterdir()) == [clicks_csv]


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ({"sparseCluster": {"worker": {"0": "a:1"}, "ps": ["b:1"]}}, "enableDynamicWorker"),
        ({"task": {"type": "worker", "index": 3}}, "one of several"),
        ({"cluster": {"ps": ["b:1"]}, "task": {"type": "ps", "index": 0}}, "one of several"),
    ],
)
def test_a_task_of_a_cluster_never_trains_alone(config, cause, monkeypatch):
    monkeypatch.setenv("TF_CONFIG", json.dumps(config))
    with pytest.raises(zoo.InputError, match=cause):
        find_role()
