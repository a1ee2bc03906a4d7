"""`zoo data sequences`, against a plain loop over the events."""

import json

import numpy as np
import pandas as pd
import pytest

import zoo


@pytest.fixture
def events(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    random, size = np.random.RandomState(0), 500
    time = random.randint(40, size=size)  # Many are equal, and new items keep appearing.
    frame = pd.DataFrame({"user_id": random.randint(12, size=size), "time": time})
    frame = frame.assign(item_id=random.randint(30 + 3 * time), stars=random.randint(1, 6, size))
    frame.to_csv("events.csv", index=False)
    items = pd.DataFrame({"item_id": range(1, 200), "shop": [f"s{n % 4}" for n in range(1, 200)]})
    items.to_csv("items.csv", index=False)
    return frame


def parts(names=("train", "test")):
    return [pd.read_parquet(f"out/{name}.parquet") for name in names]


def earlier(events, sample):
    own = events[(events["user_id"] == sample.user_id) & (events["time"] < sample.time)]
    return own.sort_values("time", kind="stable")["item_id"].tolist()


def test_histories_and_negatives_know_only_the_past(cli, events):
    flags = {"time": "time", "items": "items.csv", "max_history": 9, "negatives": 2}
    summary = json.loads(cli("data sequences", input="events.csv", output="out", **flags).out)
    train, test = parts()
    assert summary == {"label_rate": 0.333333, "train": len(train), "test": len(test)}
    assert train["time"].max() < test["time"].min()
    samples = pd.concat([train, test])
    assert samples["label"].value_counts().to_dict() == {1: 500, 0: 1000}
    for sample in samples.itertuples():
        assert list(sample.history_item_id) == earlier(events, sample)[-9:]
        shops = [f"s{item % 4}" if item else "<missing>" for item in sample.history_item_id]
        assert list(sample.history_shop) == shops
        so_far = events[events["time"] <= sample.time]
        met = so_far[so_far["user_id"] == sample.user_id]
        assert sample.item_id in so_far["item_id"].values
        assert (sample.item_id in met["item_id"].values) == sample.label
    assert (
        "holds the test part too" in cli("din train", train="out", model_dir="run", fails=True).err
    )
    refused = cli("data convert", input="out/train.parquet", output="out", fails=True)
    assert "would delete the input" in refused.err
    cli("din train", train="out/train.parquet", model_dir="run")
    assert zoo.load_model("run").histories == ("history_item_id", "history_shop")


def test_with_a_label_histories_hold_the_positives(cli, events):
    flags = {"time": "time", "label_from": "stars > 3", "split_at": "20,30"}
    cli("data sequences", input="events.csv", output="out", **flags)
    found = parts(["train", "valid", "test"])
    assert [(part["time"].min(), part["time"].max()) for part in found] == [
        (0, 19),
        (20, 29),
        (30, 39),
    ]
    samples, liked = pd.concat(found), events[events["stars"] > 3]
    assert (len(samples), samples["label"].sum()) == (500, len(liked))
    for sample in samples.itertuples():
        assert list(sample.history_item_id) == earlier(liked, sample)


@pytest.mark.parametrize(
    ("line", "message"),
    [("1,soon,2,3", "row 501, column 'time': 'soon' is not a time"), (",5,2,3", "needs a user")],
)
def test_a_bad_event_is_named(line, message, cli, events, tmp_path):
    with (tmp_path / "events.csv").open("a") as file:
        file.write(line)
    assert (
        message
        in cli("data sequences", input="events.csv", output="out", time="time", fails=True).err
    )
