"""Clusters of real processes, each in a network namespace of its own."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import zoo
from tests.encoders import reviews, tiny
from tests.support import STORED_RUNS, topic_sentences, write_shards
from zoo.analysis.exported import ExportedModel
from zoo.artifacts.checkpoint import open_checkpoint
from zoo.artifacts.export import Export
from zoo.artifacts.model_dir import ModelDir
from zoo.embedding.blocks import salt_of
from zoo.embedding.table import COUNT, VOCABULARY
from zoo.generated import click_log, view_log

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("namespaces")]
ALL = bool(os.environ.get("ZOO_CLUSTER_ALL"))
KILLS = [
    ("ps 0", "saving"),
    ("chief", "training"),
    *[("ps 1", "training"), ("chief", "saving")] * ALL,
]
KILLS += [*[("worker 0", "saving")] * ALL, ("worker 1", "training")]
OWN_MODEL = """
import zoo

class Own(zoo.Model):
    def __init__(self, schema, **settings):
        super().__init__(schema, **settings)
        self.tower = zoo.layers.MLP([8], dropout=0.1, batch_norm=True)
        self.head = zoo.keras.layers.Dense(1)

    def call(self, features):
        return self.head(self.tower(features))

if __name__ == "__main__":
    import zoo.artifacts.contents, zoo.engine.cluster.batches
    zoo.artifacts.contents.LARGE_ROWS = 1000  # So that the servers write the export.
    zoo.engine.cluster.batches.MOST_STEPS = 8  # Short tasks leave room for many checkpoints.
    zoo.main(Own)
