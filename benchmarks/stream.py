"""Training from Kafka's mock cluster: counts across kills, and how soon a message is served."""

import collections
import contextlib
import json
import random
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import zoo
from benchmarks.mock_kafka import MockKafka
from zoo.artifacts.model_dir import ModelDir
from zoo.core.settings import Settings, setting
from zoo.embedding.blocks import salt_of
from zoo.embedding.table import COUNT, VOCABULARY


@dataclass(frozen=True)
class Options(Settings):
    kills: int = setting(
        20, "Each at a random moment: in training, or every fourth in starting up."
    )
    probes: int = setting(10, "New ids, each timed until the server scores it otherwise.")


def id_counts(run: Path, feature: str) -> dict[int, int]:
    """How many samples have held each id."""
    embedder = zoo.load_model(run).embedder
    number, counts = list(embedder.dims).index(feature), dict[int, int]()
    for keys, rows in embedder.tables[embedder.dims[feature]].scan():
        own = rows[:, VOCABULARY] == number
        counts.update(
            zip((keys[own] ^ salt_of(feature)).tolist(), rows[own, COUNT].tolist(), strict=True)
        )
    return counts


@contextlib.contextmanager
def _running(words: str, **flags: object) -> Iterator[Any]:
    command = [
        sys.executable,
        "-m",
        "zoo",
        *words.split(),
        *(f"--{n}={v}" for n, v in flags.items()),
    ]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as one:
        try:
            yield one
        finally:
            one.kill()


def _produce(broker: MockKafka, count: int) -> list[int]:
    users = [int(random.paretovariate(0.3)) % 10**6 for _ in range(count)]
    broker.produce(json.dumps({"user_id": one, "click": one % 2}) for one in users)
    return users


def _kills(broker: MockKafka, folder: Path, kills: int) -> dict[str, Any]:
    users, resumed = _produce(broker, 8000), set[int]()
    flags = {"train": broker.url, "batch_size": 16, "settle_seconds": 1}
    steps = ModelDir(folder / "killed").steps
    for kill in range(kills):
        before = steps()
        with _running(
            "deepctr train --follow", model_dir=folder / "killed", checkpoint_steps=37, **flags
        ) as run:
            users += _produce(broker, 4000)
            next(line for line in run.stderr if line.startswith(("Resuming", "The schema is")))
            users += _produce(broker, 4000)
            while kill % 4 and steps() == before and run.poll() is None:
                time.sleep(0.01)
            time.sleep(random.uniform(0, 1.5))
        resumed.add(max(steps(), default=0))
    for name in ("killed", "unbroken"):
        with _running(
            "deepctr train --follow", model_dir=folder / name, idle_seconds=2, **flags
        ) as run:
            said = run.communicate()[1]
            assert not run.returncode, said
    killed, unbroken = (id_counts(folder / name, "user_id") for name in ("killed", "unbroken"))
    return {
        "messages": len(users),
        "ids": len(killed),
        "places_resumed_from": len(resumed),
        "counts_equal_unbroken": killed == unbroken,
        "counts_equal_produced": killed == collections.Counter(users),
    }


def _seconds_until_served(broker: MockKafka, folder: Path, probes: int) -> dict[str, float]:
    _produce(broker, 2000)
    served, seconds = folder / "served", []
    flags = {"train": broker.url, "model_dir": folder / "run", "publish_seconds": 1}
    with _running("deepctr train --follow", publish=served, **flags) as run:
        next(line for line in run.stderr if line.startswith("Published"))
        with _running("serve", model=served, port=0, rest_api_port=0) as server:
            url = json.loads(server.stdout.readline())["rest"] + ":predict"
            opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            for probe in range(probes):
                request, scores = {"inputs": {"user_id": [f"new{probe}", "never"]}}, [0, 0]
                time.sleep(random.random())
                began = time.monotonic()
                broker.produce([json.dumps({"user_id": f"new{probe}", "click": 1})])
                while scores[0] == scores[1] and time.monotonic() < began + 60:
                    time.sleep(0.05)
                    scores = json.load(opener.open(url, json.dumps(request).encode()))["outputs"]
                seconds.append(time.monotonic() - began)
    return {"median": round(statistics.median(seconds), 1), "longest": round(max(seconds), 1)}


def run(options: Options) -> dict[str, Any]:
    random.seed(0)
    parts = {
        "kills": (_kills, options.kills),
        "seconds_until_served": (_seconds_until_served, options.probes),
    }
    figures = {}
    for name, (measure, count) in parts.items():
        with tempfile.TemporaryDirectory() as folder, contextlib.closing(MockKafka(4)) as broker:
            figures[name] = measure(broker, Path(folder), count) if count else None
    return figures
