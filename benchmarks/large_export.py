"""A cluster exports a large model, and `zoo serve --map_rows` serves it in half that memory.

DeepCTR with rows of 17 weights, on generated samples in which each of 26 ids is new. A request has
64 samples of known ids."""

import contextlib
import json
import os
import re
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import zoo
from benchmarks.export import NAMES
from zoo.core.settings import Settings, setting

_ZOO = [sys.executable, "-m", "zoo"]


@dataclass(frozen=True)
class Options(Settings):
    rows: int = setting(50_000_000, "In the model.", minimum=4_000_000)
    cgroup: str = setting("", "A memory cgroup in which one may be made; else there is no cap.")


def _mib(pid: int, name: str) -> float:
    return int(Path(f"/proc/{pid}/status").read_text().partition(f"{name}:")[2].split()[0]) / 1024


def _train_and_export(folder: Path, samples: int) -> dict[str, float]:
    """The chief's peak from the end of training on, over what it held then."""
    ids = np.arange(samples)
    pd.DataFrame(dict.fromkeys(NAMES, ids) | {"label": ids % 2}).to_csv(folder / "log", index=False)
    zoo.Schema(tuple(map(zoo.Feature, NAMES)), ("label",)).save(folder / "config.yaml")
    command = [*_ZOO, "launch", "--ps=2", "--", "deepctr", "train", "--train=log", "--epochs=1"]
    command += ["--config=config.yaml", "--store=flat", "--sparse_optimizer=sgd", "--model_dir=run"]
    command += ["--batch_size=4096", "--publish=served", "--publish_seconds=1e9"]
    with subprocess.Popen(command, cwd=folder, stdout=-3, stderr=-1, text=True) as launch:
        for line in launch.stderr or ():
            print(line, end="", file=sys.stderr)
            if started := re.match(r"\[launch\] chief is process (\d+)", line):
                chief = int(started[1])
            elif " auc " in line:
                break
        Path(f"/proc/{chief}/clear_refs").write_text("5")  # Resets its peak.
        peak = before = _mib(chief, "VmRSS")
        began = time.monotonic()
        with contextlib.suppress(OSError, IndexError):
            while True:
                peak = _mib(chief, "VmHWM")
                time.sleep(0.02)
        sys.stderr.writelines(launch.stderr or ())
    assert not launch.returncode
    return {"chief_added_mib": round(peak - before), "seconds": round(time.monotonic() - began)}


@contextlib.contextmanager
def _capped(parent: str, size: int) -> Iterator[list[str]]:
    """What to put before a command. The cap holds for the cache of its files too."""
    if not parent:
        yield []
        return
    (group := Path(parent, f"zoo-{os.getpid()}")).mkdir()
    try:
        limits = (group / name for name in ("memory.max", "memory.limit_in_bytes"))
        next(one for one in limits if one.exists()).write_text(str(size))
        yield ["sh", "-c", 'echo $$ > "$0" && exec "$@"', str(group / "cgroup.procs")]
    finally:
        group.rmdir()


def _forget(files: list[Path]) -> None:
    os.sync()
    for file in files:
        with file.open("rb") as stream:
            os.posix_fadvise(stream.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def _latencies(url: str, requests: list[bytes]) -> dict[str, float]:
    opener, seconds = urllib.request.build_opener(urllib.request.ProxyHandler({})), []
    for request in requests:
        began = time.perf_counter()
        opener.open(url, request).read()
        seconds.append(time.perf_counter() - began)
    return {f"p{at}_ms": round(1000 * float(np.percentile(seconds, at)), 1) for at in (50, 99)}


def run(options: Options) -> dict[str, Any]:
    samples, random = -(-options.rows // len(NAMES)), np.random.RandomState(0)
    drawn = random.randint(samples, size=(50, len(NAMES), 64)).astype(str).tolist()
    requests = [
        json.dumps({"inputs": dict(zip(NAMES, one, strict=True))}).encode() for one in drawn
    ]
    with tempfile.TemporaryDirectory() as name:
        figures: dict[str, Any] = _train_and_export(Path(name), samples)
        files = list(Path(name, "served/1/variables").iterdir())
        size = sum(file.stat().st_size for file in files)
        figures |= {"export_mib": size >> 20, "cap_mib": size >> 21 if options.cgroup else None}
        _forget(files)  # Or their cache would count for those who wrote them.
        serve = [*_ZOO, "serve", f"--model={name}/served", "--map_rows", "--port=0"]
        with (
            _capped(options.cgroup, size // 2) as capped,
            subprocess.Popen([*capped, *serve, "--rest_api_port=0"], stdout=-1) as server,
        ):
            try:
                began = time.monotonic()
                url = json.loads(next(server.stdout or iter(())))["rest"] + ":predict"
                figures["seconds_to_load"] = round(time.monotonic() - began)
                _forget(files)
                figures |= {cache: _latencies(url, requests) for cache in ("cold", "warm")}
                figures["server_mib"] = round(_mib(server.pid, "VmRSS"))
            finally:
                server.kill()
    return figures