"""


class Launch:
    def __init__(self, *words, workers=2, ps=2, **flags):
        command = [sys.executable, "-m", "zoo", "launch", f"--workers={workers}", f"--ps={ps}"]
        command += ["--", *map(str, words), *(f"--{name}={one}" for name, one in flags.items())]
        self.process = subprocess.Popen(command, stdout=-1, stderr=-1, text=True)
        self.lines = []
        self.reader = threading.Thread(target=lambda: self.lines.extend(self.process.stderr))
        self.reader.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.reader.join()
        print(self.log)

    @property
    def log(self):
        return "".join(self.lines)

    def pids(self, role=r"\w+ ?\d*"):
        return [int(pid) for pid in re.findall(rf"\] {role} is process (\d+)", self.log)]

    def wait_until(self, holds):
        deadline = time.monotonic() + 240
        while not holds():
            assert self.process.poll() is None
            assert time.monotonic() < deadline
            time.sleep(0.002)

    def result(self, status=0):
        assert self.process.wait(400) == status
        self.reader.join()
        assert not any(map(is_alive, self.pids()))
        return json.loads(self.process.stdout.read() or "null")


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


def numbered_log(samples):
    """Each sample has its own id, whose row counts its uses, and all share the id `hot`."""
    log = click_log(samples).drop(columns="chance")
    return log.assign(sample=log.index, hot=0)


def rows_of(run, dim):
    keys, rows = map(np.concatenate, zip(*open_checkpoint(run).chunks(dim), strict=True))
    return keys, rows


def test_an_own_model_outlives_kills_and_skips_no_sample(tmp_path):
    whole = numbered_log(4000 * len(KILLS) + 8000)
    log, held_out = whole[:-3000], whole[-3000:]
    features = [
        zoo.Feature("sample"),
        zoo.Feature("user_id", table="user", admit_count=2),
        zoo.Feature("ad", expire_steps=200, statistics=100),
        zoo.Feature("site", max_rows=3),
        zoo.Feature("price", "number", "main", scale="log", center=3, spread=1),
    ]
    schema = zoo.Schema(features, ["click"], group="user_id")
    held_out.to_csv(tmp_path / "valid.csv", index=False)
    (script := tmp_path / "own.py").write_text(OWN_MODEL)
    flags = {"train": write_shards(log, schema, tmp_path / "shards"), "embed_size": 4}
    flags |= {"valid": tmp_path / "valid.csv", "batch_size": 64, "learning_rate": 0.01}
    flags |= {"checkpoint_steps": 20, "admit_memory_mb": 1, "publish": tmp_path / "served"}
    run = ModelDir(tmp_path / "run")
    with Launch(script, "train", model_dir=run.path, **flags) as launch:
        for role, moment in KILLS:
            last = run.steps()[-1:]
            launch.wait_until(lambda: run.steps()[-1:] != last)  # noqa: B023
            if moment == "saving":
                launch.wait_until(lambda: any(run.path.glob("checkpoints/.step*/table-*/*")))
            else:
                time.sleep(0.3)
            news = "Resuming" if "worker" not in role else f"{role} was lost"
            before = launch.log.count(news)
            os.kill(launch.pids(role)[-1], signal.SIGKILL)
            launch.wait_until(lambda: launch.log.count(news) > before)  # noqa: B023
        summary = launch.result()
    assert "Traceback" not in launch.log

    _, rows = rows_of(run.path, 4)
    uses = rows[rows[:, VOCABULARY] == 0, COUNT]
    lost_workers = sum("worker" in role for role, _ in KILLS)
    assert len(uses) == len(log)
    assert uses.sum() - len(log) <= lost_workers * 64 * 8  # The task that each had.
    assert np.sum(rows[:, VOCABULARY] == 3) <= 3
    assert open_checkpoint(run.path).about["vocabularies"]["user_id"]["refused_uses"] > 0

    exec(OWN_MODEL, own := {"__name__": "own"})
    alone = own["Own"](schema, embed_size=4, learning_rate=0.01)
    expected = alone.fit(log, batch_size=64, validation_data=held_out, verbose=0).history
    for name in ("val_auc", "val_gauc", "val_log_loss"):
        assert summary[name] == pytest.approx(expected[name][0], abs=0.02)
    assert 0 < summary["staleness"] <= summary["max_staleness"]
    assert Export(tmp_path / "served/1").is_sliced(4)
    served = [
        outputs["score"][:, None]
        for _, outputs in ExportedModel(tmp_path / "served").predict_batches(held_out)
    ]
    np.testing.assert_allclose(
        np.concatenate(served), own["Own"].load(run.path).predict(held_out), atol=1e-5
    )


def test_a_run_moves_from_2_servers_to_3_hosts_with_a_partition_and_then_to_one(cli, tmp_path):
    log = numbered_log(20_000)
    log.to_csv(tmp_path / "log.csv", index=False)
    features = [zoo.Feature("sample"), zoo.Feature("hot", statistics=1e15), zoo.Feature("ad")]
    zoo.Schema(features, ["click"]).save(tmp_path / "config.yaml")
    run = ModelDir(tmp_path / "run")
    flags = {"train": tmp_path / "log.csv", "config": tmp_path / "config.yaml", "batch_size": 200}
    flags |= {"model_dir": run.path, "checkpoint_steps": 20, "keep_checkpoints": 100}
    with Launch("lr", "train", **flags) as launch:
        launch.wait_until(run.steps)
        launch.process.terminate()
        launch.result(128 + signal.SIGTERM)
    assert "the same command goes on" in launch.log
    on_two = run.steps()

    command = ["unshare", "-Urn", sys.executable, Path(__file__).with_name("on_hosts.py"), "1,4"]
    command += [run.path, sys.executable, "-m", "zoo", "lr", "train"]
    subprocess.run(
        [*command, *(f"--{name}={one}" for name, one in flags.items())], check=True, timeout=400
    )

    def check_counts():
        (keys, rows), (_, statistics) = rows_of(run.path, 1), rows_of(run.path, 0)
        assert rows[rows[:, VOCABULARY] == 0, COUNT].tolist() == [1] * len(log)
        assert rows[keys == salt_of("hot"), COUNT] == len(log)
        assert statistics.view(np.float32)[0, 3:5].tolist() == [len(log), log["click"].sum()]

    check_counts()
    by_server = open_checkpoint(run.path).about["tables"]["1"]["rows_by_server"]
    assert len(by_server) == 3
    assert max(by_server) <= 1.05 * np.mean(by_server)
    for step in run.steps()[len(on_two) + 1 :]:
        shutil.rmtree(run.checkpoint(step))
    run.update(finished=False)
    assert "Resuming" in cli("lr train", **flags).err
    check_counts()


def test_sync_equals_one_process_at_twice_the_batch_after_a_kill(cli, tmp_path):
    (log := numbered_log(6001)).to_csv(tmp_path / "log.csv", index=False)
    flags = {"train": tmp_path / "log.csv", "group": "user_id", "epochs": 1, "checkpoint_steps": 20}

    def scores(name):
        return zoo.load_model(tmp_path / name).predict(log)

    for name in ("killed", *["unbroken"] * ALL):
        run = ModelDir(tmp_path / name)
        with Launch(
            "deepctr", "train", "--sync", model_dir=run.path, batch_size=32, **flags
        ) as one:
            if name == "killed":
                one.wait_until(run.steps)
                os.kill(one.pids("worker 1")[0], signal.SIGKILL)
            one.result()
        assert ("Resuming" in one.log) == (name == "killed") and "Traceback" not in one.log
        np.testing.assert_array_equal(scores(name), scores("killed"))
    cli("deepctr train", model_dir=tmp_path / "alone", batch_size=64, **flags)
    print("largest difference", abs(scores("killed") - scores("alone")).max())
    np.testing.assert_allclose(scores("killed"), scores("alone"), atol=1e-5, rtol=0)


def test_workers_read_parquet_and_a_side_table_themselves(tmp_path):
    log = numbered_log(6000)
    log.drop(columns="click").assign(stars=1 + 4 * log["click"]).to_parquet(
        tmp_path / "log.parquet", row_group_size=250
    )
    log[["ad"]].drop_duplicates().assign(brand=7).to_csv(tmp_path / "ads.csv", index=False)
    features = [zoo.Feature("sample"), zoo.Feature("brand", statistics=1e15), zoo.Feature("ad")]
    zoo.Schema(features, ["label"]).save(tmp_path / "config.yaml")
    flags = {"train": tmp_path / "log.parquet", "config": tmp_path / "config.yaml", "epochs": 1}
    flags |= {"label_from": "stars > 3", "join": f"ad={tmp_path / 'ads.csv'}", "shuffle": False}
    with Launch("lr", "train", model_dir=tmp_path / "run", ps=1, **flags) as launch:
        launch.result()
    assert "The workers read the data themselves, in 24 parts" in launch.log
    (_, rows), (_, statistics) = rows_of(tmp_path / "run", 1), rows_of(tmp_path / "run", 0)
    assert rows[rows[:, VOCABULARY] == 0, COUNT].tolist() == [1] * len(log)
    assert statistics.view(np.float32)[0, 3:5].tolist() == [len(log), log["click"].sum()]


def test_workers_score_as_one_process_does(tmp_path):
    flags = {"model_dir": STORED_RUNS / "din", "data": STORED_RUNS / "log.csv", "batch_size": 7}
    with Launch("din", "predict", ps=1, output=tmp_path / "scores.csv", **flags) as launch:
        launch.result()
    found, stored = (pd.read_csv(one / "scores.csv") for one in (tmp_path, STORED_RUNS / "din"))
    pd.testing.assert_frame_equal(found, stored, atol=1e-5)


def test_owlqn_sums_the_gradients_of_its_workers(cli, clicks_csv, tmp_path):
    flags = {"train": clicks_csv, "solver": "owlqn", "l1": 0.8}
    with Launch("lr", "train", model_dir=tmp_path / "cluster", ps=1, **flags) as launch:
        alone = cli("lr train", model_dir=tmp_path / "alone", **flags)
        found = launch.result()
    assert found["objective"] == pytest.approx(json.loads(alone.out)["objective"], rel=1e-5)
    assert re.search(r"4,000 samples hold .*", alone.err)[0] in launch.log


def test_rows_expire_late_rather_than_early(tmp_path):
    numbered_log(4000).assign(second=range(4000)).to_parquet(tmp_path / "log.parquet")
    flags = {"train": tmp_path / "log.parquet", "features": "sample", "shuffle": False}
    flags |= {"expire_time": 400, "time": "second", "batch_size": 32, "epochs": 1}
    zoo.Schema([zoo.Feature("sample")], ["click"]).save(tmp_path / "config.yaml")
    flags |= {"config": tmp_path / "config.yaml", "staleness": 3}
    with Launch("lr", "train", model_dir=tmp_path / "run", ps=1, **flags) as launch:
        assert launch.result()["max_staleness"] <= 4
    kept = zoo.load_model(tmp_path / "run").has_rows("sample", np.arange(4000))
    assert kept[-400:].all()
    assert not kept[:1000].any()


def test_skipgram_finds_the_planted_topics(tmp_path):
    (tmp_path / "text").write_text("\n".join(map(" ".join, topic_sentences())))
    flags = {"train": tmp_path / "text", "embed_size": 16, "epochs": 2, "subsample": 0}
    with Launch("skipgram", "train", model_dir=tmp_path / "run", ps=1, **flags) as launch:
        if ALL:
            launch.wait_until(lambda: "epoch 1" in launch.log)
            os.kill(launch.pids("worker 0")[0], signal.SIGKILL)
        launch.result()
    near = zoo.load_model(tmp_path / "run").similar("a:304")["token"]
    assert all(token[2] == "3" for token in near)


def test_tdm_builds_its_tree_and_learns_it_again(tmp_path):
    """Its first passes are those of the other retrieval models."""
    views = view_log(500, items=272)[0]
    views.to_csv(tmp_path / "views.csv", index=False)
    flags = {"train": tmp_path / "views.csv", "user": "user", "item": "item", "time": "time"}
    flags |= {"embed_size": 16, "negatives": 64, "level_negatives": 8, "batch_size": 256}
    flags |= {"epochs": 2, "relearn_epochs": 1, "model_dir": tmp_path / "run"}
    with Launch("tdm", "train", ps=1, **flags) as launch:
        summary = launch.result()
    assert "Learned the tree again" in launch.log and "Traceback" not in launch.log
    found = zoo.load_model(tmp_path / "run").evaluate(views)
    assert found["recall@10"] == summary["val_recall@10"] > 0.3


def test_a_mistake_is_told_once_and_nothing_is_left(tmp_path):
    with Launch("deepctr", "train", model_dir=tmp_path, epoch=1) as launch:
        launch.result(1)
    assert launch.log.count("did you mean '--epochs'") == 1


def test_bert_trains_with_ids_and_projected_vectors_beside_its_text(tmp_path):
    reviews(1200).to_csv(data := tmp_path / "reviews.csv", index=False)
    (tmp_path / "shops.txt").write_text("a 1 0\nb 0 1\n")
    shop = zoo.Feature("shop", init_from=tmp_path / "shops.txt", project=[4])
    zoo.Schema([shop], ["y"], texts=["review"]).save(tmp_path / "config.yaml")
    flags = {"train": data, "valid": data, "config": tmp_path / "config.yaml", "store": "flat"}
    flags |= {"encoder": tiny("bert"), "learning_rate": 0.003, "model_dir": tmp_path / "run"}
    with Launch("bert", "train", ps=1, sync=True, batch_size=8, **flags) as launch:
        assert launch.result()["val_accuracy"] > 0.95


def test_a_launched_script_keeps_its_own_keras(monkeypatch, tmp_path):
    monkeypatch.delenv("TF_USE_LEGACY_KERAS", raising=False)
    script = tmp_path / "own.py"
    script.write_text("import os; print(os.environ.get('TF_USE_LEGACY_KERAS', 0))")
    with Launch(script, "train") as launch:
        assert launch.result() == 0


def test_a_killed_launcher_takes_its_private_cluster_along(tmp_path):
    (script := tmp_path / "idle.py").write_text("import time; time.sleep(100)")
    with Launch(script, "train") as launch:
        launch.wait_until(lambda: len(launch.pids()) == 5)
        networks = {Path(f"/proc/{pid}/ns/net").readlink() for pid in launch.pids()}
    assert len(networks - {Path("/proc/self/ns/net").readlink()}) == len(networks) == 1
    time.sleep(0.5)
    assert not any(map(is_alive, launch.pids()))


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ("{", "must be JSON"),
        ('{"cluster": {"worker": ["a:1", "b:1"]}, "task": {"type": "worker"}}', "it has 2 worker"),
        (
            '{"cluster": {"master": ["a:1"], "worker": ["b:1"], "ps": ["c:1"]},'
            '"task": {"type": "ps", "index": 1}}',
            "not in its cluster",
        ),
    ],
)
def test_a_wrong_tf_config_is_explained(config, message, cli, clicks_csv, monkeypatch, tmp_path):
    monkeypatch.setenv("TF_CONFIG", config)
    assert message in cli("lr train", train=clicks_csv, model_dir=tmp_path, fails=True).err
