"""`--follow` on librdkafka's mock cluster."""

import contextlib
import ctypes
import json
import shutil
import time

import pandas as pd
import pytest

import zoo
from benchmarks.mock_kafka import MockKafka
from benchmarks.stream import id_counts
from tests.support import as_example, assert_same_model, records_of
from zoo.core.errors import Stopped
from zoo.data import kafka
from zoo.runs import follow_topic
from zoo.runs.checkpoints import KeepCheckpoints

pytestmark = pytest.mark.slow
LOG = pd.DataFrame({"user_id": [n * n % 53 for n in range(900)], "click": [0, 0, 1] * 300})
MESSAGES = {
    "json": lambda row: json.dumps(row, indent=1),
    "example": as_example,
    "csv": lambda row: "{user_id},{click}\n".format(**row),
}


@pytest.fixture
def broker(monkeypatch):
    monkeypatch.setattr(follow_topic, "_PASS_SECONDS", 0.3)
    with contextlib.closing(MockKafka(3)) as mock:
        yield mock


@pytest.fixture
def follow(cli, broker, tmp_path):
    def run(name="run", **flags):
        flags = {"train": broker.url, "settle_seconds": 0.3, "idle_seconds": 0.3} | flags
        return cli("lr train --follow", model_dir=tmp_path / name, batch_size=100, **flags)

    return run


@pytest.mark.parametrize("form", MESSAGES)
def test_each_good_message_is_trained_on_once(form, broker, follow, tmp_path):
    messages, flags = [*map(MESSAGES[form], records_of(LOG))], {"columns": "user_id,click"}
    broker.produce([b"\x1f\x8b\0 odd", None], 1)
    broker.produce(messages[:600])
    assert "partition 1, offset 0: " in follow(fails=True, **flags).err
    assert "1 bad rows are skipped" in follow(max_bad_rows=1, **flags).err
    broker.produce(messages[600:])
    *passes, summary = map(json.loads, follow(**flags).out.splitlines())
    assert (sum(one["samples"] for one in passes), passes[-1]["lag"]) == (300, 0)
    assert summary["samples"] == 900
    assert id_counts(tmp_path / "run", "user_id") == LOG["user_id"].value_counts().to_dict()


def test_a_run_stopped_within_a_pass_goes_on_exactly(broker, follow, tmp_path, monkeypatch):
    broker.produce(json.dumps(row | {"stars": 5 * row["click"]}) for row in records_of(LOG))
    flags = {"label_from": "stars > 3", "ignore": "click"}
    follow("unbroken", **flags)
    usual = KeepCheckpoints.on_train_batch_end

    def dying(self, batch, logs):
        if self.model.steps == 6:
            raise Stopped(-127)  # So that it exits with 1.
        usual(self, batch, logs)

    with monkeypatch.context() as patch:
        patch.setattr(KeepCheckpoints, "on_train_batch_end", dying)
        follow(checkpoint_steps=4, fails=True, **flags)
    assert "Resuming from step 4" in follow(**flags).err
    assert_same_model(*(zoo.load_model(tmp_path / name) for name in ("run", "unbroken")))
    broker.produce([json.dumps({"user_id": 1, "stars": 1})] * 50)
    assert (
        json.loads(follow("next", init_checkpoint=tmp_path / "run").out.splitlines()[-1])["samples"]
        == 50
    )


def polled(topic, until):
    found, deadline = [], time.monotonic() + 60
    while not until(found):
        assert time.monotonic() < deadline
        found += topic.poll()
    return sorted(one.value for one in found)


