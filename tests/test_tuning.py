import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import yaml

import zoo
from tests.support import STORED_RUNS, assert_same_model, labelled_log
from zoo.artifacts.model_dir import ModelDir
from zoo.artifacts.trials import COMPLETE, Trial, Trials
from zoo.data.formats.csv import CsvSource
from zoo.runs.search import NextTrial
from zoo.runs.spaces import Range
from zoo.runs.tuning import winner


@pytest.fixture
def flags(tmp_path):
    frame = labelled_log(3000)[["item", "user", "click"]]
    frame[:2000].to_csv(tmp_path / "train", index=False)
    frame[2000:].to_csv(tmp_path / "valid", index=False)
    return {name: tmp_path / name for name in ("train", "valid", "model_dir")} | {"store": "flat"}


def with_space(flags, space):
    (config := flags["train"].with_name("space.yaml")).write_text(yaml.safe_dump({"space": space}))
    return flags | {"config": config}


def trials_in(folder):
    return Trials.of(ModelDir(folder)).trials


@pytest.mark.slow
def test_the_folder_holds_the_best_trial_and_a_config_that_repeats_it(flags, cli, tmp_path):
    (mine := flags["model_dir"] / "checkpoints/mine").mkdir(parents=True)
    summary = json.loads(cli("lr tune", trials=4, **flags).out)
    trials = trials_in(flags["model_dir"])
    assert trials[0].settings == {"learning_rate": 0.08, "l2": 20, "l1": 0}
    assert summary["val_loss"] == pytest.approx(min(one.value for one in trials), abs=1e-9)
    assert len({one.value for one in trials}) == 4 and mine.exists()
    scored = json.loads(cli("lr eval", model_dir=flags["model_dir"], data=flags["valid"]).out)
    assert scored["log_loss"] == pytest.approx(summary["val_loss"], abs=1e-6)

    cli("lr train", config=summary["config"], train=flags["train"], model_dir=tmp_path / "again")
    assert_same_model(*map(zoo.load_model, (flags["model_dir"], tmp_path / "again")))
    cli("report", model_dir=flags["model_dir"], output=tmp_path / "report.html")
    table = (tmp_path / "report.html").read_text().partition("<h2>Trials")[2]
    assert all(f"{one.value:.4f}" in table for one in trials) and ">kept<" in table


@pytest.mark.slow
def test_a_search_goes_on_as_if_it_had_not_stopped(flags, cli, tmp_path):
    flags = with_space(flags, {"l2": {"low": 0.1, "high": 1e4, "log": True}}) | {"l1": 0}
    cli("lr tune", trials=3, **flags | {"model_dir": tmp_path / "whole"})
    cli("lr tune", trials=1, **flags)
    assert "trial 1/" not in cli("lr tune", trials=3, **flags).err
    ours, whole = (trials_in(one) for one in (flags["model_dir"], tmp_path / "whole"))
    assert [(t.settings, t.value) for t in ours] == [(t.settings, t.value) for t in whole]
    assert set(ours[0].settings) == {"learning_rate", "l2"}
    assert_same_model(*map(zoo.load_model, (flags["model_dir"], tmp_path / "whole")))
    assert "differs in: l1" in cli("lr tune", fails=True, **flags | {"l1": 1}).err


@pytest.mark.slow
def test_trials_parse_the_files_once_and_outlive_one_that_diverges(flags, cli, monkeypatch):
    reads, parser = [], CsvSource.parser
    monkeypatch.setattr(CsvSource, "parser", lambda *given: reads.append(1) or parser(*given))
    del flags["valid"]
    flags = with_space(flags, {"sparse_learning_rate": {"low": 0.01, "high": 1e30}}) | {"epochs": 2}
    counts = []
    for trials in (1, 3):
        reads.clear()
        printed = cli(
            "deepctr tune", trials=trials, **flags | {"model_dir": f"{flags['model_dir']}{trials}"}
        )
        counts.append(len(reads))
    assert abs(counts[0] - counts[1]) <= 1  # The last run may have another number of epochs.
    assert {one.state for one in trials_in(f"{flags['model_dir']}3")} == {"complete", "failed"}
    assert json.loads(printed.out)["settings"]["sparse_learning_rate"] < 0.1


@pytest.mark.slow
def test_a_solver_that_converges_is_not_given_epochs(flags, cli):
    printed = cli("lr tune", solver="lbfgs", trials=2, **flags)
    assert set(json.loads(printed.out)["settings"]) == {"l2"} and "warning" not in printed.err


@pytest.mark.parametrize(
    ("losses", "held_back", "number"),
    [
        ([1.0, 0.997, 1.1], 10_000, 1),
        ([1.0, 0.995, 1.1], 10_000, 2),
        ([1.0, 0.997, 1.1], 0, 2),
        ([None, 1.0, 0.999], 10_000, 3),
    ],
)
def test_on_a_slice_the_defaults_win_unless_clearly_beaten(losses, held_back, number):
    """Over 10,000 samples, chance accounts for 0.4% of the loss."""
    trials = [Trial({}, COMPLETE if loss else "failed", value=loss) for loss in losses]
    assert winner(Trials({}, trials=trials, held_back=held_back)) == number


@pytest.mark.slow
def test_trials_on_another_slice_are_not_compared(flags, cli):
    del flags["valid"]
    cli("lr tune", trials=1, **flags)
    done = Trials.of(run := ModelDir(flags["model_dir"]))
    assert 250 < done.held_back < 350
    done.held_back += 1
    done.save(run)
    assert "judged on other samples" in cli("lr tune", fails=True, trials=2, **flags).err


def test_the_search_closes_in_and_prunes():
    done, space = Trials({}), {"x": Range(0.0, 10.0), "units": [[1, 2], [3]]}
    for _ in range(30):
        trial = NextTrial(done, space, {"x": 9.0, "units": [3]}, 0)
        record = trial.record
        record.value = (record.settings["x"] - 2) ** 2 + len(record.settings["units"])
        is_pruned = any(trial.is_hopeless(record.value) for _ in range(3))
        record.state = "pruned" if is_pruned else COMPLETE
        done.trials.append(record)
    assert done.trials[0].settings == {"x": 9.0, "units": [3]}
    assert np.median([abs(one.settings["x"] - 2) for one in done.trials[20:]]) < 1.5
    assert 0 < sum(one.state == "pruned" for one in done.trials) < 26


@pytest.mark.parametrize(
    ("space", "message"),
    [
        ({"drpout": [0]}, "did you mean 'dropout'"),
        ({"dropout": [0, 2]}, "must be below 1"),
        ({"dropout": 0.1}, "expected a list"),
        ({"learning_rate": {"low": 0, "high": 1, "log": True}}, "above 0 with `log`"),
        ({"task": ["binary"]}, "the same in every trial"),
    ],
)
def test_a_wrong_space_is_refused_at_once(space, message, flags, cli):
    assert message in cli("deepctr tune", fails=True, **with_space(flags, space)).err
    assert not flags["model_dir"].exists()


def test_another_run_is_left_alone(flags, cli):
    shutil.copytree(STORED_RUNS / "lr", flags["model_dir"])
    assert "in use for something else" in cli("lr tune", fails=True, **flags).err
    assert ModelDir(flags["model_dir"]).steps() == [4, 6]


def test_version_1_of_the_trials_opens(tmp_path):
    shutil.copy(Path(__file__).with_name("stored") / "trials_v1.json", tmp_path / "trials.json")
    done = Trials.of(ModelDir(tmp_path))
    assert done.ranked() == [2, 1, 3] and done.trials[2] == Trial({"l2": 900.0})
