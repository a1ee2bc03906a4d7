"""An epoch of SASRec against RecTools', a served index against the exact search, the three models'
quality on Amazon Sports, and the memory of `zoo data sequences`."""

import functools
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import zoo
from benchmarks import served_index
from benchmarks.harness import Figures, in_turn, median, ratio, real_data, skewed_ranks
from benchmarks.processes import zoo_command
from zoo.core.settings import Settings, setting

PARTS, MODELS = ("epoch", "index", "quality", "sequences"), ("sasrec", "twotower", "tdm")
COLUMNS = {"user": "user", "item": "item", "time": "position"}
_BEAM_USERS = 5000
# Or the peer would give its large tensors' memory back to the system in every step.
KEEP_MEMORY = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(1 << 34)}


@dataclass(frozen=True)
class Options(Settings):
    parts: tuple[str, ...] = setting(PARTS[:2], "Which to run.", choices=PARTS)
    rounds: int = setting(3, "Of `epoch` and `index`.", minimum=1)
    peer_python: str = setting(sys.executable, "One that has rectools[torch].")
    items: int = setting(5_000_000, "For `index`.", minimum=100_000)
    models: tuple[str, ...] = setting(MODELS, "For `quality`.", choices=MODELS)
    seeds: int = setting(3, "For `quality`.", minimum=1)
    events: int = setting(10_000_000, "For `sequences`.", minimum=1000)


def sports() -> pd.DataFrame:
    return pd.read_csv(real_data() / "amazon_sports/events.csv.gz")


def without_last(events: pd.DataFrame) -> pd.DataFrame:
    return events[events.duplicated("user", keep="last")]


def _our_epoch() -> Figures:
    """The second one, with its start and with writing the rows back to TFRA."""
    events, marks = zoo.Events(without_last(sports()), **COLUMNS), []
    model = zoo.models.SASRec(events.schema, embed_size=64, blocks=2, dropout=0.2, negatives=256)

    def mark(*_: object) -> None:
        model.tables[0].write_back()
        marks.append(time.perf_counter())

    timer = zoo.keras.callbacks.LambdaCallback(on_epoch_begin=mark, on_test_begin=mark)
    model.fit(events, epochs=2, batch_size=1024, verbose=0, callbacks=[timer])
    seconds, size = marks[3] - marks[2], len(without_last(without_last(sports())))
    return {"samples_per_s": size / seconds, "epoch_seconds": seconds}


def _peer_epoch(python: str, batch_size: int) -> Figures:
    sizes = {"n_factors": 64, "n_blocks": 2, "n_heads": 2, "session_max_len": 50}
    settings = sizes | {"loss": "sampled_softmax", "n_negatives": 256, "batch_size": batch_size}
    with tempfile.NamedTemporaryFile(suffix=".csv") as file:
        without_last(without_last(sports())).to_csv(file.name, index=False)
        script = str(Path(__file__).with_name("rectools_peer.py"))
        command = [python, "-W", "ignore", script, file.name, json.dumps(settings)]
        return json.loads(subprocess.check_output(command, env=os.environ | KEEP_MEMORY))


def _epoch(options: Options) -> dict[str, Any]:
    peers = {
        f"rectools_{size}": functools.partial(_peer_epoch, options.peer_python, size)
        for size in (32, 160)
    }
    results = in_turn({"zoo": _our_epoch, **peers}, options.rounds)
    seconds = {name: median(results, name, "epoch_seconds") for name in results}
    return {"epoch_seconds": seconds, "vs_rectools": ratio(results, "zoo", *peers)}


def _quality_of(name: str, seed: int) -> Figures:
    """As published: the last item is the test, and the one before it chooses the epoch."""
    with tempfile.TemporaryDirectory() as folder:
        train, test, some, run = (Path(folder, one) for one in ("a.csv", "b.csv", "c.csv", "run"))
        (events := sports()).to_csv(test, index=False)
        without_last(events).to_csv(train, index=False)
        trained = zoo_command(f"{name} train", train=train, model_dir=run, seed=seed, **COLUMNS)

        def scored(**flags: object) -> Figures:
            return json.loads(zoo_command(f"{name} eval", model_dir=run, **flags).out)

        figures = scored(data=test) | {"seconds": trained.seconds}
        figures["epoch"] = json.loads(trained.out)["epoch"]
        if name == "tdm":
            users = events["user"].drop_duplicates().sample(_BEAM_USERS, random_state=seed)
            events[events["user"].isin(users)].to_csv(some, index=False)
            every = scored(data=some, beam=events["item"].nunique())
            figures["beam_keeps"] = scored(data=some)["recall@10"] / every["recall@10"]
    print(name, seed, figures, file=sys.stderr, flush=True)
    return figures


def _quality(options: Options) -> dict[str, Any]:
    found = {n: [_quality_of(n, seed) for seed in range(options.seeds)] for n in options.models}
    return {
        name: {key: round(statistics.mean(one[key] for one in runs), 4) for key in runs[0]}
        for name, runs in found.items()
    }


def _sequences(options: Options) -> dict[str, Any]:
    figures, random = {}, np.random.RandomState(0)
    for size in (options.events // 4, options.events):
        with tempfile.TemporaryDirectory() as folder:
            path, users = Path(folder, "log.parquet"), random.randint(size // 20, size=size)
            items, times = skewed_ranks(random, 200_000, size, 0.8), np.arange(size)
            pd.DataFrame({"user_id": users, "item_id": items, "time": times}).to_parquet(path)
            done = zoo_command("data sequences", input=path, output=f"{folder}/out", time="time")
        figures[size] = {"seconds": round(done.seconds), "peak_gib": round(done.peak_gib, 2)}
    return {"sequences": figures}


def run(options: Options) -> dict[str, Any]:
    parts = {
        "epoch": _epoch,
        "index": lambda _: served_index.run(sports(), options.items, options.rounds),
        "quality": _quality,
        "sequences": _sequences,
    }
    return {name: one for part in options.parts for name, one in parts[part](options).items()}
