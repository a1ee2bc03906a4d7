"""`zoo data convert`, and the shards that it writes."""

import io
import itertools
import json

import numpy as np
import pandas as pd
import pytest

import zoo
from tests.support import as_rows, every_kind, read, small_model, write_csv, write_shards
from tests.test_compression import random_samples
from zoo.data.formats import shard_file
from zoo.data.inputs import open_source
from zoo.data.reader import BatchReader
from zoo.data.units import Order


def stored(folder):
    schema = zoo.Schema.infer(folder)
    return schema, pd.DataFrame(as_rows(read(folder, schema), schema))


@pytest.fixture
def log(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    random, number = np.random.RandomState(0), np.arange(400)
    frame = pd.DataFrame({"user_id": random.randint(20, size=400), "row_id": number})
    frame = frame.assign(ad_id=number % 7, stars=number % 5 + 1, click=number % 2)
    frame.assign(day=[f"2024-03-{1 + n // 100:02}" for n in number]).to_csv("log.csv", index=False)
    users = pd.DataFrame({"user_id": np.arange(1.0, 25), "city_id": np.arange(101, 125)})
    users.assign(age=users["user_id"] + 0.5).to_parquet("users.parquet")
    pd.DataFrame({"ad_id": range(7), "brand_id": range(70, 77)}).to_csv("ads.csv", index=False)
    return frame


@pytest.mark.parametrize("seed", range(4))
def test_shards_give_back_their_samples_under_any_tables(seed, tmp_path, monkeypatch):
    monkeypatch.setattr(shard_file, "_BLOCK_VALUES", 50)
    monkeypatch.setattr(shard_file, "_FILE_BYTES", 500)
    frame, schema = random_samples(seed) if seed else every_kind(50)
    write_shards(frame, schema, tmp_path)
    assert len(list(tmp_path.iterdir())) > 1
    moved = [f.replace(table=["ad", "main"][n % 2]) for n, f in enumerate(schema.features[:0:-1])]
    for wanted in (schema, schema.flattened(), schema.replace(features=moved)):
        assert as_rows(read(tmp_path, wanted, 7), wanted) == as_rows(read(frame, wanted), wanted)


def test_units_split_the_samples_resume_and_run_no_python(tmp_path, monkeypatch):
    monkeypatch.setattr(shard_file, "_BLOCK_VALUES", 40)
    schema = zoo.Schema([zoo.Feature("id")], ["y"])
    frame = pd.DataFrame({"id": range(6000), "y": np.arange(6000) // 3000})
    source = open_source(write_shards(frame, schema, tmp_path))
    units = source.units(schema, Order(True, 1), ())
    windows = [window for unit in range(units.size) for window in units.read(unit)]
    assert len(windows) == 3 and all(0.4 < np.mean(one.labels) < 0.6 for one in windows)
    assert sorted(row["id"][0] for row in as_rows(windows, schema)) == list(range(6000))

    whole, stopped, resumed = (BatchReader(source, schema, 500) for _ in range(3))
    batches = list(itertools.islice(stopped.read(shuffle=True), 6))
    resumed.position = stopped.position
    batches += resumed.read(shuffle=True)
    assert as_rows(batches, schema) == as_rows(whole.read(shuffle=True), schema)
    graph = whole._dataset(Order(True), stopped.position)._as_serialized_graph().numpy()
    assert b"ZooDecodeTable" in graph and b"PyFunc" not in graph


def test_any_cut_or_flipped_bit_is_refused_by_name(tmp_path):
    frame, schema = random_samples(1)
    path = write_shards(frame, schema, tmp_path) / "part-00000.zoo"
    whole, random = path.read_bytes(), np.random.RandomState(0)
    block = shard_file.ShardFile(path).starts[0]
    places = [0, 9, 14, block, block + 9, len(whole) - 24, len(whole) - 1]
    for place in [*places, *random.randint(len(whole), size=12)]:
        flipped = bytearray(whole)
        flipped[place] ^= 1 << random.randint(8)
        for damaged in (whole[:place], flipped):
            path.write_bytes(damaged)
            with pytest.raises(zoo.InputError, match=r"part-00000\.zoo"):
                read(tmp_path, schema)
    flipped = bytearray(whole)
    flipped[block + 100] ^= 1
    path.write_bytes(flipped)
    model = small_model(schema)
    with pytest.raises(zoo.InputError, match=r"part-00000\.zoo: the shard is damaged"):
        model.fit(tmp_path, batch_size=8)
    assert model.steps == model.num_rows == 0


def test_convert_regroups_joins_splits_and_derives_a_label(cli, log, tmp_path):
    flags = {"group": "user_id", "join": "user_id=users.parquet,ad_id=ads.csv", "ignore": "click"}
    flags |= {"label_from": "stars >= 4", "time": "day", "split_at": "2024-03-03,2024-03-04"}
    summary = json.loads(cli("data convert", input="log.csv", output="out", **flags).out)
    assert [summary[part] for part in ("train", "valid", "test")] == [200, 100, 100]
    assert summary["compression_ratio"] > 2
    schema, found = stored(tmp_path / "out/train")
    tables = dict.fromkeys(["user_id", "city_id", "age"], "user_id") | {"brand_id": "ad_id"}
    assert {f.name: f.table for f in schema.features} == tables | {
        "row_id": "main",
        "ad_id": "main",
    }
    rows = log.iloc[found["row_id"].str[0]]
    assert sorted(rows.index) == list(range(200))
    assert np.count_nonzero(np.diff(rows["user_id"])) == 19
    assert all(group.index.is_monotonic_increasing for _, group in rows.groupby("user_id"))
    assert found["label"].tolist() == (rows["stars"] >= 4).tolist()
    assert found["city_id"].tolist() == [[100 + user] if user else [] for user in rows["user_id"]]
    assert found["age"].tolist() == [[user + 0.5 if user else None] for user in rows["user_id"]]
    assert found["brand_id"].tolist() == [[70 + ad] for ad in rows["ad_id"]]

    cli("data convert", input="log.csv", output="again", config="out/_schema.yaml", **flags)
    for part in ("train", "test"):
        one, other = (tmp_path / name / part / "part-00000.zoo" for name in ("out", "again"))
        assert one.read_bytes() == other.read_bytes()


def test_a_model_scores_shards_as_it_scores_their_log(cli, log):
    cli("data convert", input="log.csv", output="out", group="user_id", keep="day,row_id")
    cli("deepctr train", train="out", model_dir="run")
    results = []
    for data in ("out", "log.csv"):
        scores = cli("deepctr predict", model_dir="run", data=data, keep="row_id,day").out
        results.append(pd.read_csv(io.StringIO(scores), index_col="row_id").sort_index())
        results.append(
            json.loads(cli("deepctr eval", model_dir="run", data=data, group="ad_id").out)
        )
    pd.testing.assert_frame_equal(results[0], results[2], atol=1e-6)
    assert results[1] == pytest.approx(results[3], abs=1e-4)
    refused = cli("deepctr predict", model_dir="run", data="out", keep="ad_id", fails=True)
    assert "convert with --keep=ad_id" in refused.err


@pytest.mark.parametrize(
    ("side", "flags", "message"),
    [
        ("ad_id,stars\n1,2", {}, "both have the columns 'stars'. Rename them, or drop the side"),
        ("ad_id,x\n1,a\n2,b\n1.0,c", {}, "side.csv: rows 1 and 3 have the same 'ad_id'"),
        ("ad_id,x\n99,a", {}, "none of its 'ad_id' occurs"),
        ("ad,x\n1,a", {}, "side.csv: no column 'ad_id'"),
        ("ad_id,x\n1,a", {"label_from": "stars"}, "row 2, column 'stars': '2' makes --label_from"),
        ("ad_id,x\n1,a", {"time": "day", "split_at": "2030-01-01"}, "no sample for `test`"),
        ("ad_id,x\n1,a", {"label_from": "stars > avg(stars) OVER ()"}, "cannot contain window"),
        ("ad_id,x\n1,a", {"time": "day", "split_at": "5"}, "as the times are written"),
    ],
)
def test_a_refused_conversion_leaves_nothing(side, flags, message, cli, log, tmp_path):
    (tmp_path / "side.csv").write_text(side)
    before = set(tmp_path.iterdir())
    printed = cli(
        "data convert", input="log.csv", output="out", join="ad_id=side.csv", fails=True, **flags
    )
    assert message in printed.err
    assert set(tmp_path.iterdir()) == before


def test_every_kind_of_feature_survives_regrouping(cli, tmp_path):
    frame, schema = every_kind()
    schema.save(tmp_path / "schema.yaml")
    flags = {"config": tmp_path / "schema.yaml", "group": "user", "output": tmp_path / "out"}
    cli("data convert", input=write_csv(frame, tmp_path / "log.csv"), **flags)
    found, expected = (as_rows(read(data, schema), schema) for data in (tmp_path / "out", frame))
    assert sorted(map(repr, found)) == sorted(map(repr, expected))


@pytest.mark.parametrize(
    ("columns", "condition"),
    [
        ({"a": [2**60, 2**60], "b": [2**60, 2**60 + 1]}, "a = b"),
        ({"a": ["007", "7"]}, "a = '007'"),
        ({"a": ["2024-01-01", None]}, "a IS NOT NULL"),
        ({"a": ["buy", None]}, "coalesce(a = 'buy', false)"),
        ({"a": np.float32([0.7, 0.1])}, "a >= 0.7"),
        ({"a": [1, 1], "b": [1, 0]}, "a and b"),
    ],
)
def test_a_derived_label_sees_the_cells_as_they_are(columns, condition, cli, tmp_path):
    pd.DataFrame(columns | {"id": [1, 2]}).to_parquet(tmp_path / "log")
    cli("data convert", input=tmp_path / "log", output=tmp_path / "out", label_from=condition)
    assert stored(tmp_path / "out")[1].to_dict("list") == {"id": [[1], [2]], "label": [1, 0]}


def test_flags_choose_among_the_features_of_a_config_and_of_side_tables(cli, log, tmp_path):
    def features(output, **flags):
        cli("data convert", input="log.csv", output=output, join="user_id=users.parquet", **flags)
        return [feature.name for feature in zoo.Schema.infer(tmp_path / output).features]

    assert features("a", features="age") == ["user_id", "age"]
    assert features("b", features="ad_id,stars") == ["ad_id", "stars", "city_id", "age"]
    flags = {"config": "b/_schema.yaml", "ignore": "age", "label_from": "stars > 3"}
    assert features("c", **flags) == ["ad_id", "city_id"]
