import gzip
import itertools
import json
import os
import shutil
import sys
import time
from types import SimpleNamespace

import numpy as np
import pytest

import zoo
from tests.support import assert_same_model
from zoo.analysis.exported import ExportedModel
from zoo.artifacts.export import Export
from zoo.artifacts.model_dir import ModelDir
from zoo.core.files import locked
from zoo.data.reader import BatchReader
from zoo.runs.arrivals import Arrivals
from zoo.runs.publishing import KeepPublishing
from zoo.runs.trained_files import Trained

pytestmark = pytest.mark.slow


@pytest.fixture
def follow(cli, tmp_path):
    (tmp_path / "in").mkdir()

    def run(name="run", **flags):
        flags = {"train": tmp_path / "in", "settle_seconds": 0, "idle_seconds": 0} | flags
        done = cli("deepctr train --follow", model_dir=tmp_path / name, batch_size=100, **flags)
        return [json.loads(line) for line in done.out.splitlines()], done.err

    return run


def test_files_are_trained_on_once_and_only_when_whole(follow, clicks, tmp_path):
    texts = [clicks[at : at + 500].to_csv(index=False).encode() for at in range(0, 3000, 500)]
    folder = tmp_path / "in"
    (folder / "0.csv").write_bytes(texts[0])
    (folder / "1.csv").write_bytes(texts[1][:-3])
    (folder / "2.csv.gz").write_bytes(gzip.compress(texts[2])[:-5])
    (folder / "3.csv.tmp").write_bytes(texts[3])
    (folder / "5.parquet").write_bytes(clicks[:500].to_parquet()[:-20])
    (folder / "6.csv").write_bytes(texts[0].partition(b"\n")[0] + b"\n")
    with (folder / "4.csv").open("wb", buffering=0) as writing:
        writing.write(texts[4])
        (*files, summary), said = follow()
    assert [one["file"] for one in files] == [str(folder / "0.csv")]
    assert (summary["samples"], said.count("is passed over")) == (500, 3)

    (folder / "1.csv").write_bytes(texts[1])
    (folder / "2.csv.gz").write_bytes(gzip.compress(texts[2]))
    (folder / "3.csv.tmp").rename(folder / "3.csv")
    (folder / "5.parquet").write_bytes(clicks[:500].to_parquet())
    (*files, summary), _ = follow(publish=tmp_path / "served", publish_seconds=0)
    assert [one["file"].split("/")[-1][0] for one in files] == list("12345")
    assert (summary["samples"], summary["step"]) == (3000, 30)
    assert files[-1]["auc"] > 0.6
    served = [
        outputs["score"][:, None]
        for _, outputs in ExportedModel(tmp_path / "served").predict_batches(clicks)
    ]
    np.testing.assert_allclose(
        served[0], zoo.load_model(tmp_path / "run").predict(clicks), atol=1e-6
    )
    assert list(tmp_path.glob("served/1/deltas/*"))


def test_training_goes_on_while_an_earlier_step_is_published(follow, clicks, tmp_path, monkeypatch):
    clicks.to_csv(tmp_path / "in/0.csv", index=False)
    usual, steps, snapshots = Export.write_with, {}, []

    def noting(self, batch, logs):
        steps[self.model.steps] = self.model.predict(clicks[:50])
        time.sleep(0.02)
        self.publish_if_due()

    def slowly(self, path, dense, rows):
        snapshots.append((path, step := int(dense[-1])))
        deadline = time.monotonic() + 60
        while max(steps) < min(step + 5, 40):
            assert time.monotonic() < deadline
            time.sleep(0.01)
        usual(self, path, dense, rows)

    monkeypatch.setattr(KeepPublishing, "on_train_batch_end", noting)
    monkeypatch.setattr(Export, "write_with", slowly)
    follow(publish=tmp_path / "served", publish_seconds=0, deltas_per_version=0, keep_versions=99)
    path, step = snapshots[0]
    ((_, outputs),) = ExportedModel(path).predict_batches(clicks[:50])
    np.testing.assert_allclose(outputs["score"], steps[step][:, 0], atol=1e-6)
    assert step < 35


def test_a_run_stopped_within_a_file_goes_on_exactly(follow, clicks, tmp_path, monkeypatch):
    for at in (0, 1000):
        clicks[at : at + 1000].to_csv(tmp_path / f"in/{at}.csv", index=False)
    (_, expected, _), _ = follow("whole")
    with monkeypatch.context() as patch:
        patch.setattr(ModelDir, "prune", lambda *_: sys.exit(1))
        follow("cut", checkpoint_steps=13, fails=True)
    (found, _), _ = follow("cut")
    assert found == pytest.approx(expected)
    assert_same_model(zoo.load_model(tmp_path / "whole"), zoo.load_model(tmp_path / "cut"))


def test_no_file_is_lost_or_repeated_around_trouble(follow, cli, clicks, tmp_path):
    for number, part in enumerate([clicks[:0], clicks[:500], clicks[:500].assign(click="oops")]):
        part.to_csv(tmp_path / f"in/{number}.csv", index=False)
    with locked(tmp_path / "out", ""):
        _, said = follow(
            publish=tmp_path / "out", publish_seconds=0, checkpoint_steps=5, fails=True
        )
    assert all(words in said for words in ("holds no samples", "publishing failed", "'oops'"))
    (tmp_path / "in/1.csv").unlink()
    clicks[:300].to_csv(tmp_path / "in/2.csv", index=False)
    (*_, summary), said = follow()
    assert (summary["files"], summary["samples"], "partly" in said) == (2, 800, False)
    clicks[:200].to_csv(tmp_path / "in/3.csv", index=False)
    assert follow("next", init_checkpoint=tmp_path / "run", max_rows=9)[0][-1]["samples"] == 200


