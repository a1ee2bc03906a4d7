"""DeepCTR on generated data with Criteo's cardinalities and skew: 26 ids of dim 16, 13 numbers,
batch 4096, Adam. Against stock TFRA, against the tower alone, on one core, and from a CSV file.
Then DeepFM with no settings, against stock TFRA and DeepCTR-Torch (`pip install '.[peers]'`)."""

import functools
import importlib.util
import os
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import zoo
from benchmarks import deepctr_torch_peer
from benchmarks.harness import Figures, in_turn, median, ratio, skewed_ranks, steady_fit, use_onednn
from zoo.core.settings import Settings, setting

# Distinct values of each id column in the Kaggle Display Advertising Challenge.
CARDINALITIES = (
    *(1460, 583, 10131227, 2202608, 305, 24, 12517, 633, 3, 93145, 5683, 8351593, 3194),
    *(27, 14992, 5461306, 10, 5652, 2173, 4, 7046547, 18, 15, 286181, 105, 142572),
)
SKEW = 0.995  # Gives about 31,000 distinct ids a batch.
IDS = [f"C{i}" for i in range(1, 27)]
NUMBERS = [f"I{i}" for i in range(1, 14)]
DIM, BATCH = 16, 4096
TOWERS = {"": (128, 64, 32), "_400": (400, 400, 400)}


@dataclass(frozen=True)
class Options(Settings):
    steps: int = setting(
        150, "Batches in a timed run; a third of that for the large tower.", minimum=30
    )
    rounds: int = setting(3, "Runs of each contender.", minimum=1)


def generate(samples: int, seed: int) -> pd.DataFrame:
    random = np.random.RandomState(seed)
    columns = {name: random.lognormal(2, 1.5, samples).astype(np.int64) for name in NUMBERS}
    logit = 0.3 * np.log1p(columns["I1"]) - 1.8
    for number, (name, size) in enumerate(zip(IDS, CARDINALITIES, strict=True)):
        ranks = skewed_ranks(random, size, samples, SKEW)
        columns[name] = (ranks + 1 + number * 7919) * 2654435761 % 2**32
        logit += 0.3 * np.sin(columns[name])
    label = random.random_sample(samples) < 1 / (1 + np.exp(-logit))
    return pd.DataFrame({"label": label.astype(np.int8), **columns})


def write_csv(frame: pd.DataFrame, path: Path) -> None:
    """With the ids in hex, as Criteo has them, so that the reader has to hash them."""
    hexadecimal = {name: [f"{id:08x}" for id in frame[name].tolist()] for name in IDS}
    frame.assign(**hexadecimal).to_csv(path, index=False)


def run_zoo(
    units: tuple[int, ...],
    samples: int,
    csv: Path | None = None,
    *,
    sized: bool = True,
    store: str = "tfra",
) -> Figures:
    from zoo.data.inputs import open_source
    from zoo.data.units import Order

    numbers = [zoo.Feature(name, "number", scale="log", center=2, spread=1.5) for name in NUMBERS]
    schema = zoo.Schema((*map(zoo.Feature, IDS), *numbers), labels=("label",))
    frame = generate(samples, 1)
    model = zoo.models.DeepCTR(
        schema,
        arch="dnn",
        embed_size=DIM,
        hidden_units=units,
        learning_rate=0.001,
        sparse_optimizer="adam",
        sparse_learning_rate=0.001,
        l2=0,
        expected_rows=int(frame[IDS].nunique().sum()) if sized else 0,
        store=store,
    )
    model.compile("adam")
    source = open_source(csv or frame)
    source.units(schema, Order(), ())  # Turns a DataFrame into tensors, as the peers' data is.
    return steady_fit(model, source, BATCH, batch_size=BATCH)


def run_default(samples: int) -> Figures:
    """DeepFM as a user gets it who sets nothing."""
    from zoo.data.inputs import open_source

    frame = generate(samples, 1)
    model = zoo.models.DeepCTR(zoo.Schema.infer(frame, "label"))
    return steady_fit(model, open_source(frame), 0)


def _default_batch(samples: int) -> int:
    model = zoo.models.DeepCTR(zoo.Schema((zoo.Feature("id"),), ("label",)))
    return model.task.default_batch_size(samples)


def run_on_one_core(units: tuple[int, ...], samples: int) -> Figures:
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    return {name: one for name, one in run_zoo(units, samples).items() if name != "cores"}


def _buckets(frame: pd.DataFrame) -> np.ndarray:
    return np.stack([pd.qcut(frame[n], 16, labels=False, duplicates="drop") for n in NUMBERS], 1)


def run_torch_deepfm(samples: int, batch: int) -> Figures:
    frame = generate(samples, 1)
    ids = np.column_stack([*(frame[name].factorize()[0] for name in IDS), _buckets(frame)])
    return deepctr_torch_peer.train(ids, *_arrays(frame)[1:], DIM, TOWERS[""], batch)


def run_tfra_deepfm(samples: int, batch: int, tables: int) -> Figures:
    """The same model and batch size. The numbers' buckets are found beforehand, untimed."""
    use_onednn()
    from benchmarks import stock

    frame = generate(samples, 1)
    ids, numbers, labels = _arrays(frame)
    inputs = *np.split(ids, tables, axis=1), _buckets(frame) + 16 * np.arange(13), numbers
    sizes = frame[IDS].nunique().to_numpy().reshape(tables, -1).sum(axis=1)
    model = stock.DeepFM(DIM, [int(1.2 * size) for size in sizes], 16 * 13, TOWERS[""])
    batches = stock.ready_batches((inputs, labels), batch)
    return steady_fit(stock.compiled(model, tfra=True, rule="adagrad"), batches, batch)


