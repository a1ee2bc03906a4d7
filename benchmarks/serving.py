"""`zoo serve` on a DeepFM of 10M rows: one user with a history of 50 ids, and 200 candidates of 10
ids each, through the `rank` signature. The clients share the machine with the server."""

import contextlib
import http.client
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import numpy as np

import zoo
from benchmarks.checkpoint import fill
from zoo.core.settings import Settings, setting

CANDIDATES, HISTORY, CLIENTS = 200, 50, 4
ADS = [f"ad_{number}" for number in range(10)]
Call = Callable[[int], Any]


@dataclass(frozen=True)
class Options(Settings):
    rows: int = setting(10_000_000, "In the model.", minimum=1000)
    requests: int = setting(500, "In a timed run.", minimum=10)
    rounds: int = setting(5, "Timed runs of each way, and deltas.", minimum=1)
    delta_samples: int = setting(20_000, "Trained on for each delta.", minimum=1)


def _model(rows: int) -> Any:
    user = [zoo.Feature("user", "id", "user", "id"), zoo.Feature("seen", "ids", "user", "id")]
    schema = zoo.Schema((*user, *(zoo.Feature(name, vocabulary="id") for name in ADS)), ("y",))
    model = zoo.models.DeepCTR(schema, store="flat")
    model.build_weights()
    fill(model, rows)
    return model


def _columns(random: np.random.RandomState, rows: int, users: int, ads: int) -> dict[str, Any]:
    shapes = {"user": [users], "seen": [users, HISTORY]} | {name: [ads] for name in ADS}
    return {name: random.randint(rows, size=shape) for name, shape in shapes.items()}


@contextlib.contextmanager
def server(folder: Path, *others: str) -> Iterator[tuple[dict[str, str], int]]:
    """Its addresses, and its process."""
    flags = [f"--model={folder}", "--port=0", "--rest_api_port=0", *others]
    with subprocess.Popen(
        [sys.executable, "-m", "zoo", "serve", *flags], stdout=subprocess.PIPE
    ) as process:
        try:
            yield json.loads(process.stdout.readline() if process.stdout else ""), process.pid
        finally:
            process.terminate()


def _ways(addresses: dict[str, str], export: Path, requests: list[Any]) -> dict[str, Call]:
    """Each takes a request's number. The requests are ready-made for all three."""
    import grpc
    import tensorflow as tf
    from tensorflow_serving.apis import predict_pb2, prediction_service_pb2_grpc

    signature = tf.saved_model.load(str(export)).signatures["rank"]
    tensors = [{name: tf.constant(ids) for name, ids in one.items()} for one in requests]
    channel = grpc.insecure_channel(addresses["grpc"], [("grpc.enable_http_proxy", 0)])
    stub, spec = (
        prediction_service_pb2_grpc.PredictionServiceStub(channel),
        {"name": addresses["name"], "signature_name": "rank"},
    )
    protos = [
        predict_pb2.PredictRequest(
            model_spec=spec, inputs={n: tf.make_tensor_proto(v) for n, v in one.items()}
        )
        for one in requests
    ]
    bodies = [json.dumps({"signature_name": "rank", "inputs": one}) for one in requests]
    url = urlsplit(addresses["rest"])

    def rest(number: int) -> Any:
        with contextlib.closing(http.client.HTTPConnection(url.netloc)) as connection:
            connection.request("POST", f"{url.path}:predict", bodies[number])
            return json.loads(connection.getresponse().read())["outputs"]

    return {
        "bare": lambda number: signature(**tensors[number])["score"].numpy(),
        "grpc": lambda number: stub.Predict(protos[number]).outputs["score"].float_val,
        "rest": rest,
    }


def _seconds(call: Call, number: int) -> float:
    began = time.perf_counter()
    call(number)
    return time.perf_counter() - began


def _time(call: Call, requests: int) -> list[float]:
    """p50 and p99 in ms with one client, and requests a second with several."""
    alone, began = [_seconds(call, number) for number in range(requests)], time.perf_counter()
    with ThreadPoolExecutor(CLIENTS) as clients:
        list(clients.map(call, range(requests)))
    return [*(1000 * np.percentile(alone, [50, 99])), requests / (time.perf_counter() - began)]


def _freshness(model: Any, folder: Path, call: Call, samples: dict[str, Any]) -> list[float]:
    """Seconds to write a delta, and from then to the first score that it has changed."""
    model.train_on_batch(samples)
    before, began = list(call(0)), time.time()
    written = model.publish(folder, delta=True).stat().st_mtime
    while list(call(0)) == before:
        pass
    return [written - began, time.time() - written]


def run(options: Options) -> dict[str, Any]:
    random, model, size = np.random.RandomState(0), _model(options.rows), options.delta_samples
    requests = [
        {
            name: ids.astype(str).tolist()
            for name, ids in _columns(random, options.rows, 1, CANDIDATES).items()
        }
        for _ in range(options.requests)
    ]
    with tempfile.TemporaryDirectory() as name:
        export = model.publish(folder := Path(name, "served"))
        with server(folder) as (addresses, _):
            ways = _ways(addresses, export, requests)
            for call in ways.values():
                np.testing.assert_allclose(call(0), ways["bare"](0), atol=1e-6)
            rounds = np.array(
                [
                    [_time(call, len(requests)) for call in ways.values()]
                    for _ in range(options.rounds)
                ]
            )
            days = [
                _columns(random, options.rows, size, size) | {"y": np.arange(size) % 2}
                for _ in range(options.rounds)
            ]
            delays = np.array([_freshness(model, folder, ways["grpc"], day) for day in days])
            megabytes = np.median([one.stat().st_size for one in export.glob("deltas/*")]) / 2**20
    names, medians = (
        ("p50_ms", "p99_ms", "requests_per_s"),
        np.median(rounds, axis=0).round(2).tolist(),
    )
    return {
        "overhead": round(np.median(rounds[:, 1, 0] / rounds[:, 0, 0]), 2),
        "freshness_seconds": round(delays[:, 1].max(), 2),
        "delta_write_seconds": round(np.median(delays[:, 0]), 2),
        "delta_mib": round(megabytes),
    } | {way: dict(zip(names, one, strict=True)) for way, one in zip(ways, medians, strict=True)}
