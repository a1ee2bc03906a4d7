import contextlib
import json
import os
import re
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from tensorflow_serving.apis import (
    get_model_metadata_pb2,
    get_model_status_pb2,
    model_service_pb2_grpc,
)

import zoo
from tests.servers import COLUMNS, serving
from tests.support import (
    STORED_RUNS,
    every_kind,
    small_model,
    stored_export,
    topic_sentences,
)
from zoo.artifacts.export import Export
from zoo.serving.service import Refusal, Service
from zoo.serving.settings import ServeSettings
from zoo.serving.watcher import Watcher

pytestmark = pytest.mark.slow
FRAME, SCHEMA = every_kind()
SCHEMA = SCHEMA.with_feature("user", table="user").with_feature("seen", table="user")
MISSPELT = {name.replace("price", "prize"): one for name, one in COLUMNS.items()}


def trained():
    model = small_model(SCHEMA, learning_rate=0.05, expire_steps=3)
    model.train_on_batch(FRAME)
    return model


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    model, folder = trained(), tmp_path_factory.mktemp("models") / "served"
    model.publish(folder)
    with serving(folder, max_request_mb=0.1, threads=1, max_waiting=2) as client:
        yield client, model


def test_every_form_scores_as_predict_does(served):
    client, model = served
    expected = model.predict(FRAME[:5])[:, 0]
    rows = json.loads(FRAME[:5].drop(columns="click").to_json(orient="records"))  # Unpadded, null.
    found = [
        client.scores(),
        client.ask("~/versions/1:predict", {"instances": rows})[1]["predictions"],
        client.rpc()["score"].float_val,
        tf.make_ndarray(
            client.rpc(COLUMNS | {"item": FRAME["item"][:5].to_numpy()}, version={"value": 1})[
                "score"
            ]
        ),
    ]
    np.testing.assert_allclose(found, [expected] * 4, atol=1e-6)
    assert client.url.hostname == "127.0.0.1"


def test_one_user_with_many_candidates(served):
    client, model = served
    one_user = COLUMNS | {"user": [2**53 + 1], "seen": [[1, 2]]}
    expected = model.predict(FRAME[:5].assign(user=2**53 + 1, seen=[[1, 2]] * 5))[:, 0]
    np.testing.assert_allclose(client.scores(one_user, signature_name="rank"), expected, atol=1e-6)
    found = client.rpc(one_user, signature_name="rank")["score"].float_val
    np.testing.assert_allclose(found, expected, atol=1e-6)


def test_status_metadata_and_metrics(served):
    client, spec = served[0], {"model_spec": {"name": "served"}}
    assert client.ask("~")[1]["model_version_status"][0]["state"] == "AVAILABLE"
    signatures = client.ask("~/metadata")[1]["metadata"]["signature_def"]["signature_def"]
    assert signatures["rank"]["inputs"]["price"]["dtype"] == "DT_FLOAT"
    described = client.stub.GetModelMetadata(get_model_metadata_pb2.GetModelMetadataRequest(**spec))
    unpacked = get_model_metadata_pb2.SignatureDefMap()
    assert described.metadata["signature_def"].Unpack(unpacked)
    assert set(unpacked.signature_def) == set(signatures)
    stub = model_service_pb2_grpc.ModelServiceStub(client.channel)
    status = stub.GetModelStatus(get_model_status_pb2.GetModelStatusRequest(**spec))
    assert status.model_version_status[0].version == 1
    client.scores()
    assert 'zoo_requests_total{protocol="rest",status="200"}' in client.ask("/metrics")[1]


