"""Exports whose tables are written in slices. The oracle is the same model, exported whole."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

import zoo
from tests.support import local_cluster, stored_export
from zoo.artifacts import contents, sorted_runs, variables
from zoo.artifacts.contents import Snapshot
from zoo.artifacts.export import Export
from zoo.artifacts.loaded import LoadedExport
from zoo.artifacts.publishing import Publisher
from zoo.embedding.blocks import salt_of
from zoo.embedding.frozen import LAST_KEY, RowFormat
from zoo.embedding.sharding import on_servers
from zoo.engine.executors import Executor

STORED = Path(__file__).with_name("stored") / "sliced_v1"
IDS = 150_000


@pytest.fixture(autouse=True)
def smallest_slices(monkeypatch):
    monkeypatch.setattr(sorted_runs, "_SLICE_BYTES", 1)


def stored_arrays(export):
    prefix = str(export / "variables/variables")
    names = (name for name, _ in tf.train.list_variables(prefix) if name.startswith("tables"))
    return {name: tf.train.load_variable(prefix, name) for name in names}


def scores(export, ids):
    return export.call("serving_default", {"id": tf.constant(ids.astype(str))})["score"].numpy()


def mapped_files(folder):
    return {
        line for line in Path("/proc/self/maps").read_text().splitlines() if str(folder) in line
    }


@pytest.mark.slow
@pytest.mark.parametrize(("precision", "on_cluster"), [("float32", False), ("int8", True)])
def test_slices_hold_what_a_whole_table_does_and_serve_from_disk(
    precision, on_cluster, monkeypatch, tmp_path
):
    cluster, ids = local_cluster(1, tmp_path, is_synchronous=True), np.arange(IDS + 1000)
    with on_servers(cluster.servers * on_cluster):
        model = zoo.models.DeepCTR(zoo.Schema([zoo.Feature("id")], ["y"]), embed_size=4)
    model.executor = Executor(cluster if on_cluster else None)
    twice = np.concatenate([ids, ids[:IDS]])
    model.fit({"id": twice, "y": twice % 2}, batch_size=1 << 16, epochs=1, verbose=0)
    options, served = {"precision": precision, "drop_below": 2}, tmp_path / "served"
    model.export(tmp_path / "whole", **options)
    monkeypatch.setattr(contents, "LARGE_ROWS", IDS)
    first = model.publish(served, **options)
    snapshot = Snapshot(model._contents(**options))
    Export(first).write_with(tmp_path / "later", snapshot.variables, snapshot.rows_or_runs)
    for export in (first, tmp_path / "later"):
        assert {len(one["files"]) for one in Export(export).about["slices"].values()} == {3}
        np.testing.assert_equal(stored_arrays(export), stored_arrays(tmp_path / "whole"))
    assert not list(tmp_path.rglob(".runs-*"))

    mapped = LoadedExport(first, mapped=True)
    assert len(mapped_files(first)) == 3 * (2 + (precision == "int8"))
    np.testing.assert_equal(scores(mapped, ids), scores(LoadedExport(tmp_path / "whole"), ids))

    model.train_on_batch({"id": [5, IDS], "y": [0, 0]})
    assert model.publish(served, delta=True, **options).suffix == ".npz"
    (delta,) = Export(first).deltas()
    assert len(delta.rows[4][0]) == 2

    ends = np.array([-LAST_KEY - 1, LAST_KEY]) ^ salt_of("id")  # Beyond every slice's keys.
    for is_restarted, gone in ((False, 7), (True, 5)):
        model.train_on_batch({"id": [*ends, *ends, 100_000], "y": [0, 1, 1, 0, 1]})
        model.tables[0].erase(np.array([gone]) ^ salt_of("id"))
        model._publisher = None if is_restarted else model._publisher
        model.publish(served, delta=True, **options)
        keys, weights = list(Export(first).deltas())[-1].rows[4]
        found = dict(zip(keys ^ salt_of("id"), weights.any(axis=1), strict=True))
        assert found == dict.fromkeys([*ends, 100_000], True) | {gone: False}
    assert bool(list(tmp_path.glob(".runs-*/*.npz"))) == on_cluster
    model.export(tmp_path / "whole", **options)
    delta, ids = Export(first).combined_deltas(), np.append(ids, ends)
    expected = scores(LoadedExport(tmp_path / "whole"), ids)
    np.testing.assert_allclose(scores(mapped.with_delta(delta), ids), expected, 1e-6)
    folded = LoadedExport(Publisher(served).fold(), mapped=True)
    assert folded.export.is_sliced(4)
    np.testing.assert_allclose(scores(folded, ids), scores(mapped.with_delta(delta), ids), 1e-6)


def test_runs_of_any_size_and_skew_merge_into_one_order(tmp_path):
    random = np.random.RandomState(0)
    keys = np.append(random.permutation(3 * 65536 - 1) - 1000, LAST_KEY)
    chunks = [np.sort(keys[:-70_000]), *np.split(keys[-70_000:], [0, 1, 1025, 60_000])]
    chunks[:1] = np.array_split(chunks[0], 3)
    runs = sorted_runs.SortedRuns(tmp_path, RowFormat([1], "float32"))
    runs.add((some, np.float32(some % 97 + 1)[:, None]) for some in chunks)
    size, bundles = runs.write_slices({"keys": "k", "weights": "w"})

    def joined(array, dtype):
        files = (f"{one[array]}.data-00000-of-00001" for one in bundles)
        return np.concatenate([np.fromfile(file, dtype) for file in files])

    assert (size, len(bundles)) == (65536, 4)
    np.testing.assert_equal(joined("keys", "i8"), [*np.sort(keys), LAST_KEY])
    np.testing.assert_equal(joined("weights", "f4"), [*(np.sort(keys) % 97 + 1), 0])


def test_mapped_rows_that_are_written_over_give_no_scores(monkeypatch, tmp_path):
    monkeypatch.setattr(variables, "_CHECK_SECONDS", 0)
    export, ids = stored_export("lr", tmp_path, STORED) / "1", np.arange(5)
    served, (*_, replaced, file) = (
        LoadedExport(export, mapped=True),
        sorted(export.glob("variables/*.data-*")),
    )
    before = scores(served, ids)
    (tmp_path / "backup").hardlink_to(file)
    replaced.unlink()
    replaced.write_bytes(b"The mapped file lives on.")
    np.testing.assert_equal(scores(served, ids), before)
    file.write_bytes(bytes(file.stat().st_size))
    with pytest.raises(OSError, match="written over"):
        scores(served, ids)


def test_the_stored_one_scores_as_it_did_and_damage_is_found(tmp_path):
    export, expected = (
        stored_export("lr", tmp_path, STORED) / "1",
        pd.read_csv(STORED / "scores.csv"),
    )
    for mapped in (False, True):
        found = scores(LoadedExport(export, mapped=mapped), expected["id"].to_numpy())
        np.testing.assert_allclose(found, expected["score"], atol=1e-6)

    manifest = export / "assets.extra/export.json"
    about = json.loads(whole := manifest.read_text())
    one, other = about["slices"].values()
    one["files"], other["files"] = other["files"], one["files"]
    manifest.write_text(json.dumps(about))
    with pytest.raises(zoo.InputError, match="not the slice"):
        LoadedExport(export, mapped=True)
    manifest.write_text(whole)
    file = max(export.glob("variables/*.data-*"))
    file.write_bytes(bytes([file.read_bytes()[0] ^ 1]) + file.read_bytes()[1:])
    with pytest.raises(zoo.InputError, match="damaged"):
        LoadedExport(export, mapped=True)
