"""`zoo serve` on a retrieval model: its index, and a second model that ranks."""

import json

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

import zoo
from tests.servers import Client
from tests.support import served_lists, zoo_process
from zoo.artifacts import item_index
from zoo.artifacts.publishing import Publisher
from zoo.generated import view_log
from zoo.serving.service import Service
from zoo.serving.settings import ServeSettings

pytestmark = pytest.mark.slow
VIEWS, ITEMS = view_log(3000, items=4000)
SOME = VIEWS[VIEWS["user"] < 30]


@pytest.fixture
def model():
    events = zoo.Events(VIEWS, "user", "item", "time", items=ITEMS, ignore=["price"])
    model = zoo.models.SASRec(events.schema, embed_size=16, blocks=1, store="flat")
    model.fit(events, epochs=2, verbose=0)
    return model


def test_the_index_finds_the_exact_lists_and_follows_deltas(model, tmp_path, monkeypatch):
    def assert_as_the_model(least=0.95, **options):
        service.watcher.poll()
        served = service.watcher.served
        assert served.model.index

        def call(signature, inputs):
            return service.score(served, signature, {n: one.numpy() for n, one in inputs.items()})

        found, expected = (
            served_lists(call, SOME, 20, **options),
            model.recommend(SOME, 20, **options),
        )
        both = found.merge(expected, on=["user", "item"])
        assert len(found) == len(expected) and len(both) >= least * len(found)
        np.testing.assert_allclose(both["score_x"], both["score_y"], atol=1e-4)
        return found

    monkeypatch.setattr(item_index, "FEWEST_ITEMS", 1000)
    model.publish(tmp_path)
    service = Service(ServeSettings(model=str(tmp_path)))
    first = assert_as_the_model()["item"][0]
    assert_as_the_model(where=["genre!=war"], keep_seen=True)
    assert_as_the_model(1, where=["item=film-1", "item=film-2"])

    genre = ITEMS.set_index("item")["genre"][first]
    moved = "war" if genre != "war" else "music"
    model.describe(items=pd.DataFrame({"item": ["new", first], "genre": [genre, moved]}))
    model.publish(tmp_path, delta=True)
    assert "new" in {*assert_as_the_model(where=["item=new"], least=1)["item"]}
    assert_as_the_model()
    model.fit(VIEWS, epochs=2, verbose=0)
    model.publish(tmp_path, delta=True)
    assert_as_the_model(0.85)
    Publisher(tmp_path).fold()
    assert_as_the_model(0.85)
    assert service.watcher.served.version == 2


def test_one_request_retrieves_and_ranks(model, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    VIEWS[:3000].to_csv("views.csv", index=False)
    ITEMS[1:].to_csv("items.csv", index=False)
    columns = {"user": "user", "item": "item", "time": "time"}
    cli("data sequences", input="views.csv", output="samples", items="items.csv", **columns)
    ranker = zoo.models.DIN(zoo.Schema.infer("samples/train.parquet"), embed_size=4, store="flat")
    ranker.fit("samples/train.parquet", epochs=1, verbose=0)
    ranker.publish("ranker")
    model.publish("served")

    history = ["film-0", "film-8", "film-16"]
    views = pd.DataFrame({"user": 7, "item": history, "time": range(3)})
    table = (
        ITEMS.set_index("item")
        .astype(str)
        .mask(lambda f: f.index.to_series() == "film-0", "<missing>", axis=0)
    )
    found = model.recommend(views, 30)[["user", "item"]].join(table, "item")
    past = {"item": history, **table.loc[history].to_dict("list")}
    found["score"] = ranker.predict(
        found.assign(**{f"history_{n}": [one] * 30 for n, one in past.items()})
    )
    expected = found.sort_values("score", ascending=False)[:5]

    flags = {"model": "served", "ranker": "ranker", "items": "items.csv", "candidates": 30}
    with zoo_process("serve", port=0, rest_api_port=0, **flags) as process:
        try:
            client = Client(json.loads(process.stdout.readline() or process.stderr.read()))
            inputs = {"history": [history], "k": [5], "user": ["7"]}
            answer = client.scores(inputs, signature_name="recommend_ranked")
            assert answer["items"] == [expected["item"].tolist()] and answer["known"] == [3]
            np.testing.assert_allclose(answer["scores"][0], expected["score"], atol=1e-5)
            by_rpc = client.rpc(inputs, signature_name="recommend_ranked")["items"]
            assert tf.make_ndarray(by_rpc).astype(str).tolist() == answer["items"]

            rows = [{"history": [], "k": 2}, {"history": ["unknown", "film-0"], "k": 1}]
            status, answer = client.ask("~:predict", {"instances": rows})
            empty, short = answer["predictions"]
            assert all(empty["items"]) and (short["items"][1], short["known"]) == ("", 1)
            bad = {"history": [[]], "k": [1], "where": [["year=1"]], "keep_seen": [False]}
            status, answer = client.ask("~:predict", {"inputs": bad, "signature_name": "filtered"})
            assert status == 400 and "the items have only item, genre" in answer["error"]
            status, answer = client.ask("~:predict", {"inputs": {"history": [[]], "k": [True]}})
            assert status == 400 and "True is not an integer" in answer["error"]
        finally:
            process.kill()
