"""`zoo deepctr tune` without --valid on three click sets, and the test AUC of its run."""

import json
import statistics
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.click_sets import load
from zoo.core.settings import Settings, setting

NAMES = ("criteo", "avazu", "kuairand")


@dataclass(frozen=True)
class Options(Settings):
    sets: tuple[str, ...] = setting(NAMES, "Which to run.", choices=NAMES)
    trials: int = setting(30, "In a search.", minimum=1)
    split: str = setting(
        "test", "`valid` cuts it from the training data.", choices=["test", "valid"]
    )
    seeds: int = setting(5, "To average over.", minimum=1)


def _zoo(command: str, **flags: object) -> dict[str, Any]:
    words = [sys.executable, "-m", "zoo", "deepctr", command]
    return json.loads(subprocess.check_output(words + [f"--{k}={v}" for k, v in flags.items()]))


def _tuned_auc(name: str, seed: int, options: Options) -> float:
    data, trials = load(name, options.split == "valid"), options.trials
    with tempfile.TemporaryDirectory() as folder:
        train, test, config, run = (
            Path(folder, one) for one in ("a.csv", "b.csv", "c.yaml", "run")
        )
        data.train.to_csv(train, index=False)
        data.test.to_csv(test, index=False)
        data.schema.save(config)
        _zoo("tune", train=train, config=config, model_dir=run, trials=trials, seed=seed)
        auc = _zoo("eval", model_dir=run, data=test)["auc"]
    print(name, seed, auc, file=sys.stderr, flush=True)
    return auc


def run(options: Options) -> dict[str, Any]:
    seeds = range(options.seeds)
    found = {name: [_tuned_auc(name, s, options) for s in seeds] for name in options.sets}
    return {name: round(statistics.mean(some), 4) for name, some in found.items()}
