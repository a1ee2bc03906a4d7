"""Data, runs and exports on a mock of S3."""

import contextlib
import itertools
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import zoo
from tests.support import (
    assert_same_model,
    every_kind,
    read,
    small_model,
    write_csv,
    write_examples,
    write_json_lines,
    write_shards,
    zoo_process,
)
from zoo.core import markers, remote
from zoo.core.files import atomic, find_files, local, locked, remove, write_text
from zoo.serving.watcher import Watcher


def test_every_format_gives_the_same_scores_here_and_on_s3(s3, tmp_path):
    frame, schema = every_kind()
    (model := small_model(schema)).train_on_batch(frame)
    for name, write in {
        "csv": write_csv,
        "jsonl": write_json_lines,
        "tfrecord": write_examples,
    }.items():
        write(frame, tmp_path / name)
    frame.to_parquet(tmp_path / "parquet")
    write_shards(frame, schema, tmp_path / "shards")
    for rows in (frame[::-1], frame):
        pytest.importorskip("deltalake").write_deltalake(
            tmp_path / "delta", pa.Table.from_pandas(rows, preserve_index=False), mode="overwrite"
        )
    s3.put_folder("same", tmp_path)
    expected = model.predict(frame)
    for name, folder in itertools.product(tmp_path.iterdir(), (tmp_path, "s3://bucket/same")):
        np.testing.assert_array_equal(model.predict(f"{folder}/{name.name}"), expected, name)


def test_a_remote_file_is_named_in_errors_and_brings_its_side_files(s3):
    s3.put("sides/a", b"1 1:1\n0 2:1\n7 x\n")
    s3.put("sides/a.weight", b"2\n3\n4\n")
    schema = zoo.Schema.infer(zoo.Files("s3://bucket/sides/a", "libsvm"))
    assert schema.weight == "importance"
    with pytest.raises(zoo.InputError, match=r"^s3://bucket/sides/a, line 3"):
        read(zoo.Files("s3://bucket/sides/a", "libsvm"), schema)


def write_folder(url, text):
    with atomic(url) as folder:
        folder.mkdir()
        for name in ("a", text):
            (folder / name).write_text(text)


def contents(url):
    files = markers.whole_files(url)
    return {name: one.open().read() for name, one in files.items() if "/." not in name}


@pytest.mark.parametrize("earlier", [{}, {"/a": b"old", "/old": b"old"}])
def test_a_folder_is_whole_wherever_its_writer_is_cut_off(earlier, s3, monkeypatch):
    new, found = {"/a": b"new", "/new": b"new"}, []

    def cut(usual):
        def call(*arguments):
            if next(calls) >= limit:
                raise OSError("cut off")
            usual(*arguments)

        return call

    for limit in range(10 if earlier else 5):
        url, calls = f"s3://bucket/cut{len(earlier)}/{limit}", itertools.count()
        if earlier:
            write_folder(url, "old")
        with monkeypatch.context() as patch, contextlib.suppress(OSError):
            for name in ("upload", "delete", "delete_folder"):
                patch.setattr(remote, name, cut(getattr(remote, name)))
            write_folder(url, "new")
        found.append(contents(url))
        write_folder(url, "b")
        assert [key.split("/", 2)[2] for key in s3.keys(f"{url[12:]}/")] == [".zoo.json", "a", "b"]
    assert [one for one, _ in itertools.groupby(found)] == [earlier, new]
    remove(local(url))
    assert not s3.keys(f"{url[12:]}/")


def test_a_stored_marker_and_an_unfinished_folder(s3):
    s3.put("marked/.zoo.json", (Path(__file__).with_name("stored") / "marker_v1.json").read_bytes())
    for key, content in {"train/a": b"half", ".next/train/a": b"whole"}.items():
        s3.put(f"marked/{key}", content)
    assert (local("s3://bucket/marked") / "train/a").read_bytes() == b"whole"
    with pytest.raises(zoo.InputError, match="marked is being written"):
        find_files("s3://bucket/marked/train")


def test_failed_calls_are_tried_again_and_a_second_writer_stops_the_first(s3):
    calls = itertools.count()
    s3.fault = lambda *_: 503 * (next(calls) % 3 == 0)
    with locked(folder := local("s3://bucket/shared"), ""):
        write_text(folder / "a", "first")
        s3.fault = None
        s3.put("shared/.lock", b"another")
        with pytest.raises(
            zoo.InputError, match="another process has taken over s3://bucket/shared"
        ):
            write_text(folder / "a", "second")
    assert contents("s3://bucket/shared") == {"/a": b"first"}


@pytest.mark.slow
def test_a_run_in_a_bucket_survives_a_kill_and_a_refusal_and_is_served(s3, cli, clicks, tmp_path):
    s3.put("day.csv", clicks.to_csv(index=False).encode())
    flags = {"train": "s3://bucket/day.csv", "batch_size": 200, "epochs": 1, "checkpoint_steps": 5}
    run, served = "s3://bucket/run", "s3://bucket/served"
    cli("deepctr train", model_dir=tmp_path / "unbroken", **flags)

    def kill(method, path):
        if method == "PUT" and "step-10/dense" in path:
            process.kill()
            return 403

    s3.fault = kill
    with zoo_process("deepctr train", model_dir=run, **flags) as process:
        assert process.wait(120) == -9
    s3.fault = lambda method, path: 403 * ("step-15/dense" in path)
    said = cli("deepctr train", model_dir=run, fails=True, **flags).err
    assert (
        "Resuming from step 5" in said
        and "cannot write s3://bucket/run/checkpoints/step-15" in said
    )
    s3.fault = None
    summary = json.loads(cli("deepctr train", model_dir=run, publish=served, **flags).out)
    assert summary["model_dir"] == run and not s3.keys("served/.1")
    assert {key.split("/")[2] for key in s3.keys("run/checkpoints/")} == {"step-15", "step-20"}
    assert_same_model(model := zoo.load_model(run), zoo.load_model(tmp_path / "unbroken"))
    cli("deepctr predict", model_dir=served, data=flags["train"], output="s3://bucket/scores.csv")
    scores = pd.read_csv(local("s3://bucket/scores.csv"))
    np.testing.assert_allclose(scores, model.predict(clicks), atol=1e-5)

    watcher = Watcher(served, lambda: None)
    model.train_on_batch(clicks)
    model.publish(served, delta=True)
    s3.fault = lambda *_: 403
    watcher.poll()
    assert served in watcher.problems[0]
    s3.fault = None
    watcher.poll()
    assert (watcher.served.model.delta, watcher.problems) == (1, [])
