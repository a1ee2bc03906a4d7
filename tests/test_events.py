"""Event logs, their windows, and the tree of items."""

import struct

import numpy as np
import pandas as pd
import pytest

import zoo
from zoo.data.events.log import NAME
from zoo.data.events.sorting import read_log
from zoo.data.events.windows import Windows
from zoo.data.inputs import open_source
from zoo.data.units import Order
from zoo.vectors.tree import Tree, assigned
from zoo.vectors.xdl_tree import read_xdl_tree


def log_of(data):
    return read_log(open_source(data), ["user", "item", "time"])


def histories(log):
    pairs = zip(log.users[NAME].to_pylist(), *log.of_users, strict=True)
    return {name.decode(): log.events["item"][a:b].tolist() for name, a, b in pairs}


def random_events(size=400):
    random = np.random.RandomState(0)
    user, item, time = (random.randint(most, size=size) for most in (9, 50, 30))
    return pd.DataFrame({"user": [f"u{one**2 // 9}" for one in user], "item": item, "time": time})


@pytest.mark.parametrize(
    "spell",
    [
        lambda time: time + 2**62,
        lambda time: (time - 15) / 4,
        lambda time: pd.Timestamp("2026-01-01") + pd.to_timedelta(time, "h"),
    ],
)
def test_a_log_is_sorted_by_time_and_ties_keep_their_order(spell, tmp_path):
    frame = random_events()
    expected = frame.sort_values("time", kind="stable").groupby("user")["item"].agg(list).to_dict()
    frame.assign(time=spell(frame["time"])).to_csv(tmp_path / "log.csv", index=False)
    log = log_of(tmp_path / "log.csv")
    assert histories(log) == expected
    assert log.counts.tolist() == frame["item"].value_counts().sort_index().tolist()
    assert histories(log.without_last()) == {user: own[:-1] for user, own in expected.items()}
    assert log.without_last().counts.sum() == len(frame) - len(expected)


def test_later_events_follow_the_earlier_whether_or_not_they_repeat_them():
    frame = random_events().drop_duplicates(["user", "item"]).sort_values("time", kind="stable")
    whole, early = histories(log_of(frame)), log_of(frame[:150])
    assert histories(log_of(frame).after(early)) == whole
    assert histories(log_of(frame[150:]).after(early)).items() <= whole.items()


def test_windows_hold_each_event_once():
    log = log_of(random_events())
    windows = Windows(log, 7, 50, Order(shuffle=True), 0)
    batches = [windows.batch(number) for number in range(len(windows))]
    assert sorted(np.concatenate([own.places for own, _, _ in batches])) == list(range(400))
    for own, users, _ in batches:
        assert 0 < own.lengths.min() <= own.lengths.max() <= 7 and abs(own.lengths.sum() - 50) < 7
        for edge in (own.begins, own.ends - 1):
            assert (log.user_ids[np.searchsorted(log.of_users.ends, edge, "right")] == users).all()


def test_a_tree_keeps_clusters_together_and_grows():
    random, cluster = np.random.RandomState(0), np.arange(61) % 4
    corners = np.array([[3, 1, 0], [3, -1, 0], [-3, 0, 1], [-3, 0, -1]], "f4")
    vectors = corners[cluster] + random.normal(0, 0.02, [61, 3]).astype("f4")
    tree = Tree.clustered(np.arange(32), vectors[:32], seed=0)
    assert sorted(tree.leaves) == list(range(32))
    grown = tree.with_items(np.arange(61), vectors)
    assert (grown.depth, len({*grown.leaves})) == (6, 61)
    assert (grown.leaves[:32] == 2 * tree.leaves).all()
    assert pd.Series(tree.leaves >> 3).groupby(cluster[:32]).nunique().tolist() == [1] * 4
    assert np.mean(grown.leaves[32:] >> 4 == tree.leaves[cluster[32:]] >> 3) > 0.6


def test_items_get_the_nodes_that_they_gain_most_at_in_equal_shares():
    worth = np.array([[9, 0, 0, 0], [5, 4, 0, 0], [3, 0, 0, 2], [0, 0, 7, 1]], float)
    assert assigned(np.ones(4, int), worth).tolist() == [4, 5, 7, 6]


def test_a_tree_file_of_xdl_is_read(tmp_path):
    def field(number, value):
        if isinstance(value, int):
            return bytes([number << 3, value])
        return bytes([number << 3 | 2, len(value)]) + value

    def record(key, value):
        return struct.pack("<i", len(body := field(1, key) + field(2, value))) + body

    key = b"Part_" + (1).to_bytes(8, "big")
    leaves = [field(2, field(1, id) + field(2, code)) for id, code in [(30, 3), (10, 4), (20, 5)]]
    node = record((3).to_bytes(8, "big"), field(1, 30))
    path, body = tmp_path / "tree.pb", node + record(key, field(1, key) + b"".join(leaves))
    path.write_bytes(body + record(b".tree_meta", field(1, 3) + field(2, key)))
    tree = read_xdl_tree(path)
    assert (tree.ids.tolist(), tree.leaves.tolist(), tree.depth) == ([10, 20, 30], [1, 2, 0], 2)

    frame = pd.DataFrame({"user": [1, 1, 1, 2, 2, 2], "item": [10, 20, 30, 30, 40, 10]})
    events = zoo.Events(frame.assign(time=range(6)), "user", "item", "time")
    model = zoo.models.TDM(events.schema, tree=path, embed_size=4, store="flat")
    model.fit(events, epochs=1, verbose=0)
    assert model.tree.leaves.tolist() == [1, 2, 0, 3]

    path.write_bytes(body)
    with pytest.raises(zoo.InputError, match="cut short"):
        read_xdl_tree(path)
