"""`zoo serve`'s top 100 of a large catalogue, by its index and exactly.

A SASRec is trained on real events. Each generated item is then one of its items, plus half of
another, plus noise. The requests are real users' histories.
"""

import contextlib
import multiprocessing
import resource
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import zoo
from benchmarks.serving import server

TOP, _REQUESTS, _CHUNK, _NOISE = 100, 100, 1 << 18, 0.3


def _export(events: pd.DataFrame, items: int, folder: Path) -> dict[str, float]:
    from zoo.embedding.exchange import Vocabulary

    given, random = zoo.Events(events, *events.columns), np.random.default_rng(0)
    model = zoo.models.SASRec(given.schema, store="flat")
    model.fit(given, epochs=4, verbose=0)
    real = model.recommender.shelf().vectors[0].numpy()[:-1]
    ids = 10**9 + np.arange(items - len(real))
    for some in np.split(ids, range(_CHUNK, len(ids), _CHUNK)):
        one, other = real[random.integers(len(real), size=[2, len(some)])]
        noise = random.standard_normal(one.shape, np.float32) * _NOISE / one.shape[1] ** 0.5
        Vocabulary(model.embedder, "item").write(some, one + other / 2 + noise)
    model.describe(items=pd.DataFrame({"item": ids}))
    began = time.perf_counter()
    model.publish(folder)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    return {"export_seconds": round(time.perf_counter() - began), "export_peak_gib": round(peak, 1)}


@contextlib.contextmanager
def _client(folder: Path, *flags: str) -> Iterator[tuple[Callable[[list[str]], Any], int]]:
    import grpc
    import tensorflow as tf
    from tensorflow_serving.apis import predict_pb2, prediction_service_pb2_grpc

    with server(folder, *flags) as (addresses, process):
        channel = grpc.insecure_channel(addresses["grpc"], [("grpc.enable_http_proxy", 0)])
        stub = prediction_service_pb2_grpc.PredictionServiceStub(channel)

        def ask(history: list[str]) -> tuple[float, set[bytes]]:
            inputs = {"history": tf.make_tensor_proto([history]), "k": tf.make_tensor_proto([TOP])}
            request = predict_pb2.PredictRequest(model_spec={"name": folder.name}, inputs=inputs)
            began, response = time.perf_counter(), stub.Predict(request)
            return time.perf_counter() - began, set(response.outputs["items"].string_val)

        ask(["1"])
        yield ask, process


def _gib(process: int) -> float:
    return round(int(Path(f"/proc/{process}/statm").read_text().split()[1]) * 4096 / 2**30, 2)


def _compared(folder: Path, events: pd.DataFrame, rounds: int) -> dict[str, Any]:
    histories, flags = events.astype(str).groupby("user")["item"].agg(list), ["--index=false"]
    with _client(folder) as by_index, _client(folder, *flags) as exactly:
        ways = {"index": by_index, "exact": exactly}
        latencies, shares = {name: list[float]() for name in ways}, []
        for number in range(rounds):
            asked, found = histories.sample(_REQUESTS, random_state=number), {}
            for name, (ask, _) in ways.items():
                seconds, found[name] = zip(*map(ask, asked), strict=True)
                latencies[name].append(1000 * statistics.median(seconds))
            shares += [len(a & b) / TOP for a, b in zip(*found.values(), strict=True)]
        return {
            "index_recall": round(statistics.mean(shares), 4),
            "vs_exact": round(np.median(np.divide(latencies["exact"], latencies["index"])), 1),
            "p50_ms": {name: round(statistics.median(own), 2) for name, own in latencies.items()},
            "server_gib": {name: _gib(process) for name, (_, process) in ways.items()},
            "index_mib": next(folder.glob("1/*/index.npz")).stat().st_size >> 20,
        }


def run(events: pd.DataFrame, items: int, rounds: int) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "served")
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            exporting = process.submit(_export, events, items, folder).result()
        return exporting | _compared(folder, events, rounds)