def test_new_partitions_an_outage_and_expired_offsets(broker, caplog, monkeypatch):
    monkeypatch.setattr(kafka, "_SECONDS_BETWEEN_LOOKS", 0.2)
    monkeypatch.setattr(kafka, "_ANSWER_SECONDS", 1)
    monkeypatch.setattr(kafka.log, "handlers", [caplog.handler])
    broker.produce([b"a", b"b", b"c", b"d", b"e", b"f"])
    broker.call("partition_delete_records", b"clicks", 0, ctypes.c_int64(1), None)
    with contextlib.closing(kafka.Topic(broker.url)) as topic:
        topic.go_to({0: 0, 1: 1})  # As of a time when there were two partitions.
        assert polled(topic, lambda found: len(found) >= 4) == [b"c", b"d", b"e", b"f"]
        assert "partition 0: the messages from offset 0 to 0 expired" in caplog.text
        broker.call("broker_set_down", 1)
        polled(topic, lambda _: topic.is_away)
        assert not topic.is_drained()
        broker.call("broker_set_up", 1)
        broker.produce([b"g"])
        assert polled(topic, bool) == [b"g"]
        topic.go_to({0: 99, 1: 2, 2: 2})
        with pytest.raises(zoo.InputError, match="ends at offset 3, and this run has read to 99"):
            polled(topic, bool)


def test_mistakes_are_named(cli, broker, follow, tmp_path, monkeypatch):
    assert "needs --follow" in cli("lr train", train=broker.url, model_dir="x", fails=True).err
    assert "no message has arrived" in follow(fails=True).err
    (config := tmp_path / "client").write_text("# TLS\nsecurity.protocol = ssl\nsecret\n")
    said = follow(kafka_config=config, fails=True).err
    assert "client, line 3" in said and "secret" not in said
    config.write_text("security.protocol = ssl\n")
    monkeypatch.setattr(kafka, "_FIRST_ANSWER_SECONDS", 1)
    assert "--kafka_config for TLS" in follow(kafka_config=config, fails=True).err


def summary_of(done):
    return json.loads(done.out.splitlines()[-1])


def test_a_run_from_a_checkpoint_within_a_pass_leaves_no_message_out(broker, follow, tmp_path):
    broker.produce(map(json.dumps, records_of(LOG)))
    follow(checkpoint_steps=2, keep_checkpoints=9)
    again = follow("next", init_checkpoint=tmp_path / "run/checkpoints/step-2")
    assert summary_of(again)["samples"] == 900


def test_a_start_at_the_end_outlives_a_kill_before_any_checkpoint(
    broker, follow, tmp_path, monkeypatch
):
    def producing(*arguments):
        broker.produce(waiting.pop() if waiting else [])
        return gather(*arguments)

    (config := tmp_path / "client").write_text("auto.offset.reset=latest\n")
    messages, gather = [*map(json.dumps, records_of(LOG))], follow_topic.Subscription.gather
    broker.produce(messages[:200])
    waiting = [messages[200:]]
    monkeypatch.setattr(follow_topic.Subscription, "gather", producing)
    follow(kafka_config=config)
    shutil.rmtree(tmp_path / "run/checkpoints")
    assert summary_of(follow(kafka_config=config))["samples"] == 700


@pytest.mark.filterwarnings("ignore:.*has a row for")
def test_each_pass_has_the_latest_side_table_and_skips_what_has_no_label(
    broker, follow, tmp_path, monkeypatch
):
    def with_a_second_pass(*arguments):
        end_pass(*arguments)
        if later:
            users.write_text("user_id,city\n1,10\n2,20\n")
            broker.produce(later.pop())

    (users := tmp_path / "users.csv").write_text("user_id,city\n1,10\n")
    broker.produce(json.dumps({"user_id": 1, "stars": n % 5}) for n in range(100))
    later = [[json.dumps({"user_id": 2, "stars": one}) for one in (1, 5, "five", 2)]]
    end_pass = follow_topic.FollowedTopic.end_pass
    monkeypatch.setattr(follow_topic.FollowedTopic, "end_pass", with_a_second_pass)
    (config := tmp_path / "config.yaml").write_text(
        "schema: {labels: [label], features: [{name: city, kind: id, join: user_id}]}"
    )
    flags = {"label_from": "stars > 3", "join": f"user_id={users}", "config": config}
    said = follow(max_bad_rows=1, **flags).err
    assert "1 bad rows are skipped" in said and ", offset " in said
    assert id_counts(tmp_path / "run", "city") == {10: 100, 20: 3}
