"""A tiny run of every model, as the release that brought it left it. Never regenerate these files.

Their data spells some ids in several ways, which their id rule keeps apart.
"""

import io
import json
import shutil

import pandas as pd
import pytest

from tests.support import STORED_RUNS, served_lists, stored_export
from zoo.artifacts.model_dir import ModelDir
from zoo.models.registry import MODELS
from zoo.serving.indexed import search_index
from zoo.serving.watcher import Watcher

COMMANDS = json.loads((STORED_RUNS / "commands.json").read_text())
RETRIEVAL = STORED_RUNS.with_name("retrieval_v1")
RETRIEVAL_FLAGS = json.loads((RETRIEVAL / "commands.json").read_text())
TEXT = STORED_RUNS.with_name("text_v1")
INPUTS = {"tagger": "texts.txt", "skipgram": "pairs.csv"}


def assert_scores_as_stored(cli, name, folder, tolerance):
    data = STORED_RUNS / INPUTS.get(name, "log.csv")
    found = cli(f"{COMMANDS[name][0]} predict", model_dir=folder, data=data).out
    expected = pd.read_csv(STORED_RUNS / name / "scores.csv")
    pd.testing.assert_frame_equal(pd.read_csv(io.StringIO(found)), expected, atol=tolerance)


def test_every_model_has_a_stored_run():
    commands = {command for command, _ in COMMANDS.values()}
    assert {*commands, *RETRIEVAL_FLAGS, "bert", "t5"} == MODELS.keys()


@pytest.mark.parametrize("name", COMMANDS)
def test_it_scores_as_it_did(name, cli):
    assert_scores_as_stored(cli, name, STORED_RUNS / name, 1e-5)


@pytest.mark.parametrize("name", ["deepctr", "lr", "tagger", "skipgram", "mmoe", "ple"])
def test_an_unfinished_one_resumes_to_the_same_scores(name, cli, tmp_path):
    run = ModelDir(shutil.copytree(STORED_RUNS / name, tmp_path / "run"))
    shutil.rmtree(run.checkpoint(run.steps()[-1]))
    run.update(finished=False)
    command, flags = COMMANDS[name]
    flags = flags | {"train": STORED_RUNS / flags["train"], "model_dir": run.path}
    assert "Resuming" in cli(f"{command} train", **flags).err
    assert_scores_as_stored(cli, name, run.path, 1e-3)


def test_a_run_takes_a_command_that_spells_out_its_version_of_the_defaults(cli, tmp_path):
    run = shutil.copytree(STORED_RUNS / "ple", tmp_path / "run")
    flags = COMMANDS["ple"][1] | {"model_dir": run}
    flags["train"] = STORED_RUNS / flags["train"]
    assert "nothing to do" in cli("ple train", **flags, defaults_version=2).err
    assert "defaults_version" in cli("ple train", fails=True, **flags, defaults_version=1).err


def test_an_export_scores_as_its_run_did(cli, tmp_path):
    assert_scores_as_stored(cli, "din", stored_export("din", tmp_path), 1e-5)


@pytest.mark.parametrize("name", RETRIEVAL_FLAGS)
def test_a_retrieval_run_resumes_and_recommends_as_it_did(name, cli, tmp_path):
    run = ModelDir(shutil.copytree(RETRIEVAL / name, tmp_path / "run"))
    flags = {"model_dir": run.path, "data": RETRIEVAL / "views.csv", "top": 2}
    found, expected = cli(f"{name} recommend", **flags).out, pd.read_csv(run.path / "lists.csv")
    pd.testing.assert_frame_equal(pd.read_csv(io.StringIO(found)), expected, atol=1e-4)

    summary = run.read()["summary"] | {"model_dir": str(run.path)}
    shutil.rmtree(run.checkpoint(run.steps()[-1]))
    run.update(finished=False)
    flags = {"train": RETRIEVAL / "views.csv", "items": RETRIEVAL / "items.csv"}
    done = cli(f"{name} train", model_dir=run.path, **flags, **RETRIEVAL_FLAGS[name])
    assert "Resuming" in done.err and json.loads(done.out) == pytest.approx(summary, abs=0.04)


def test_export_and_delta_version_2_with_index_version_1(tmp_path):
    served = stored_export("sasrec", tmp_path, RETRIEVAL)
    model, views = Watcher(served, pytest.fail).served.model, pd.read_csv(RETRIEVAL / "views.csv")

    def by_index(_, inputs):
        return search_index(model, {name: one.numpy() for name, one in inputs.items()})

    for call in (model.call, by_index):
        found, expected = served_lists(call, views, 2), pd.read_csv(served / "lists.csv")
        pd.testing.assert_frame_equal(found, expected, check_dtype=False, atol=1e-4)
    assert "new" in {*served_lists(model.call, views[:1], 99)["item"]}


@pytest.mark.parametrize("name", ["bert", "tagger", "t5", "deepctr", "bert_export"])
def test_encoder_version_1_and_projected_vectors(name, cli, tmp_path):
    folder = stored_export("bert", tmp_path, TEXT) if name == "bert_export" else TEXT / name
    name = name.removesuffix("_export")
    found = cli(f"{name} predict", model_dir=folder, data=TEXT / "new.csv").out
    expected = pd.read_csv(TEXT / f"{name}.csv")
    pd.testing.assert_frame_equal(pd.read_csv(io.StringIO(found)), expected, atol=1e-5)