@pytest.mark.parametrize(
    ("path", "body", "status", "cause"),
    [
        ("~:predict", "{", 400, "not JSON"),
        ("~:predict", "[" * 50_000, 400, "not JSON"),
        ("~:predict", {"examples": []}, 400, "`instances` or `inputs`"),
        ("~:predict", {"instances": [3]}, 400, "expected an object"),
        ("~:predict", {"inputs": {"user": ["a"]}}, 400, "lacks the inputs item"),
        ("~:predict", {"inputs": MISSPELT}, 400, "did you mean 'price'"),
        ("~:predict", {"inputs": COLUMNS | {"price": ["x"] * 5}}, 400, "'x' is not a finite"),
        ("~:predict", {"inputs": COLUMNS | {"user": [1e17] * 5}}, 400, "all its digits"),
        ("~:predict", {"inputs": COLUMNS | {"item": [1]}}, 400, "differ in their number of rows"),
        ("~:predict", {"inputs": COLUMNS | {"strength": [[1] * 9] * 5}}, 400, "one weight per id"),
        ("~:predict", {"inputs": COLUMNS, "signature_name": "rang"}, 400, "did you mean 'rank'"),
        ("~:predict", {"inputs": ["x"], "signature_name": "serving_examples"}, 400, "do not fit"),
        (
            "~:predict",
            {"inputs": COLUMNS | {"seen": [[1] * 999] + [[]] * 999}},
            413,
            "past the limit",
        ),
        ("~:predict", " " * 200_000, 413, "over the limit"),
        ("~/versions/7:predict", {"inputs": COLUMNS}, 404, "version 1 is being served"),
        ("/v1/models/other", None, 404, "this server has 'served'"),
        ("/", None, 404, "POSTed to"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_request_gets_its_cause(path, body, status, cause, served):
    found, answer = served[0].ask(path, body)
    assert (found, cause in answer["error"]) == (status, True), answer


@pytest.mark.parametrize(
    ("change", "spec", "code"),
    [
        ({}, {"name": "other"}, "NOT_FOUND"),
        ({"price": ["x"] * 5}, {}, "INVALID_ARGUMENT"),
        ({"price": [[1.0]] * 5}, {}, "INVALID_ARGUMENT"),
        ({"price": tf.make_tensor_proto(1.0, shape=[10**10])}, {}, "RESOURCE_EXHAUSTED"),
        ({"user": ["x" * 200_000] * 5}, {}, "RESOURCE_EXHAUSTED"),
    ],
)
def test_a_bad_rpc_gets_its_code(change, spec, code, served):
    with pytest.raises(grpc.RpcError) as caught:
        served[0].rpc(COLUMNS | change, **spec)
    assert caught.value.code().name == code


def test_past_its_limit_it_sheds_load_and_then_recovers(tmp_path):
    service = Service(ServeSettings(str(stored_export("skipgram", tmp_path)), max_waiting=2))
    may_end = threading.Event()
    busy = [service.in_turn(may_end.wait) for _ in range(service.capacity)]
    try:
        with pytest.raises(Refusal, match="limit of waiting requests") as refused:
            service.in_turn(int)
    finally:
        may_end.set()
    assert refused.value.status == 503 and all(job.result() for job in busy)
    assert service.in_turn(int, "7").result() == 7


def test_stalled_clients_take_no_place(served):
    client, never = served[0], threading.Event()
    call = client.channel.stream_unary("/tensorflow.serving.PredictionService/Predict")
    with contextlib.ExitStack() as stack:
        stack.callback(never.set)
        connections = [stack.enter_context(client.connect()) for _ in range(20)]
        for connection in connections:
            headers = {"Content-Length": 99_000}
            connection.request("POST", f"{client.url.path}:predict", b" " * 90_000, headers)
            stack.callback(call.future(iter(never.wait, True)).cancel)
        assert connections[0].getresponse().status == 408  # Their bodies fill three places' room.
        assert len(client.scores()) == len(client.rpc()["score"].float_val) == 5


def test_a_list_may_come_as_its_text(served):
    client, weights = served[0], COLUMNS["strength"]
    texts = {
        name: ["|".join(map(str, one)) for one in FRAME[name][:5]] for name in ("seen", "tags")
    }
    others = {name: [json.dumps(one) for one in FRAME[name][:5]] for name in ("strength", "place")}
    wrapped = COLUMNS | {"seen": [[text] for text in texts["seen"]], "strength": weights}
    found = [client.scores(COLUMNS | texts | others), client.scores(wrapped)]
    found.append(client.rpc(COLUMNS | {"seen": texts["seen"]})["score"].float_val)
    np.testing.assert_allclose(found, [client.scores()] * 3, atol=1e-6)


def test_unseen_ids_are_counted_by_feature(served):
    def counts():
        lines = re.findall(r'zoo_(\w+)_total\{feature="item"\} (\S+)', served[0].ask("/metrics")[1])
        return np.array([float(dict(lines).get(name, 0)) for name in ("ids", "unseen_ids")])

    before = counts()
    served[0].scores(COLUMNS | {"item": ["new", "01", None, 1, True]})
    assert (counts() - before).tolist() == [4, 2]


def test_an_export_of_the_first_din_under_onednn_and_large_requests(tmp_path):
    log = pd.read_csv(STORED_RUNS / "log.csv", dtype=str, keep_default_na=False)
    rows = log.drop(columns=["click", "buy"]).astype({"price": float}).to_dict("records")
    with serving(stored_export("din", tmp_path), "env", "TF_ENABLE_ONEDNN_OPTS=1") as client:
        alone = [client.ask("~:predict", {"instances": [row]})[1]["predictions"][0] for row in rows]
        np.testing.assert_allclose(
            alone, pd.read_csv(STORED_RUNS / "din/scores.csv")["score"], atol=1e-5
        )

        def ranking(candidates, history):
            user = {"user": ["u1"], "seen": [["i0", "i1"] * (history // 2)]}
            own = {"item": ["i0", "i1"], "flag": ["1"] * 2, "day": ["1.5"] * 2, "price": [1, 5]}
            inputs = user | {name: cells * (candidates // 2) for name, cells in own.items()}
            return client.ask("~:predict", {"inputs": inputs, "signature_name": "rank"})

        in_slices, at_once = (ranking(count, 10_000)[1]["outputs"] for count in (40, 2))
        np.testing.assert_allclose(in_slices, at_once * 20, atol=1e-6)
        for status, answer in (ranking(500, 10_000), ranking(2, 200_000)):
            assert (status, "past the limit" in answer["error"]) == (413, True)


@pytest.mark.parametrize("kind", ["cross", "examples", "text"])
def test_other_small_requests_for_much_work_are_refused(kind, tmp_path):
    example = tf.train.Example()
    example.features.feature["a"].int64_list.value.extend(range(3000))
    example.features.feature["b"].bytes_list.value.append(b"|".join([b"1"] * 3000))
    signature, inputs = {
        "cross": ("serving_default", {"a": [[b"1"] * 3000], "b": [[b"|".join([b"1"] * 3000)]]}),
        "examples": ("serving_examples", {"examples": [example.SerializeToString()]}),
        "text": ("serving_default", {"text": [b"a" * 200_000]}),
    }[kind]
    if kind == "text":
        stored_export("tagger", tmp_path)
    else:
        schema = zoo.Schema([zoo.Feature(name, "ids") for name in "ab"], ["y"], crosses=["a:b"])
        zoo.models.LogisticRegression(schema).publish(tmp_path / "served")
    service = Service(ServeSettings(str(tmp_path / "served")))
    arrays = {name: np.array(values, object) for name, values in inputs.items()}
    with pytest.raises(Refusal, match="past the limit"):
        service.score(service.watcher.served, signature, arrays)


def test_a_version_that_is_copied_file_by_file(tmp_path):
    model, source, folder = trained(), tmp_path / "source", tmp_path / "served"
    model.publish(source)
    model.train_on_batch(FRAME)
    model.publish(source, delta=True)
    shutil.copytree(source, folder)
    (folder / "2").mkdir()
    shutil.copy(source / "1/saved_model.pb", folder / "2")
    watcher = Watcher(folder, lambda: None)

    def state():
        watcher.poll()
        return watcher.served.version, watcher.served.model.delta, len(watcher.problems)

    assert state() == (1, 1, 1)
    for name, expected in (
        ("variables", (1, 1, 1)),
        ("assets.extra", (2, 0, 0)),
        ("deltas", (2, 1, 0)),
    ):
        shutil.copytree(source / "1" / name, folder / "2" / name)
        assert state() == expected
    manifest = shutil.copytree(folder / "2", folder / "3") / "assets.extra/export.json"
    text, times = manifest.read_text(), (0, 0)
    for content, expected in (("x" * len(text), (2, 1, 1)), (text, (3, 1, 0))):
        manifest.write_text(content)
        os.utime(manifest, times)
        assert state() == expected


def test_under_load_every_answer_is_of_one_whole_update(tmp_path):
    model, folder, done = trained(), tmp_path / "served", threading.Event()
    model.publish(folder)
    states = [model.predict(FRAME[:5])[:, 0]]

    def keep_asking(ask):
        answers = []
        while not done.wait(0.02):
            answers.append(list(ask()))
        return answers

    with serving(folder) as client, ThreadPoolExecutor() as pool:
        ways = [client.scores, lambda: client.rpc()["score"].float_val]
        asking = [pool.submit(keep_asking, way) for way in ways]
        try:
            for update in range(1, 11):
                model.train_on_batch(FRAME[update * 9 :][:9])
                states.append(model.predict(FRAME[:5])[:, 0])
                model.publish(folder, delta=update != 6)
                wanted = (1, update) if update < 6 else (2, update - 6)
                client.wait_for(
                    lambda health, wanted=wanted: (health["version"], health["delta"]) == wanted
                )
        finally:
            done.set()
        for answers in (one.result() for one in asking):
            gaps = abs(np.array(answers)[:, None] - states).max(axis=2)
            assert gaps.min(axis=1).max() < 1e-6
            assert (np.diff(gaps.argmin(axis=1)) >= 0).all()
            assert len(set(gaps.argmin(axis=1))) > 7


def test_a_bad_update_leaves_the_model_as_it_was(tmp_path):
    model, source, folder = trained(), tmp_path / "source", tmp_path / "served"
    model.publish(source)
    shutil.copytree(source, folder)
    deltas = []
    for _ in range(3):
        model.train_on_batch(FRAME)
        deltas.append(model.publish(source, delta=True).read_bytes())
    path_of = Export(folder / "1").delta_path
    path_of(1).parent.mkdir()
    with serving(folder) as client:
        path_of(1).write_bytes(deltas[0])
        client.wait_for(lambda health: health["delta"] == 1)
        before = client.scores()
        harms = {
            "missing": (3, deltas[2]),
            "a copy": (2, deltas[0]),
            "damaged": (2, deltas[1][:-99]),
        }
        for cause, (number, content) in harms.items():
            path_of(number).write_bytes(content)
            client.wait_for(lambda health, cause=cause: cause in str(health["refused"]))
            assert (client.scores(), client.model) == (before, "1.1")
        (folder / "2").mkdir()
        (folder / "2/saved_model.pb").write_text("not a graph")
        client.wait_for(lambda health: "does not load" in str(health["refused"]))
        path_of(2).write_bytes(deltas[1])
        client.wait_for(lambda health: health["delta"] == 3)
        np.testing.assert_allclose(client.scores(), model.predict(FRAME[:5])[:, 0], atol=1e-6)

        vectors = zoo.models.SkipGram(embed_size=8)
        vectors.fit(topic_sentences(500), verbose=0)
        vectors.publish(folder)
        assert client.wait_for(lambda health: health["version"] == 3)["refused"] == []
        asked = {"token": ["a:100"], "k": 2, "type": ""}
        expected = vectors.similar("a:100", 2)["token"].tolist()
        assert client.scores(asked, signature_name="top_k")["tokens"] == [expected]
        found = client.rpc(asked, signature_name="top_k")["tokens"].string_val
        assert [token.decode() for token in found] == expected
