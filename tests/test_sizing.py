"""Tables are sized from the start of the data, and that changes no result."""

import logging
import threading

import numpy as np
import pandas as pd
import pytest

import zoo
from tests.support import assert_same_model, small_model
from zoo.embedding import sizing
from zoo.embedding.table import Table
from zoo.ops.library import has_tfra

SCHEMA = zoo.Schema([zoo.Feature("id")], ["y"])
needs_tfra = pytest.mark.skipif(not has_tfra(), reason="only TFRA's tables are sized")


@pytest.mark.parametrize(
    "draw",
    [
        lambda random, size: random.randint(100, size=size),
        lambda random, size: random.randint(300_000, size=size),
        lambda random, size: random.randint(2**62, size=size),
        lambda random, size: random.zipf(1.2, size),
    ],
)
def test_the_distinct_ids_are_estimated_from_a_thirtieth(draw):
    ids = draw(np.random.RandomState(0), 3_000_000)
    counts = np.unique(ids[:100_000], return_counts=True)[1]
    assert sizing.distinct_ids(counts, 30) == pytest.approx(len(np.unique(ids)), rel=0.25)


@pytest.fixture
def frame(monkeypatch):
    monkeypatch.setattr(sizing, "_FEWEST_SAMPLES", 0)
    return pd.DataFrame({"id": np.arange(4000) % 3000, "y": np.arange(4000) % 2})


@needs_tfra
@pytest.mark.parametrize(("memory", "rows"), [(2**40, 3000), (0, 0)])
def test_room_is_made_within_the_free_memory(frame, monkeypatch, memory, rows):
    asked, reserve = [], Table.reserve
    monkeypatch.setattr(Table, "reserve", lambda *given: (asked.append(given[1]), reserve(*given)))
    monkeypatch.setattr(sizing, "available_bytes", lambda: memory)
    sized, flat = (zoo.models.LogisticRegression(SCHEMA, store=store) for store in ("tfra", "flat"))
    for model in (sized, flat):
        model.fit(frame, verbose=0)
    assert asked == [pytest.approx(rows, abs=1)]
    np.testing.assert_array_equal(sized.predict(frame), flat.predict(frame))


@pytest.mark.parametrize("store", [pytest.param("tfra", marks=needs_tfra), "flat"])
def test_making_room_keeps_the_rows(frame, store):
    model = zoo.models.LogisticRegression(SCHEMA, store=store)
    model.fit(frame, verbose=0)
    before = model.predict(frame)
    model.tables[0].reserve(100_000)
    np.testing.assert_array_equal(model.predict(frame), before)


@needs_tfra
@pytest.mark.parametrize(("store", "is_said"), [(None, True), ("tfra", False)])
def test_it_says_when_the_flat_store_is_much_faster(frame, monkeypatch, caplog, store, is_said):
    monkeypatch.setattr("zoo.solvers.online.OnlineSolver.flat_is_faster_from", 2000)
    with caplog.at_level(logging.INFO, "zoo"):
        zoo.models.LogisticRegression(SCHEMA, store=store).fit(frame, verbose=0)
    assert ("--store=flat" in caplog.text) == is_said


@needs_tfra
def test_training_does_not_wait_for_the_hash_tables_but_a_scan_does(frame, monkeypatch):
    model, flat = (zoo.models.LogisticRegression(SCHEMA, store=store) for store in ("tfra", "flat"))
    may_make, make = threading.Event(), Table._new_hash_table
    monkeypatch.setattr("zoo.embedding.table.mutes_stderr", lambda: False)
    monkeypatch.setattr(Table, "_new_hash_table", lambda *given: may_make.wait(60) and make(*given))
    for one in (model, flat):
        one.train_on_batch(frame)
    making = model.tables[0]._making_room
    assert not making.done()
    may_make.set()
    assert_same_model(model, flat)
    assert making.done()


def test_more_threads_get_more_partitions_and_the_same_model(frame, monkeypatch, tmp_path):
    usual = small_model(SCHEMA)
    monkeypatch.setattr("zoo.embedding.table.compute_threads", lambda: 32)
    monkeypatch.setattr("zoo.artifacts.checkpoint._LARGE_ROWS", 1000)
    wide = small_model(SCHEMA)
    for model in (usual, wide):
        model.fit(frame, batch_size=1000, epochs=1, verbose=0)
    assert wide.tables[0].partitions == 128
    assert small_model(SCHEMA, admit_count=2).tables[0].partitions == 32
    wide.save(tmp_path / "saved")
    assert len([*tmp_path.glob("saved/table-4*.npz")]) == 8
    monkeypatch.undo()
    assert_same_model(zoo.load_model(tmp_path / "saved"), usual)
