"""What a sample costs on a cluster, whose processes here share one machine.

DeepCTR on the generated samples of `deepctr`, and FTRL on those of `lr`; both from shards, on the
flat store, with 2 workers. Then DeepCTR from Parquet, with 4. The costs are from the first progress
line to the last. A message is a TCP segment with data, of at most 64 KiB."""

import os
import re
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import zoo
from benchmarks import deepctr, sparse_samples
from benchmarks.harness import Figures
from zoo.artifacts.checkpoint import open_checkpoint
from zoo.core.settings import Settings, setting

_ROLES = ("chief", "worker", "ps")


@dataclass(frozen=True)
class Options(Settings):
    samples: int = setting(6_000_000, "Enough for several progress lines.", minimum=1)
    servers: tuple[int, ...] = setting((1, 2, 4, 8), "The numbers of servers to try.")
    parquet: bool = setting(True, "Also measure the chief's share of the CPU time on Parquet.")


def _counters(pids: dict[int, str]) -> Figures:
    """The launch has a network of its own, so all its traffic is the cluster's."""
    network = Path(f"/proc/{min(pids)}/net")
    names, values = (line.split() for line in (network / "netstat").read_text().splitlines()[:2])
    found = {
        "bytes": float((network / "dev").read_text().partition("lo:")[2].split()[0]),
        "messages": float(values[names.index("TCPOrigDataSent")]),
    } | {f"{role}_cpu_seconds": 0.0 for role in _ROLES}
    for pid, role in pids.items():
        times = Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].split()[11:13]
        found[f"{role}_cpu_seconds"] += sum(map(int, times)) / os.sysconf("SC_CLK_TCK")
    return found


def _chief_share(counters: Figures) -> float:
    seconds = [counters[f"{role}_cpu_seconds"] for role in _ROLES]
    return round(seconds[0] / sum(seconds), 3)


def measure(model: str, data: Path, workers: int, servers: int, *flags: str) -> dict[str, Any]:
    run, pids, marks = data.with_name(f"{data.stem}_on_{servers}"), {}, []
    command = [sys.executable, "-m", "zoo", "launch", f"--workers={workers}", f"--ps={servers}"]
    command += ["--", model, "train", f"--train={data}", f"--model_dir={run}", "--epochs=1"]
    command += ["--store=flat", "--threads=1", *flags]
    with subprocess.Popen(
        command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    ) as launch:
        for line in launch.stderr or ():
            print(line, end="", file=sys.stderr)
            if "no private network" in line:
                launch.terminate()
            elif started := re.match(r"\[launch\] (\w+).* is process (\d+)", line):
                pids[int(started[2])] = started[1]
            elif (done := re.search(r"([\d,]+) samples  loss", line)) and " auc " not in line:
                marks.append(_counters(pids) | {"samples": int(done[1].replace(",", ""))})
    if launch.returncode or len(marks) < 2:
        raise RuntimeError("the launch failed, or was too short to measure; raise --samples")
    spent = {name: marks[-1][name] - marks[0][name] for name in marks[0]}
    samples, (table,) = (
        spent.pop("samples"),
        open_checkpoint(run, verify=False).about["tables"].values(),
    )
    figures = {
        f"{name}_per_sample": float(f"{value / samples:.3g}") for name, value in spent.items()
    }
    largest = max(table["rows_by_server"]) / np.mean(table["rows_by_server"])
    return figures | {
        "chief_share": _chief_share(spent),
        "chief_share_with_start": _chief_share(marks[-1]),
        "largest_shard": round(largest, 4),
        "rows": table["rows"],
        "row_bytes": table["row_bytes"],
    }


def _write_deepctr(shards: Path, parquet: Path, samples: int) -> None:
    from zoo.data.formats.parquet import schema_metadata
    from zoo.data.formats.shard_file import ShardWriter
    from zoo.data.frame import encode_frames

    numbers = [
        zoo.Feature(name, "number", scale="log", center=2, spread=1.5) for name in deepctr.NUMBERS
    ]
    writer = ShardWriter(shards, zoo.Schema((*map(zoo.Feature, deepctr.IDS), *numbers), ("label",)))
    writer.write(encode_frames(frame := deepctr.generate(samples, 1), [], writer.schema, ()))
    writer.close()
    table = pa.Table.from_pandas(frame).replace_schema_metadata(schema_metadata(writer.schema))
    pq.write_table(table, parquet, row_group_size=32_768)


def run(options: Options) -> dict[str, Any]:
    found: dict[str, Any] = {"deepctr": {}, "ftrl": {}}
    with tempfile.TemporaryDirectory() as name:
        dense, linear, parquet = (Path(name, one) for one in ("dense", "linear", "log.parquet"))
        _write_deepctr(dense, parquet, options.samples)
        if options.parquet:
            found["parquet"] = measure("deepctr", parquet, 4, 2, "--batch_size=4096")
        if options.servers:
            sparse_samples.write_shards(linear, sparse_samples.chunks(options.samples, 1))
        for servers in options.servers:
            found["deepctr"][servers] = measure("deepctr", dense, 2, servers, "--batch_size=4096")
            found["ftrl"][servers] = measure("lr", linear, 2, servers, "--batch_size=32768")
    shards = (one["largest_shard"] for n in ("deepctr", "ftrl") for one in found[n].values())
    return found | {"largest_shard": max(shards, default=None)}
