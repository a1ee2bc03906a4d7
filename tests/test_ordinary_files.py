"""Files that need no glue: no header, named classes, derived labels, side tables and weights."""

import io
import json

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from sklearn.datasets import dump_svmlight_file
from sklearn.metrics import roc_auc_score

import zoo
from tests.support import (
    as_example,
    as_request,
    as_rows,
    every_kind,
    labelled_log,
    read,
    small_model,
    write_csv,
)
from zoo.data.inputs import open_source
from zoo.data.label_rules import LabelRule
from zoo.data.options import label_conditions
from zoo.data.targets import Target

ONE_OF_MANY = Target("colour", positive="red")


@pytest.fixture
def log(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame = labelled_log(600)[["item", "user", "visits", "colour"]]
    frame.to_csv("log.csv", index=False)
    return frame


def scores(cli, model, **flags):
    return pd.read_csv(io.StringIO(cli(f"{model} predict", model_dir="run", **flags).out))["score"]


def test_a_file_without_a_header_and_with_named_classes(cli, log, tmp_path):
    log["colour"] = np.where(log["colour"] == "red", ">50K", "<=50K")
    (tmp_path / "log.data").write_text(log.to_csv(index=False, header=False).replace(",", ", "))
    (tmp_path / "names").write_text("\n".join(log.columns))
    flags = {"train": "log.data", "model_dir": "run", "label": "colour"}
    assert "seems to have no header" in cli("lr train", fails=True, **flags).err
    assert (
        "4 cells, and --columns names 2" in cli("lr train", fails=True, columns="a,b", **flags).err
    )
    assert "--positive" in cli("lr train", fails=True, columns="names", **flags).err
    assert (
        "did you mean '>50K'"
        in cli("lr train", fails=True, columns="names", positive=">50", **flags).err
    )
    cli("lr train", columns="names", positive=">50K", **flags)
    found = json.loads(cli("lr eval", model_dir="run", data="log.data").out)
    auc = roc_auc_score(log["colour"] == ">50K", scores(cli, "lr", data="log.csv"))
    assert (found["samples"], found["auc"]) == (600, pytest.approx(auc)) and auc > 0.8
    log.assign(colour=log["colour"] + ".").to_csv("dotted.csv", index=False)
    refusal = cli("lr eval", model_dir="run", data="dotted.csv", fails=True).err
    assert "line 2" in refusal and "none of the label's classes" in refusal


def test_one_class_against_the_rest_in_every_kind_of_data(log):
    schema = zoo.Schema.infer(log, "colour", positive="red")
    tensors = tf.data.Dataset.from_tensor_slices(log.to_dict("list")).batch(999)
    for data in (log, "log.csv", tensors):
        assert [row["colour"] for row in as_rows(read(data, schema), schema)] == list(
            log["colour"] == "red"
        )


def test_conditions_are_named_as_in_sql():
    text = "a IN (1, 2); cast(b AS INT) > 0 AS y, c = 'x, y'"
    found = label_conditions(text, ["x", "y", "z"])
    assert found == {"x": "a IN (1, 2)", "y": "cast(b AS INT) > 0", "z": "c = 'x, y'"}
    with pytest.raises(zoo.InputError, match="a condition for each --label"):
        label_conditions("a > 0", ["x", "y"])


def test_labels_are_derived_in_training_and_again_in_evaluation(cli, log):
    rules = "visits > 2 AS busy, colour = 'red' AS red"
    words = {"train": "log.csv", "model_dir": "run", "label_from": rules, "epochs": 1}
    assert "--label_from reads 'colour', 'visits'" in cli("mmoe train", **words).err
    found = json.loads(cli("mmoe eval", model_dir="run", data="log.csv").out)
    log[["item", "user"]].to_csv("bare.csv", index=False)
    scored = pd.read_csv(io.StringIO(cli("mmoe predict", model_dir="run", data="bare.csv").out))
    assert found["busy/auc"] == pytest.approx(roc_auc_score(log["visits"] > 2, scored["score"]))
    assert found["red/auc"] == pytest.approx(
        roc_auc_score(log["colour"] == "red", scored["score_red"])
    )


def test_convert_mixes_derived_and_named_labels(cli, log):
    flags = {"label": "colour,busy", "positive": "colour:red", "label_from": "visits > 2 AS busy"}
    cli("data convert", input="log.csv", output="out", **flags)
    labels = np.concatenate([one.labels for one in read("out", zoo.Schema.infer("out"))])
    np.testing.assert_array_equal(labels.T, [log["colour"] == "red", log["visits"] > 2])


def test_a_libfm_files_positions_are_fields(tmp_path):
    (path := tmp_path / "a").write_text("1 3:1 900:1 950:0.5\n0 4:1 901:1\n")
    for files, names in (
        (zoo.Files(path, "libfm"), ["field_0", "field_1"]),
        (zoo.Files(path, columns="user,item"), ["user", "item"]),
    ):
        schema = zoo.Schema.infer(files)
        found = pd.DataFrame(as_rows(read(files, schema), schema)).to_dict("list")
        assert [found[name] for name in names] == [[[3], [4]], [[900], [901]]]
        assert (found["field_2"], found["field_2_weights"]) == ([[950], []], [[0.5], []])


def test_libsvm_with_labels_1_and_2_and_a_weight_file(tmp_path):
    random = np.random.RandomState(0)
    labels, weights = random.randint(1, 3, 30_000), random.randint(9, size=30_000) / 4
    rows = np.column_stack([1 + np.arange(len(labels)), np.ones(len(labels))])
    dump_svmlight_file(rows, labels, path := str(tmp_path / "a"), comment="no sample")
    np.savetxt(f"{path}.weight", weights)
    (batch,) = read(tmp_path, schema := zoo.Schema.infer(path), 10**6, shuffle=True)
    order = batch.tables[0].lists.weights.numpy()[::2].astype(int) - 1
    np.testing.assert_array_equal(batch.labels[:, 0], labels[order] == 2)
    np.testing.assert_array_equal(batch.weights, weights[order])
    np.savetxt(f"{path}.weight", weights[1:])
    with pytest.raises(zoo.InputError, match=r"has 29,999 weights, but .* has 30,000 samples"):
        read(path, schema)
    (tmp_path / "a.weight").write_text("1\n\n-2\n")
    with pytest.raises(zoo.InputError, match="weight, line 3: '-2' is not a sample weight"):
        read(path, schema)


@pytest.fixture
def tables(tmp_path):
    """A log, its side tables, and what pandas makes of them. Some keys have no row."""
    random, (people, schema) = np.random.RandomState(1), every_kind(40)
    people = people.drop(columns=["item", "click"]).assign(person=range(40))
    log = pd.DataFrame(
        {"person": np.sort(random.randint(44, size=300)), "item": random.randint(6, size=300)}
    )
    log["click"] = (log["person"] + log["item"]) % 2
    items = pd.DataFrame({"item": range(6), "brand": [*"aabbcc"], "click": 9})
    items.to_parquet(tmp_path / "items")
    join = {"person": write_csv(people, tmp_path / "people"), "item": tmp_path / "items"}
    merged = log.merge(people, how="left").merge(items.drop(columns="click"), how="left")
    for name in ("seen", "tags", "strength", "place"):
        merged[name] = [cell if isinstance(cell, list) else [] for cell in merged[name]]
    features = [f if f.name == "item" else f.replace(table="person") for f in schema.features]
    schema = schema.replace(features=[*features, zoo.Feature("brand")])
    return zoo.Files(write_csv(log, tmp_path / "log"), join=join), merged, schema


def test_side_tables_join_as_pandas_merges(tables):
    files, merged, schema = tables
    with pytest.warns(UserWarning, match="has a row for 9.% of the 'person'"):
        assert as_rows(read(files, schema), schema) == as_rows(read(merged, schema), schema)
    keys = {one.name: one.join for one in zoo.Schema.infer(files, "click").features}
    assert (keys["person"], keys["price"], keys["brand"]) == (None, "person", "item")
    assert "item.click" not in keys and "item.click" in open_source(files).sample()
    files.join["person"].write_text("person,a\n1,x\n1.0,y\n")
    with pytest.raises(zoo.InputError, match="rows 1 and 2 have the same 'person'"):
        zoo.Schema.infer(files, "click")


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*has a row for")
def test_an_export_with_side_tables_takes_only_the_keys(tables, tmp_path):
    files, merged, schema = tables
    (model := small_model(schema)).fit(files, epochs=1, verbose=0)
    model.export(tmp_path / "export", join=files.join)
    signatures, wanted = (
        tf.saved_model.load(tmp_path / "export").signatures,
        model.predict(merged)[:, 0],
    )
    keys = {name: merged[name].astype(str).tolist() for name in ("person", "item")}
    mine = merged["person"] == merged["person"][0]
    requests = {
        "serving_default": keys,
        "serving_columns": as_request(merged) | {"brand": merged["brand"].tolist()},
        "serving_examples": {"examples": [*map(as_example, merged[[*keys]].to_dict("records"))]},
        "rank": {"person": keys["person"][:1], "item": keys["item"][: mine.sum()]},
    }
    for name, request in requests.items():
        found = signatures[name](**{n: tf.constant(one) for n, one in request.items()})["score"]
        np.testing.assert_allclose(found, wanted[mine] if name == "rank" else wanted, atol=1e-5)


@pytest.mark.slow
def test_a_run_remembers_its_side_tables(cli, log, tmp_path):
    pd.DataFrame({"item": range(12), "kind": [*"abc"] * 4}).to_csv("items.csv", index=False)
    flags = {
        "label": "colour",
        "positive": "red",
        "join": "item=items.csv",
        "features": "kind,user",
    }
    cli("lr train", train="log.csv", model_dir="run", publish="served", **flags)
    assert {
        *json.loads(cli("lr eval", model_dir="run", data="log.csv", slice="kind").out)["slices"]
    } == {*"abc"}
    served = pd.read_csv(io.StringIO(cli("lr predict", model_dir="served", data="log.csv").out))
    np.testing.assert_allclose(served["score"], scores(cli, "lr", data="log.csv"), atol=1e-5)
    assert "deltas/000001" in cli("lr export --delta", model_dir="run", publish="served").err
    pd.DataFrame({"item": range(12), "kind": "a"}).to_csv("items.csv", index=False)
    assert "served/2" in cli("lr export --delta", model_dir="run", publish="served").err
    assert (
        "different run"
        in cli("lr train", train="log.csv", model_dir="run", fails=True, **flags).err
    )


def test_a_feature_stays_with_its_side_table(tmp_path):
    log = pd.DataFrame({"user": [1, 2] * 2, "shop": [1, 1, 2, 2], "y": [0, 1] * 2})
    users, shops = (
        write_csv(pd.DataFrame({key: [1, 2], "city": cities}), tmp_path / key)
        for key, cities in {"user": [11, 12], "shop": [21, 22]}.items()
    )
    schema = zoo.Schema([zoo.Feature("city", join="user")], ["y"])
    for frame, join in (
        (log, {"shop": shops, "user": users}),
        (log.assign(city=30), {"user": users}),
    ):
        files = zoo.Files(write_csv(frame, tmp_path / "log"), join=join)
        assert [row["city"] for row in as_rows(read(files, schema), schema)] == [[11], [12]] * 2
    with pytest.raises(zoo.InputError, match="takes it from the side table of 'user'"):
        read(zoo.Files(write_csv(log, tmp_path / "log"), join={"shop": shops}), schema)


def labels_of(files, schema=None):
    schema = schema or zoo.Schema([zoo.Feature("id")], ["label"])
    return [row[schema.labels[0]] for row in as_rows(read(files, schema), schema)]


def test_conditions_on_booleans_times_and_empty_columns_in_every_format(tmp_path):
    days = pd.to_datetime(["2024-01-01", "2024-01-02", "2024-02-03"])
    frame = pd.DataFrame({"id": range(3), "ok": [True, False, True], "at": days, "price": ""})
    frame.to_csv(tmp_path / "csv", index=False)
    frame.to_parquet(tmp_path / "parquet")
    frame.to_json(tmp_path / "jsonl", orient="records", lines=True, date_format="iso")
    for condition, expected in {
        "ok": [1, 0, 1],
        "ok = 'true' AND coalesce(price > 0, true)": [1, 0, 1],
        "\"at\" = '2024-01-02'": [0, 1, 0],
        "\"at\" LIKE '2024-01%'": [1, 1, 0],
        "ok = 'true' AND \"at\" LIKE '2024-01%'": [1, 0, 0],
    }.items():
        for path in tmp_path.iterdir():
            assert labels_of(zoo.Files(path, label_from=condition)) == expected, (path, condition)


def test_an_odd_cell_among_booleans_is_text():
    sample, later = pd.DataFrame({"ok": [True, False]}), pd.DataFrame({"ok": [b"TRUE", b"maybe"]})
    assert LabelRule("ok = 'true'", sample).labels(later).tolist() == [1, 0]
    with pytest.raises(zoo.InputError, match="row 1, column 'ok': 'maybe' is unlike"):
        LabelRule("ok", sample).labels(later)


def test_derived_labels_do_not_turn_a_history_into_the_samples(tmp_path):
    history = [[{"click": 1}] * size for size in (0, 3, 2)]
    frame = pd.DataFrame({"id": range(3), "stars": [5, 1, 4], "history": history})
    frame.to_parquet(tmp_path / "log")
    assert labels_of(zoo.Files(tmp_path / "log", label_from="stars > 3")) == [1, 0, 1]


def test_later_data_must_spell_the_positive_class_alike(cli, log):
    schema = zoo.Schema([zoo.Feature("item")], ["colour"], targets=[ONE_OF_MANY])
    with pytest.raises(zoo.InputError, match="both 'red' and 'Red'"):
        read(log.replace("red", "Red"), schema)
    with pytest.raises(zoo.InputError, match="'red' is the --positive one"):
        read(log.assign(colour=log["item"] % 2), schema)
    cli("data convert", input="log.csv", output="out", label="colour", positive="red")
    assert sum(labels_of("out", zoo.Schema.infer("out"))) == (log["colour"] == "red").sum()


def test_named_columns_keep_a_weight_file_and_allow_a_wider_header(tmp_path):
    (path := tmp_path / "a").write_text("1 3:1 900:1\n0 4:1 901:1\n")
    (tmp_path / "a.weight").write_text("2\n0.5\n")
    (batch,) = read(files := zoo.Files(path, columns="user,item"), zoo.Schema.infer(files))
    assert batch.weights.numpy().tolist() == [2, 0.5]
    path.write_text("id,label,a,b,c\n7,1,0,0,0\n")
    assert labels_of(zoo.Files(path, columns="id,label")) == [1]
