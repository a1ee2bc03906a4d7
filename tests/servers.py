"""`zoo serve` in a process of its own, and a client of both its protocols."""

import contextlib
import http.client
import json
import time
from urllib.parse import urlsplit

import grpc
import tensorflow as tf
from tensorflow_serving.apis import (
    predict_pb2,
    prediction_service_pb2_grpc,
)

from tests.support import (
    as_request,
    every_kind,
    zoo_process,
)

COLUMNS = as_request(every_kind()[0][:5])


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
def serving(folder, *wrapper, **flags):
    with zoo_process(
        "serve", *wrapper, model=folder, port=0, rest_api_port=0, poll_seconds=0.02, **flags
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