def _arrays(frame: pd.DataFrame) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    numbers = (np.log1p(frame[NUMBERS].to_numpy(np.float32)) - 2) / 1.5
    return (
        frame[IDS].to_numpy() + (np.arange(26) << 32),
        numbers,
        frame["label"].to_numpy(np.float32),
    )


def run_tfra(units: tuple[int, ...], samples: int, tables: int) -> Figures:
    use_onednn()
    import tensorflow as tf
    import tf_keras as keras

    from benchmarks import stock

    def batches(frame: pd.DataFrame) -> Any:
        ids, numbers, labels = _arrays(frame)
        return stock.ready_batches(((*np.split(ids, tables, axis=1), numbers), labels), BATCH)

    frame = generate(samples, 1)
    sizes = frame[IDS].nunique().to_numpy().reshape(tables, -1).sum(axis=1)
    ids = [keras.Input([26 // tables], dtype=tf.int64) for _ in range(tables)]
    numbers = keras.Input([13])
    embedded = [
        tf.reshape(
            stock.tfra_embedding(f"table_{i}", DIM, int(1.2 * size))(some),
            [-1, some.shape[1] * DIM],
        )
        for i, (some, size) in enumerate(zip(ids, sizes, strict=True))
    ]
    model = keras.Model([*ids, numbers], stock.tower(units)(tf.concat([*embedded, numbers], 1)))
    stock.compiled(model, tfra=True)
    return steady_fit(model, batches(frame), BATCH)


def run_tower(units: tuple[int, ...], samples: int) -> Figures:
    """Plain Keras on ready-made dense input, for which it needs no gradient."""
    use_onednn()
    from benchmarks import stock

    random = np.random.RandomState(0)
    inputs = random.normal(size=(4 * BATCH, 26 * DIM + 13)).astype(np.float32)
    labels = (random.random_sample(4 * BATCH) < 0.25).astype(np.float32)
    batches = stock.ready_batches((inputs, labels), BATCH)
    model = stock.compiled(stock.tower(units), tfra=False)
    return steady_fit(model, batches.repeat().take(samples // BATCH), BATCH)


def _contenders(suffix: str, steps: int) -> dict[str, Callable[[], Figures]]:
    work = (TOWERS[suffix], steps * BATCH)
    return {
        f"zoo{suffix}": functools.partial(run_zoo, *work),
        f"zoo_flat{suffix}": functools.partial(run_zoo, *work, store="flat"),
        f"tfra_26_tables{suffix}": functools.partial(run_tfra, *work, 26),
        f"tfra_1_table{suffix}": functools.partial(run_tfra, *work, 1),
        f"tower_alone{suffix}": functools.partial(run_tower, *work),
    }


def _with_no_settings(samples: int, rounds: int) -> dict[str, Any]:
    work = samples, _default_batch(samples)
    peers = {f"tfra_deepfm_{n}": functools.partial(run_tfra_deepfm, *work, n) for n in (1, 26)}
    contenders = {"zoo_default": functools.partial(run_default, samples), **peers}
    if importlib.util.find_spec("deepctr_torch"):
        contenders["deepctr_torch"] = functools.partial(run_torch_deepfm, *work)
    else:
        print("DeepCTR-Torch is left out, as it is not installed.", file=sys.stderr)
    results = in_turn(contenders, rounds)
    figures: dict[str, Any] = {"default_vs_tfra": ratio(results, "zoo_default", *peers)}
    if "deepctr_torch" in results:
        figures["default_vs_deepctr_torch"] = ratio(results, "zoo_default", "deepctr_torch")
    return figures | {
        "default_samples_per_s": {name: median(results, name) for name in results},
        "default_loss": {name: median(results, name, "loss") for name in results},
    }


def run(options: Options) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        csv = Path(folder, "clicks.csv")
        write_csv(generate(options.steps * BATCH, 1), csv)
        ours = functools.partial(run_zoo, TOWERS[""], options.steps * BATCH)
        variants: dict[str, Callable[[], Figures]] = {
            "zoo_unsized": functools.partial(ours, sized=False),
            "zoo_one_core": functools.partial(run_on_one_core, *ours.args),
            "zoo_csv": functools.partial(ours, csv),
        }
        results = in_turn(variants | _contenders("", options.steps), options.rounds)
    results |= in_turn(_contenders("_400", options.steps // 3), options.rounds)

    figures = _with_no_settings(options.steps * BATCH, options.rounds) | {
        "from_csv": ratio(results, "zoo_csv", "zoo"),
        "vs_one_core": ratio(results, "zoo", "zoo_one_core"),
    }
    for suffix in TOWERS:
        own, peers = f"zoo{suffix}", (f"tfra_1_table{suffix}", f"tfra_26_tables{suffix}")
        figures[f"vs_tfra{suffix}"] = ratio(results, own, *peers)
        figures[f"flat_vs_tfra{suffix}"] = ratio(results, f"zoo_flat{suffix}", *peers)
        figures[f"of_tower_alone{suffix}"] = ratio(results, own, f"tower_alone{suffix}")
    return figures | {
        "distinct_ids_a_batch": int(generate(BATCH, 1)[IDS].nunique().sum()),
        "samples_per_s": {name: median(results, name) for name in results},
        "loss": {name: median(results, name, "loss") for name in results if "tower" not in name},
    }
