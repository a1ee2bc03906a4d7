"""Compressed samples are the same samples, and train the same model."""

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

import zoo
from tests.support import as_rows, read, write_csv

TABLES = ("main", "user", "ad")


def random_samples(seed, size=40):
    """A random schema over three tables. Users come in runs; a shared value sometimes differs."""
    random = np.random.RandomState(seed)
    owners = {"main": np.arange(size), "user": np.sort(random.randint(7, size=size))}
    owners["ad"] = random.randint(4, size=size)
    columns, features = {"y": random.randint(2, size=size)}, []

    def add(name, kind, table, **options):
        features.append(zoo.Feature(name, kind, table, **options))
        rows = np.where(random.random_sample(size) < 0.05, size - 1, owners[table])
        lengths = random.randint(1 if kind == "id" else 0, 2 if kind == "id" else 4, size)
        if kind == "number":
            values = np.where(lengths, random.normal(size=size), np.nan).tolist()
        else:
            values = [random.randint(-1, 6, length).tolist() for length in lengths]
        columns[name] = [values[row][0] if kind == "id" else values[row] for row in rows]
        if "weights" in options:
            columns[options["weights"]] = [[2.0 + one for one in cell] for cell in columns[name]]

    add("item", "id", random.choice(["main", "ad"]))
    add("seen", "sequence", "user", vocabulary="item")
    for number in range(random.randint(2, 7)):
        name = f"f{number}"
        kind, options = [
            ("id", {}),
            ("number", {"buckets": 3}),
            ("number", {}),
            ("ids", {"combiner": "sum", "vocabulary": "item"}),
            ("ids", {"combiner": "sqrtn", "weights": f"w{number}"}),
            ("ids", {"combiner": "concat", "length": 2}),
        ][random.randint(6)]
        add(name, kind, random.choice(TABLES), **options)
    return pd.DataFrame(columns), zoo.Schema(random.permutation(features).tolist(), ["y"])


@pytest.mark.parametrize("seed", range(6))
def test_compression_loses_nothing(seed):
    frame, schema = random_samples(seed)
    flat = as_rows(read(frame, schema.flattened()), schema)
    (whole,) = read(frame, schema)
    assert all(int(table.num_rows) < 30 for table in whole.tables[1:])
    assert as_rows(read(frame, schema, 3), schema) == flat
    shuffled = as_rows(read(frame, schema, 8, shuffle=True), schema)
    assert shuffled != flat
    assert sorted(map(repr, shuffled)) == sorted(map(repr, as_rows([whole], schema)))


@pytest.mark.parametrize(
    ("seed", "model", "settings"),
    [
        (0, "DeepCTR", {"arch": "deepfm", "batch_norm": True}),
        (1, "DeepCTR", {"arch": "dcn_v2"}),
        (2, "DeepCTR", {"arch": "deepfm"}),
        (3, "DeepCTR", {"arch": "wide_deep", "mba": 0.5}),
        (4, "DIN", {"activation": "dice", "softmax": True}),
        (5, "DIN", {"activation": "dice", "softmax": False, "attention_activation": "prelu"}),
        (6, "DIN", {"activation": "prelu", "batch_norm": True}),
        (7, "DIN", {"attention": False, "light_units": [2]}),
        (8, "DIEN", {"auxiliary_weight": 0}),
        (9, "ESMM", {}),
        (10, "MMoE", {"experts": 2, "expert_units": [3]}),
    ],
)
def test_compressed_and_flat_batches_train_alike(seed, model, settings, monkeypatch):
    monkeypatch.setattr("zoo.solvers.adapting._ITEMS_WORTH_SHARING", 0)
    frame, schema = random_samples(seed)
    if model in ("ESMM", "MMoE"):
        frame, schema = frame.assign(z=frame["y"] * (frame.index % 2)), schema.replace(labels="y,z")
    settings = settings | {"embed_size": 3, "hidden_units": [5, 4], "init_scale": 0.5}
    settings |= dict.fromkeys(["optimizer", "sparse_optimizer", "wide_optimizer"], "sgd")
    settings |= {"sparse_learning_rate": 0.02, "wide_learning_rate": 0.02}
    results = []
    for compress in (True, False):
        one = getattr(zoo.models, model)(schema, compress=compress, **settings)
        history = one.fit(frame, batch_size=14, shuffle=False, verbose=0).history
        assert not one.trains_flat
        *dense, keys, rows = one.get_weights()
        results.append([history["loss"], *dense, rows[:, 3:].view(np.float32), one.predict(frame)])
        results[-1] += [keys % 1000, rows[:, :3]]
    for compressed, flat in zip(*results, strict=True):
        np.testing.assert_allclose(compressed, flat, atol=1e-5, rtol=0)


