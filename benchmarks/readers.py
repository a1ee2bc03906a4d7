"""Samples per second from a file to batches, for the same Criteo rows in each format."""

import functools
import json
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import zoo
from benchmarks.harness import Figures, in_turn, median, ratio, real_data
from zoo.core.settings import Settings, setting

_BATCH = 4096


@dataclass(frozen=True)
class Options(Settings):
    samples: int = setting(1_000_000, "The training file's rows, repeated.", minimum=20_000)
    rounds: int = setting(3, "Of each format in turn.", minimum=1)


def example_of(row: dict[str, Any]) -> bytes:
    import tensorflow as tf

    example = tf.train.Example()
    for name, cell in row.items():
        feature = example.features.feature[name]
        if isinstance(cell, str):
            feature.bytes_list.value.append(cell.encode())
        else:
            feature.int64_list.value.extend(cell if isinstance(cell, list) else [cell])
    return example.SerializeToString()


def _write(folder: Path, samples: int) -> Figures:
    from zoo.data.formats.named_records import framed

    source = zoo.Files(next(real_data().glob("criteo/train*"))).open()
    frame = source.sample()[:10_000]
    zoo.Schema.infer(source).save(folder / "schema.yaml")
    rows = [
        {name: cell if name[0] == "C" else int(float(cell)) for name, cell in row.items() if cell}
        for row in frame.to_dict("records")
    ]
    contents = {
        "csv": frame.to_csv(index=False, header=False).encode(),
        "jsonl": "".join(f"{json.dumps(row)}\n" for row in rows).encode(),
        "tfrecord": framed([*map(example_of, rows)]),
    }
    for name, content in contents.items():
        header = frame[:0].to_csv(index=False).encode() * (name == "csv")
        (folder / name).write_bytes(header + content * (samples // len(frame)))
    return {}


def _timed(batches: Any, size: Any, path: Path) -> Figures:
    """The second pass, which has no start-up."""
    for _ in range(2):
        began = time.perf_counter()
        samples = sum(map(size, batches()))
    seconds = time.perf_counter() - began
    return {"samples_per_s": samples / seconds, "mb_per_s": path.stat().st_size / seconds / 1e6}


def _ours(path: Path) -> Figures:
    from zoo.data.reader import BatchReader

    schema = zoo.Schema.load(path.with_name("schema.yaml"))
    reader = BatchReader(zoo.Files(path).open(), schema, _BATCH)
    return _timed(reader.read, lambda batch: len(batch.weights), path)


def _stock(path: Path) -> Figures:
    """It does less: it leaves the ids as text."""
    import tensorflow as tf

    schema = zoo.Schema.load(path.with_name("schema.yaml"))
    specs = {
        name: tf.io.FixedLenFeature([], *((tf.string, "") if name[0] == "C" else (tf.int64, 0)))
        for name in schema.columns
    }
    batches = tf.data.TFRecordDataset(str(path), buffer_size=8 << 20).batch(_BATCH)
    parsed = batches.map(lambda some: tf.io.parse_example(some, specs), tf.data.AUTOTUNE).prefetch(
        4
    )
    return _timed(lambda: parsed, lambda batch: len(batch["label"]), path)


def run(options: Options) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        in_turn({"writing": functools.partial(_write, folder, options.samples)}, 1)
        jobs: Any = {
            one: functools.partial(_ours, folder / one) for one in ("csv", "jsonl", "tfrecord")
        }
        jobs["tf_data"] = functools.partial(_stock, folder / "tfrecord")
        results = in_turn(jobs, options.rounds)
    figures: dict[str, Any] = {
        figure: {one: median(results, one, figure) for one in results}
        for figure in ("samples_per_s", "mb_per_s")
    }
    figures["tfrecord_vs"] = {one: ratio(results, "tfrecord", one) for one in ("csv", "tf_data")}
    return figures
