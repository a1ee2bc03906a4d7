import contextlib
import http.client
import json
import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import grpc
import numpy as np
import pytest
import tensorflow as tf
from tensorflow_serving.apis import (
    get_model_metadata_pb2,
    get_model_status_pb2,
    model_service_pb2_grpc,
    predict_pb2,
    prediction_service_pb2_grpc,
)

import zoo
from tests.support import as_request, every_kind, small_model, topic_sentences, zoo_process
from zoo.artifacts.export import Export

FRAME, SCHEMA = every_kind()
SCHEMA = SCHEMA.with_feature("user", table="user").with_feature("seen", table="user")
COLUMNS = as_request(FRAME[:5])


class Client:
    def __init__(self, addresses):
        self.url = urlsplit(addresses["rest"])
        self.channel = grpc.insecure_channel(addresses["grpc"], [("grpc.enable_http_proxy", 0)])
        self.stub = prediction_service_pb2_grpc.PredictionServiceStub(self.channel)

    def connect(self):
        return contextlib.closing(http.client.HTTPConnection(self.url.netloc, timeout=60))

    def ask(self, path, body=None):
        """`~` stands for the model's own path."""
        body = json.dumps(body) if isinstance(body, dict) else body
        with self.connect() as connection:
            connection.request("POST" if body else "GET", path.replace("~", self.url.path), body)
            response = connection.getresponse()
            text, self.model = response.read().decode(), response.getheader("Zoo-Model")
        return response.status, json.loads(text) if text.startswith("{") else text

    def scores(self, columns=COLUMNS, **more):
        status, answer = self.ask("~:predict", {"inputs": columns, **more})
        assert status == 200, answer
        return answer["outputs"]

    def rpc(self, columns=COLUMNS, **spec):
        request = predict_pb2.PredictRequest(model_spec={"name": "served"} | spec)
        for name, values in columns.items():
            proto = values if hasattr(values, "tensor_shape") else tf.make_tensor_proto(values)
            request.inputs[name].CopyFrom(proto)
        return self.stub.Predict(request, 60).outputs

    def wait_for(self, holds):
        deadline = time.monotonic() + 60
        while not holds(health := self.ask("/health")[1]):
            assert time.monotonic() < deadline, health
            time.sleep(0.02)
        return health


@contextlib.contextmanager
def serving(folder, **flags):
    with zoo_process(
        "serve", model=folder, port=0, rest_api_port=0, poll_seconds=0.02, **flags
    ) as process:
        try:
            ready = process.stdout.readline()
            assert ready, process.stderr.read()
            yield Client(json.loads(ready))
        finally:
            process.terminate()
            said = process.communicate(timeout=30)[1]
    assert process.returncode == 0, said
    assert "Traceback" not in said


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
        ("~:predict", {"inputs": COLUMNS | {"prize": [1]}}, 400, "did you mean 'price'"),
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


def test_past_its_limit_it_sheds_load_and_then_recovers(served):
    client = served[0]
    with contextlib.ExitStack() as stack:
        for _ in range(3):  # Requests whose bodies are still to come take all the places.
            connection = stack.enter_context(client.connect())
            connection.request("POST", f"{client.url.path}:predict", headers={"Content-Length": 9})
        client.wait_for(lambda _: client.ask("~:predict", {"inputs": COLUMNS})[0] == 503)
        with pytest.raises(grpc.RpcError, match="UNAVAILABLE"):
            client.rpc()
    client.wait_for(lambda _: client.ask("~:predict", {"inputs": COLUMNS})[0] == 200)


def test_under_load_every_answer_is_of_one_whole_update(tmp_path):
    model, folder, done = trained(), tmp_path / "served", threading.Event()
    model.publish(folder)
    states = [model.predict(FRAME[:5])[:, 0]]

    def keep_asking(ask):
        answers = []
        while not done.wait(0.01):
            answers.append(list(ask()))
        return answers

    with serving(folder) as client, ThreadPoolExecutor() as pool:
        ways = [client.scores, lambda: client.rpc()["score"].float_val]
        asking = [pool.submit(keep_asking, way) for way in ways]
        try:
            for update in range(1, 21):
                model.train_on_batch(FRAME[update * 9 :][:9])
                states.append(model.predict(FRAME[:5])[:, 0])
                model.publish(folder, delta=update != 12)
                wanted = (1, update) if update < 12 else (2, update - 12)
                client.wait_for(
                    lambda health, wanted=wanted: (health["version"], health["delta"]) == wanted
                )
        finally:
            done.set()
        for answers in (one.result() for one in asking):
            gaps = abs(np.array(answers)[:, None] - states).max(axis=2)
            assert gaps.min(axis=1).max() < 1e-6
            assert (np.diff(gaps.argmin(axis=1)) >= 0).all()
            assert len(set(gaps.argmin(axis=1))) > 15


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