@pytest.mark.parametrize(("items", "trains_flat"), [(3, True), (20, False)])
def test_a_users_samples_stay_together_only_if_they_share_long_lists(items, trains_flat, tmp_path):
    user = np.arange(600) // 6
    frame = pd.DataFrame({"user": user, "likes": [np.arange(items) + one for one in user]})
    frame = frame.assign(ad=frame.index % 7, y=frame.index % 2)
    shared = zoo.Feature("user", table="user"), zoo.Feature("likes", "ids", "user")
    schema = zoo.Schema([zoo.Feature("ad"), *shared], ["y"])
    default, flat = (zoo.models.DeepCTR(schema, compress=one) for one in (True, False))
    for model in (default, flat):
        model.fit(frame, verbose=0)
    assert np.array_equal(default.predict(frame), flat.predict(frame)) == trains_flat
    default.save(tmp_path / "saved")
    assert zoo.load_model(tmp_path / "saved").trains_flat == trains_flat


def test_a_model_that_trained_flat_can_rank(grouped, tmp_path):
    schema = zoo.Schema([zoo.Feature("ad"), zoo.Feature("user", table="user")], ["click"])
    model = zoo.models.DeepCTR(schema, compress=False)
    model.fit(grouped, verbose=0)
    model.export(tmp_path / "export")
    rank = tf.saved_model.load(str(tmp_path / "export")).signatures["rank"]
    scores = rank(user=tf.constant(["3"]), ad=tf.constant(["a", "b"]))["score"]
    expected = model.predict({"user": [3, 3], "ad": ["a", "b"]})[:, 0]
    np.testing.assert_allclose(scores, expected, atol=1e-6)


def test_a_cut_group_has_its_row_in_both_batches():
    schema = zoo.Schema([zoo.Feature("ad"), zoo.Feature("user", table="user")], ["y"])
    batches = read({"ad": range(5), "user": [7, 7, 7, 9, 9], "y": [0] * 5}, schema, 2)
    users = [batch.tables[1] for batch in batches]
    assert [table.lists.values.numpy().tolist() for table in users] == [[7], [7, 9], [9]]
    assert [table.row_of.numpy().tolist() for table in users] == [[0, 0], [0, 1], [0]]


def test_shuffling_moves_groups_and_cuts_only_long_ones():
    users = np.r_[np.arange(800) // 4, [999] * 800]
    schema = zoo.Schema([zoo.Feature("user", table="user")], ["y"])
    batches = read({"user": users, "y": users * 0}, schema, 160, shuffle=True)
    order = np.concatenate(
        [tf.gather(b.tables[1].lists.values, b.tables[1].row_of) for b in batches]
    )
    assert all(np.ptp(np.flatnonzero(order == user)) == 3 for user in range(200))
    assert 0.2 < np.mean(order[:800] == 999) < 0.8


@pytest.fixture
def grouped():
    random, user = np.random.RandomState(0), np.arange(600) // 6
    return pd.DataFrame(
        {
            "user": user,
            "age": user * 0.37,
            "likes": [[one, one + 1, one + 2] for one in user],
            "recent": [[number // 2, 5] for number in range(600)],
            "ad": random.choice(list("abcde"), 600),
            "click": random.randint(2, size=600),
        }
    )


def test_what_a_group_shares_is_detected(grouped, tmp_path):
    for data in (grouped, write_csv(grouped, tmp_path / "log.csv")):
        tables = {f.name: f.table for f in zoo.Schema.infer(data, group="user").features}
        assert tables == dict.fromkeys(["user", "age", "likes"], "user") | {
            "recent": "user_lists",
            "ad": "main",
        }


def test_train_says_how_much_is_shared_and_how_to_regroup(cli, grouped, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_csv(grouped, "grouped.csv")
    write_csv(grouped.sample(frac=1, random_state=0), "mixed.csv")
    printed = cli("deepctr train", train="grouped.csv", group="user", model_dir="a").err
    assert "'user' serves 6.0 samples" in printed and "convert" not in printed
    printed = cli("deepctr train", train="mixed.csv", group="user", model_dir="b").err
    assert "Little is shared" in printed
    cli(printed.split("  zoo ")[1].splitlines()[0])
    assert "'user' serves 6.0 samples" in cli("deepctr train", train="shards", model_dir="c").err
