import shutil

import numpy as np
import pytest

import zoo
from tests.support import small_model, stock_scores
from zoo.analysis.exported import ExportedModel
from zoo.artifacts.export import Export
from zoo.generated import click_log
from zoo.serving.watcher import Watcher

pytestmark = pytest.mark.slow
LOG = click_log(6000).drop(columns="chance").assign(hour=np.arange(6000) // 100)
FEATURES = [zoo.Feature("user_id"), zoo.Feature("ad", statistics=5), zoo.Feature("hour", dim=2)]
SCHEMA = zoo.Schema([*FEATURES, zoo.Feature("price", "number", buckets=4)], ["click"])


def scores(folder):
    batches = ExportedModel(folder).predict_batches(LOG)
    return np.concatenate([outputs["score"] for _, outputs in batches])[:, None]


def published(folder, parts=3, **options):
    model = small_model(SCHEMA, arch="wide_deep", expire_steps=8, batch_norm=True)
    for part in np.array_split(np.arange(len(LOG)), parts):
        model.fit(LOG.iloc[part], batch_size=100, shuffle=False, verbose=0)
        model.publish(folder, delta=True, **options)
    return model


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    return published(folder), folder


@pytest.mark.parametrize(
    ("options", "error"),
    [({"precision": "float16"}, 1e-3), ({"precision": "int8", "drop_below": 4}, 0.1)],
)
def test_base_and_deltas_score_as_a_full_export(options, error, cli, tmp_path):
    model = published(tmp_path / "served", **options)
    with np.load(tmp_path / "served/1/deltas/000002.npz") as delta:
        assert len(delta["deleted_2"]) == len(delta["keys_2"]) == 8
    model.export(tmp_path / "full", **options)
    expected = scores(tmp_path / "full")
    np.testing.assert_array_equal(scores(tmp_path / "served"), expected)
    np.testing.assert_allclose(expected, model.predict(LOG), atol=error)

    assert cli("fold", model=tmp_path / "served").out.strip() == str(tmp_path / "served/2")
    assert not (tmp_path / "served/2/deltas").exists()
    if "drop_below" not in options:
        return np.testing.assert_array_equal(scores(tmp_path / "served"), expected)
    request = {name: LOG[name].astype(str).tolist() for name in ("user_id", "ad", "hour")}
    request["price"] = LOG["price"].tolist()
    for found in stock_scores(tmp_path / "served/2", serving_default=request):
        np.testing.assert_allclose(found, expected[:, 0], atol=1e-6)


def test_small_exports_are_small_and_lack_the_rare_ids(tmp_path):
    model, ids = zoo.models.DeepCTR(zoo.Schema([zoo.Feature("id")], ["y"])), np.r_[:50_000, :9]
    model.fit({"id": ids, "y": ids % 2}, batch_size=8192, verbose=0)
    sizes = {}
    for precision in ("float32", "float16", "int8"):
        model.export(tmp_path / precision, precision=precision)
        sizes[precision] = next(tmp_path.glob(f"{precision}/variables/*.data*")).stat().st_size
    assert np.diff(list(sizes.values())) / 50_000 == pytest.approx([-34, -9], abs=0.1)
    model.export(tmp_path / "common", drop_below=2)
    assert np.flatnonzero(ExportedModel(tmp_path / "common").has_rows("id", ids[:99])).tolist() == [
        *range(9)
    ]


def test_a_delta_holds_only_what_changed_even_after_a_step_back(original, tmp_path):
    model, folder = original[0], shutil.copytree(original[1], tmp_path / "served")
    model.save(tmp_path / "saved")
    ahead = zoo.load_model(tmp_path / "saved")
    with np.load(ahead.publish(folder, delta=True)) as delta:
        assert not any(len(delta[name]) for name in delta if name.startswith(("keys", "deleted")))
    ahead.train_on_batch(LOG[:50].assign(user_id=-5))
    ahead.publish(folder, delta=True)
    assert zoo.load_model(tmp_path / "saved").publish(folder, delta=True).name == "000005.npz"
    np.testing.assert_array_equal(scores(folder), scores(original[1]))
    assert not ExportedModel(folder).has_rows("user_id", np.array([-5]))


def flip(path):
    damaged = bytearray(path.read_bytes())
    damaged[len(damaged) // 3 : len(damaged) // 3 + 200] = bytes(200)
    path.write_bytes(damaged)


@pytest.mark.parametrize(
    ("harm", "message"),
    [
        (lambda paths: paths[0].unlink(), "000001.npz is missing"),
        (lambda paths: shutil.copy(*paths), "000002.npz is a copy of delta 1"),
        (lambda paths: flip(paths[1]), "000002.npz is damaged"),
        (lambda paths: paths[1].write_bytes(paths[1].read_bytes()[:999]), "000002.npz is damaged"),
    ],
)
def test_a_broken_chain_is_refused_and_ends_in_a_new_version(harm, message, original, tmp_path):
    folder = shutil.copytree(original[1], tmp_path / "served")
    harm([Export(folder / "1").delta_path(number) for number in (1, 2)])
    with pytest.raises(zoo.InputError, match=message):
        ExportedModel(folder)
    assert original[0].publish(folder, delta=True) == folder / "2"


def test_a_server_and_a_publisher_notice_a_changed_chain(original, tmp_path):
    model, folder = original[0], shutil.copytree(original[1], tmp_path / "served")
    watcher, export = Watcher(folder, lambda: None), Export(folder / "1")
    last = export.delta_path(2).read_bytes()
    for number in (1, 2):
        export.delta_path(number).unlink()
    model.publish(folder, delta=True)
    watcher.poll()
    assert (watcher.served.model.delta, watcher.problems) == (1, [])
    export.delta_path(2).write_bytes(last)
    watcher.poll()
    assert "follows another delta 1" in watcher.problems[0]
    export.delta_path(2).unlink()
    flip(export.delta_path(1))
    assert model.publish(folder, delta=True) == folder / "2"


def test_a_delta_fits_only_its_own_export(original, tmp_path):
    assert original[0].publish(tmp_path, delta=True) == tmp_path / "1"
    shutil.copytree(original[1] / "1/deltas", tmp_path / "1/deltas")
    with pytest.raises(zoo.InputError, match="a delta of another export"):
        ExportedModel(tmp_path)
    shutil.rmtree(tmp_path / "1/deltas")
    assert original[0].publish(tmp_path, delta=True, precision="int8") == tmp_path / "2"
