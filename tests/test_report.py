"""`zoo report`, the history that it draws on, and the displays in notebooks."""

import json
import shutil
import sys
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest
from sklearn.calibration import calibration_curve
from sklearn.metrics import auc, roc_auc_score

import zoo
from tests.support import small_model
from zoo.analysis.report.charts import calibration_points, roc_points
from zoo.artifacts.history import RunHistory
from zoo.artifacts.model_dir import ModelDir
from zoo.tasks.scored import Scored

STORED = Path(__file__).with_name("stored")
MARKUP = '<script>alert("&")</script>'


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.rows, self.words, self.addresses, self._in_cell = [], [], [], [], False
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.addresses += [one for name, one in attributes if name.endswith(("src", "href"))]
        self.rows += [[]] * (tag == "tr")
        if tag in ("td", "th"):
            self.rows[-1].append("")
            self._in_cell = True

    def handle_endtag(self, tag):
        self._in_cell &= tag not in ("td", "th")

    def handle_data(self, data):
        self.words.append(data)
        if self._in_cell:
            self.rows[-1][-1] += data

    def row(self, *start):
        return next(row[len(start) :] for row in self.rows if tuple(row[: len(start)]) == start)


@pytest.mark.slow
def test_two_runs_stand_side_by_side_and_text_stays_text(cli, clicks, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame = clicks.replace({"news": MARKUP}).rename(columns={"site": "<img>"})
    frame[:3000].to_csv("train.csv", index=False)
    (valid := frame[3000:]).to_csv("valid.csv", index=False)
    data = {"train": "train.csv", "valid": "valid.csv"}
    cli("deepctr train --profile", model_dir="<i>deep", hidden_units=4, **data)
    cli("lr train", model_dir="linear", **data)
    assert list(Path("<i>deep/profile").rglob("*.xplane.pb"))

    page = Page(Path(cli("report <i>deep linear").out.strip()).read_text())
    assert not {"script", "img", "link"} & {*page.tags} and page.tags.count("svg") == 5
    assert all(address.startswith("#") for address in page.addresses)
    assert {"<img>", "Where the time went", "checkpoints"} <= {*page.words}
    news = valid[valid["<img>"] == MARKUP]
    for at, name in enumerate(["<i>deep", "linear"]):
        model = zoo.load_model(name)
        whole, part = (roc_auc_score(one["click"], model.predict(one)) for one in (valid, news))
        assert page.row("auc")[at] == f"{whole:.4f}"
        assert page.row(MARKUP, name)[:2] == [str(len(news)), f"{part:.4f}"]
    assert "must name an .html file" in cli("report linear", output="train.csv", fails=True).err


def test_only_its_own_script_scores_a_model_of_ones_own(cli, clicks_csv, tmp_path, capfd):
    class Own(zoo.Model):
        def call(self, features):
            return features["ad"][:, 0]

    run, data, page = str(tmp_path / "run"), f"--data={clicks_csv}", tmp_path / "page.html"
    zoo.main(Own, ["train", f"--train={clicks_csv}", f"--model_dir={run}"])
    assert "ITS_SCRIPT.py report" in cli(f"report {run} {data}", fails=True).err
    zoo.main(Own, ["report", run, data, f"--output={page}"])
    zoo.main(Own, ["eval", f"--model_dir={run}", data])
    scored = json.loads(capfd.readouterr().out.splitlines()[-1])
    assert Page(page.read_text()).row("auc") == [f"{scored['auc']:.4f}"]


def test_the_curves_equal_scikit_learns():
    random = np.random.RandomState(0)
    logits = random.normal(size=6000)
    labels = 1.0 * (random.logistic(size=6000) < 2 * logits)
    weights, groups = random.random_sample(6000), np.zeros(6000)
    area = auc(*roc_points(Scored(logits.round(1), labels, weights, groups)))
    assert area == pytest.approx(
        roc_auc_score(labels, logits.round(1), sample_weight=weights), 1e-3
    )
    expected = calibration_curve(labels, 1 / (1 + np.exp(-logits)), n_bins=12, strategy="quantile")
    found = calibration_points(Scored(logits, labels, np.ones(6000), groups))
    np.testing.assert_allclose(found, expected[::-1], atol=1e-6)


def test_a_resumed_run_has_the_history_of_a_whole_one(cli, clicks_csv, tmp_path, monkeypatch):
    flags = {"train": clicks_csv, "batch_size": 200, "checkpoint_steps": 7, "epochs": 2}
    cli("lr train", model_dir=tmp_path / "whole", **flags)
    with monkeypatch.context() as patch:
        patch.setattr(ModelDir, "prune", lambda run, _: len(run.steps()) < 2 or sys.exit(1))
        cli("lr train", model_dir=tmp_path / "cut", fails=True, **flags)
    shutil.rmtree(tmp_path / "cut/checkpoints/step-14")
    cli("lr train", model_dir=tmp_path / "cut", **flags)
    whole, cut = (RunHistory.of(ModelDir(tmp_path / name)) for name in ("whole", "cut"))
    assert [one["samples"] for one in cut.points] == list(range(200, 8001, 200))
    assert (cut.points, cut.epochs) == (whole.points, whole.epochs)


@pytest.mark.parametrize("name", ["model_dir_v1", "lbfgs_model_dir_v1", "skipgram_model_dir_v1"])
def test_a_run_without_a_history_gets_a_report(name, cli, tmp_path):
    cli("report", model_dir=STORED / name, output=tmp_path / "page.html")
    assert int(Page((tmp_path / "page.html").read_text()).row("rows")[0]) > 0


def test_history_version_1(cli, tmp_path):
    run = shutil.copytree(STORED / "model_dir_v1", tmp_path / "run")
    stored = json.loads(shutil.copy(STORED / "history_v1.json", run / "history.json").read_text())
    assert {"version": 1} | vars(RunHistory.of(ModelDir(run))) == stored
    cli("report", model_dir=run, output=tmp_path / "page.html")
    assert Page((tmp_path / "page.html").read_text()).row("samples") == ["4"]


def test_rings_are_mentioned_only_with_validation(cli, clicks_csv, tmp_path):
    for name, valid in {"with": {"valid": clicks_csv}, "without": {}}.items():
        cli("lr train", train=clicks_csv, model_dir=tmp_path / name, **valid)
        cli("report", model_dir=tmp_path / name, output=tmp_path / "page.html")
        assert ("Rings" in (tmp_path / "page.html").read_text()) == bool(valid)


def test_displays_show_names_as_text(clicks):
    frame = clicks.rename(columns={"site": MARKUP})
    model = small_model(schema := zoo.Schema.infer(frame, "click"))
    assert Page(schema._repr_html_()).row(MARKUP)[0] == "id"
    model.fit(frame, batch_size=1000, verbose=0)
    shown = Page(model._repr_html_())
    assert repr(model) == "DeepCTR(embed_size=4, hidden_units=[8])"
    assert shown.words[0].startswith(f"{model!r}: 4 steps, {model.num_rows} rows")
    assert shown.row("head") == ["Dense", "9"] and shown.row("embedding")[:2] == ["4", "adagrad"]
    assert repr(schema["ad"]) == "Feature(name='ad')"
