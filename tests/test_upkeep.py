import json

import numpy as np
import pandas as pd
import pytest

import zoo
from tests.support import STORES, small_model, stock_scores
from zoo.models import LogisticRegression

KINDS = {"deepctr": small_model, "lr": LogisticRegression}


@pytest.fixture(params=STORES)
def store(request):
    return request.param


@pytest.fixture(params=KINDS)
def make(request, store):
    def model(settings=None, **options):
        schema = zoo.Schema([zoo.Feature("id", **options), zoo.Feature("other")], ["y"])
        return KINDS[request.param](schema, store=store, admit_memory_mb=1, **settings or {})

    return model


def train(model, ids, batch_size=1000, **columns):
    frame = pd.DataFrame({"id": ids, "other": ids, "y": np.arange(len(ids)) % 2, **columns})
    model.fit(frame, batch_size=batch_size, epochs=1, shuffle=False, verbose=0)


def kept(model, ids, vocabulary="id"):
    return np.asarray(ids)[model.has_rows(vocabulary, np.asarray(ids))].tolist()


def test_an_id_gets_its_row_at_its_third_use(make):
    model, ids = make(admit_count=3), np.arange(3000)
    train(model, np.random.RandomState(0).permutation(np.repeat(ids, ids % 5)))
    assert kept(model, ids) == ids[ids % 5 >= 3].tolist()
    assert kept(model, ids, "other") == ids[ids % 5 >= 1].tolist()


def test_the_filter_forgets_instead_of_filling_up():
    schema = zoo.Schema([zoo.Feature("id")], ["y"])
    model = LogisticRegression(schema, admit_count=2, admit_memory_mb=1, store="flat")
    train(model, np.arange(2_000_000), 100_000)
    assert model.num_rows < 0.03 * 2_000_000
    train(model, np.r_[-1000:0, -1000:0])
    assert len(kept(model, range(-1000, 0))) > 980


def test_admission_by_probability(make):
    model = make(admit_probability=0.2)
    train(model, np.r_[:4000, np.repeat(np.arange(4000, 8000), 3)])
    assert len(kept(model, range(4000))) / 4000 == pytest.approx(0.2, abs=0.025)
    assert len(kept(model, range(4000, 8000))) / 4000 == pytest.approx(1 - 0.8**3, abs=0.025)


def test_rows_expire_by_steps(make):
    model = make(expire_steps=4)
    train(model, np.stack([np.arange(1, 11), np.zeros(10, int)], 1).reshape(-1), 2)
    assert kept(model, range(11)) == [0, 7, 8, 9, 10]
    assert len(kept(model, range(11), "other")) == 11


def test_rows_expire_by_event_time(make):
    model, days = make({"time": "at"}, expire_time=3.5 * 86400), [1, 2, 3, 4, 8, 9, 10, 11, 12]
    at = [f"2024-03-{day:02}T00:00:00Z" for day in days for _ in range(5)]
    at[12] = "2099-01-01"  # A wrong clock.
    train(model, np.repeat(days, 5), 5, at=at)
    assert kept(model, days) == [9, 10, 11, 12]


def test_a_cap_holds_at_every_step_and_keeps_the_useful(make):
    model, hot, most = make(max_rows=100), np.arange(20), 0
    for step in range(12):
        frame = pd.DataFrame(
            {"id": np.r_[hot[step % 2 :: 2].repeat(3), 100 + 30 * step + np.arange(30)]}
        )
        model.train_on_batch(frame.assign(other=frame["id"], y=frame["id"] % 2))
        most = max(most, len(kept(model, range(500))))
    assert 90 <= most <= 100
    assert kept(model, hot) == hot.tolist()
    assert kept(model, range(100, 400, 30))[0] > 300


def test_inspect_accounts_for_every_row(cli, tmp_path):
    schema = zoo.Schema(
        [zoo.Feature("id", admit_count=2, max_rows=10), zoo.Feature("other")], ["y"]
    )
    model = small_model(schema, expire_steps=2)
    train(model, np.r_[np.arange(12).repeat(2), 50:74, 100:124], 24)
    model.save(tmp_path / "saved")
    found = json.loads(cli(f"inspect {tmp_path}/saved --json").out)["vocabularies"]
    counts = {"rows": 0, "admitted": 12, "capped": 3, "expired": 9, "refused_uses": 48, "bytes": 0}
    assert found["id"] == {"features": ["id"], **counts}
    assert (found["other"]["rows"], found["other"]["bytes"]) == (48, 48 * 60)
    assert cli(f"inspect {tmp_path}/saved").out.split("\n")[-2].split()[:2] == ["(all)", "48"]


class ShowsStatistics(zoo.Model):
    def call(self, features):
        features.notes["statistics"] = features["ad:statistics"]
        return super().call(features)


@pytest.mark.parametrize("table", ["main", "shared"])
@pytest.mark.slow
def test_statistics_on_paper(table, store, tmp_path):
    schema = zoo.Schema([zoo.Feature("ad", table=table, statistics=2), zoo.Feature("x")], ["y"])
    model = ShowsStatistics(schema, zoo.keras.layers.Dense(1), store=store)
    log = {"ad": [1, 1, 2, 3, 1, 3], "x": [0] * 6, "y": [1, 0, 1, 0, 1, 0]}
    model.fit(log, batch_size=2, shuffle=False, verbose=0)
    asked = {"ad": ["1", "2", "9"], "x": ["0"] * 3}
    ((_, outputs),) = model.predict_batches(asked)
    shows, clicks = np.array([[2 * 0.5**1.5 + 0.5**0.5, 0.5, 0], [0.5**1.5 + 0.5**0.5, 0.5, 0]])
    odds = (1 + clicks) / (1 + shows - clicks)
    expected = np.log([1 + shows, 1 + clicks, odds**2]).T / 4
    np.testing.assert_allclose(outputs["statistics"], expected, atol=1e-6)
    if store == "flat":
        model.export(tmp_path / "export")
        for scores in stock_scores(tmp_path / "export", serving_default=asked):
            np.testing.assert_allclose(scores, outputs["score"], atol=1e-6)


def test_no_sample_sees_its_own_label(make):
    random, model = np.random.RandomState(0), make(statistics=1000)
    labels = random.randint(2, size=20_000)
    train(model, np.arange(20_000), 200, y=labels)
    assert model.history.history["auc"][0] == pytest.approx(0.5, abs=0.02)
    with pytest.raises(zoo.InputError, match="own label"):
        model.fit({"id": [1], "other": [1], "y": [1]}, epochs=2)


def test_statistics_teach_what_frozen_rows_cannot():
    random = np.random.RandomState(0)
    ids = random.randint(500, size=20_000)
    schema = zoo.Schema([zoo.Feature("id", statistics=1000, frozen=True)], ["y"])
    model = small_model(schema, arch="dnn", init_scale=0, learning_rate=0.01)
    train(model, ids, 100, y=random.random_sample(len(ids)) < 0.2 + 0.6 * (ids % 2))
    assert model.history.history["auc"][0] > 0.75
