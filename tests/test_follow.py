import gzip
import json
import sys

import numpy as np
import pytest

import zoo
from tests.support import assert_same_model
from zoo.artifacts.model_dir import ModelDir
from zoo.files import locked
from zoo.inspection.exported import ExportedModel


@pytest.fixture
def follow(cli, tmp_path):
    (tmp_path / "in").mkdir()

    def run(name="run", **flags):
        flags |= {"train": tmp_path / "in", "settle_seconds": 0, "idle_seconds": 0}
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
        outputs["score"]
        for _, outputs in ExportedModel(tmp_path / "served").predict_batches(clicks)
    ]
    np.testing.assert_allclose(
        served[0], zoo.load_model(tmp_path / "run").predict(clicks), atol=1e-6
    )
    assert len(list(tmp_path.glob("served/1/deltas/*"))) == 24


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
    clicks[:500].to_csv(tmp_path / "in/0.csv", index=False)
    follow(publish=tmp_path / "out", publish_seconds=0, deltas_per_version=1, keep_versions=2)
    assert sorted(path.name for path in tmp_path.glob("out/[0-9]")) == ["2", "3"]
