"""Shipping a model with one more feature, and taking it back."""

import itertools
import json
import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from tests.servers import COLUMNS, serving
from tests.support import every_kind, small_model
from zoo.artifacts.publishing import Publisher
from zoo.artifacts.rollout import Rollout
from zoo.core.files import write_text

FRAME, SCHEMA = every_kind()
ADDED = ("tags", "strength", "place")
OLD_COLUMNS = {name: one for name, one in COLUMNS.items() if name not in ADDED}


def test_a_stored_rollout():
    stored = Rollout.of(Path(__file__).with_name("stored") / "rollout_v1")
    assert stored == Rollout({"stable": 3, "canary": 4}, 0.1)


@pytest.mark.slow
def test_a_roll_out_and_a_roll_back_under_16_clients_fail_no_request(cli, tmp_path):
    old = small_model(SCHEMA.with_only([f for f in SCHEMA.features if f.name not in ADDED]))
    new = small_model(SCHEMA.with_optional(["tags", "place"]))
    for model in (old, new):
        model.train_on_batch(FRAME)
    old.publish(folder := tmp_path / "served")
    new.export(tmp_path / "other")
    bare = FRAME[:5].assign(**{name: [[]] * 5 for name in ADDED})
    scores = {
        (version, is_new): model.predict(FRAME[:5] if is_new else bare)[:, 0]
        for (version, model), is_new in itertools.product({1: old, 2: new}.items(), (0, 1))
    }
    answers, is_over = [], threading.Event()

    def ask(number):
        columns = COLUMNS if (is_new := number % 2) else OLD_COLUMNS
        while not is_over.wait(0.15):
            found = (
                client.rpc(columns)["score"].float_val if number % 4 < 2 else client.scores(columns)
            )
            (version,) = (one for one in (1, 2) if np.allclose(found, scores[one, is_new], 0, 1e-5))
            answers.append(version)

    def share_of_2(**flags):
        """Once the server has followed."""
        if flags:
            chosen = json.loads(cli("rollout", model=folder, **flags).out)
            del chosen["versions"]
            client.wait_for(lambda health: chosen.items() <= health["models"]["served"].items())
        start = len(answers) + 32
        while len(answers) < start + 100:
            assert not any(job.done() and job.result() for job in jobs)
            time.sleep(0.02)
        return np.mean(answers[start:]) - 1

    with serving(f"{folder},{tmp_path / 'other'}") as client, ThreadPoolExecutor(16) as pool:
        jobs = [pool.submit(ask, number) for number in range(16)]
        try:
            assert share_of_2(labels="stable:1") == 0
            shutil.copytree(tmp_path / "other", tmp_path / "2").rename(folder / "2")
            assert 0.05 < share_of_2(labels="stable:1,canary:2", canary_share=0.3) < 0.6
            Publisher(folder).prune(1)
            for path, version in {"labels/canary": 2, "labels/stable": 1, "versions/1": 1}.items():
                found = client.ask(f"~/{path}:predict", {"inputs": COLUMNS})[1]["outputs"]
                np.testing.assert_allclose(found, scores[version, 1], atol=1e-5)
            for spec in ({"version_label": "canary"}, {"name": "other"}):
                np.testing.assert_allclose(
                    client.rpc(**spec)["score"].float_val, scores[2, 1], atol=1e-5
                )
            assert share_of_2(labels="") == 1
            assert [one["version"] for one in client.ask("~")[1]["model_version_status"]] == [
                "2",
                "1",
            ]
            assert share_of_2(labels="stable:1") == 0
            write_text(folder / "rollout.yaml", "labels: {stable: 7}")  # Never seen half written.
            assert "version 7" in client.wait_for(lambda health: health["refused"])["refused"][0]
            shutil.rmtree(folder / "2")
            assert share_of_2() == 0
        finally:
            is_over.set()
        for job in jobs:
            job.result()
        counters = client.ask("/metrics")[1]
        assert 'zoo_ignored_inputs_total{input="tags"}' in counters
        assert 'zoo_absent_inputs_total{input="place"}' in counters
        half = {name: one for name, one in COLUMNS.items() if name != "strength"}
        assert client.ask("/v1/models/other:predict", {"inputs": half})[0] == 400
    assert "has no version 2" in cli("rollout", model=folder, labels="stable:2", fails=True).err


@pytest.mark.slow
def test_another_run_leaves_a_labelled_version_as_it_is(cli, clicks_csv, tmp_path):
    flags = {"train": clicks_csv, "publish": (served := tmp_path / "served")}
    cli("lr train", model_dir=tmp_path / "first", **flags)
    cli("rollout", model=served, labels="stable:1")
    cli("lr train", model_dir=tmp_path / "next", init_checkpoint=tmp_path / "first", **flags)
    assert (served / "2").exists() and not [*served.glob("1/deltas/*")]