def test_old_versions_are_removed(follow, clicks, tmp_path):
    for number in range(3):  # A version, a delta, and a version.
        clicks[100 * number :][:100].to_csv(tmp_path / f"in/{number}.csv", index=False)
        follow(publish=tmp_path / "out", deltas_per_version=1, keep_versions=1)
    assert [path.name for path in tmp_path.glob("out/[0-9]")] == ["2"]


def trained_names(follow):
    return [one["file"].rpartition("/in/")[2] for one in follow()[0][:-1]]


def test_a_file_is_known_under_any_name(follow, clicks, tmp_path):
    folder = tmp_path / "in"
    for number, name in enumerate("abcdfgh"):
        clicks[100 * number :][:100].to_csv(folder / name, index=False)
    assert trained_names(follow) == list("abcdfgh")
    (folder / "done").mkdir()
    (folder / "a").rename(folder / "done/a")
    shutil.copyfile(folder / "b", folder / "done/b")
    (folder / "c").rename(folder / "z")
    clicks[900:1000].to_csv(folder / "c", index=False)  # As when a log is rotated.
    shutil.copyfile(folder / "d", folder / "e")  # Equal samples may come again.
    os.utime(folder / "d")
    (folder / "f.gz").write_bytes(gzip.compress((folder / "f").read_bytes()))
    (folder / "f").unlink()
    clicks[:1].to_csv(folder / "g", index=False, header=False, mode="a")
    (folder / "g").rename(folder / "g.old")
    clicks[800:900].to_csv(folder / "h", index=False)
    assert trained_names(follow) == ["c", "e", "h"]
    assert trained_names(follow) == []


def test_a_folder_that_vanishes_for_a_while_is_not_trained_on_again(
    follow, clicks, tmp_path, monkeypatch
):
    clicks[:100].to_csv(tmp_path / "in/a", index=False)
    moves = iter([("in", "away"), ("away", "in")])

    def sleep(seconds):
        for old, new in itertools.islice(moves, 1):
            (tmp_path / old).rename(tmp_path / new)

    clock = SimpleNamespace(sleep=sleep, monotonic=itertools.count().__next__)
    monkeypatch.setattr("zoo.runs.follow.time", clock)
    assert follow(idle_seconds=5)[0][-1]["files"] == 1
    assert next(moves, None) is None


def test_blank_files_are_passed_over(follow, clicks, tmp_path):
    for number, content in enumerate(
        [b"\n", b"\r\n \n", b"\xef\xbb\xbf\n", gzip.compress(b""), b"click,ad\n\n,\n"]
    ):
        (tmp_path / f"in/{number}").write_bytes(content)
    clicks[:100].to_csv(tmp_path / "in/a", index=False)
    assert trained_names(follow) == ["a"]


def test_the_folder_is_not_listed_again_for_each_file(tmp_path, monkeypatch):
    for number in range(500):
        (tmp_path / f"{number:03}").write_text(f"y,a\n1,{number}\n")
    listings, scandir = [], os.scandir
    monkeypatch.setattr(os, "scandir", lambda folder: listings.append(folder) or scandir(folder))
    clock = SimpleNamespace(time=time.time, monotonic=itertools.count().__next__)
    monkeypatch.setattr("zoo.runs.arrivals.time", clock)
    arrivals, found = Arrivals([str(tmp_path)], None, 0, {}), []
    while name := arrivals.next_file():
        arrivals.trained.add(name, Trained.at(arrivals.path(name)))
        found.append(int(name[-3:]))
    assert (found, len(listings) < 15) == (list(range(500)), True)


def test_the_first_releases_list_of_trained_files_still_counts(tmp_path):
    for name in "abd":
        (tmp_path / name).write_text(f"y,a\n1,{name}\n")
    done = {f"{tmp_path.name}/a": 8, f"{tmp_path.name}/before/d": 8}
    arrivals = Arrivals([str(tmp_path)], None, 0, done)
    assert arrivals.next_file() == f"{tmp_path.name}/b"
    (tmp_path / "b").unlink()
    (tmp_path / "a").rename(tmp_path / "c")
    assert arrivals.next_file() is None


def test_a_file_that_is_moved_while_it_is_read_goes_on_exactly(
    follow, clicks, tmp_path, monkeypatch
):
    clicks[:1000].to_csv(path := tmp_path / "in/a", index=False)
    follow("whole")
    read = BatchReader.read

    def until_moved(reader, **order):
        for batch in read(reader, **order):
            yield batch
            if path.exists() and reader.position.batch == 4:
                path.rename(path.with_name("b"))
                raise zoo.InputError(f"{path}: No such file or directory")

    monkeypatch.setattr(BatchReader, "read", until_moved)
    assert follow("moved")[0][-1]["samples"] == 1000
    assert_same_model(zoo.load_model(tmp_path / "whole"), zoo.load_model(tmp_path / "moved"))
