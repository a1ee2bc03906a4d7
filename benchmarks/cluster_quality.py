"""Each model on the real data with its default settings: in one process, on 2 workers and 2 servers
as real processes, and for the block models with 8 simulated workers."""

import json
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

import zoo
from benchmarks.harness import Figures, real_data
from benchmarks.processes import zoo_command
from zoo.core.settings import Settings, setting
from zoo.models.registry import MODELS


class Job(NamedTuple):
    model: str
    train: str
    test: str
    format: str | None
    settings: dict[str, Any]
    in_blocks: bool = False
    one_seed: bool = False


_ALIKE = {"defaults_version": 1}  # A cluster makes no trial of the epochs, and does not average.
JOBS = {
    "deepctr": Job("deepctr", "criteo/train.tsv.gz", "criteo/test.tsv.gz", "criteo", _ALIKE),
    "din": Job(
        "din", "amazon_grocery/din_train.txt.gz", "amazon_grocery/din_test.txt.gz", "din", _ALIKE
    ),
    "ftrl": Job("lr", "criteo/train.tsv.gz", "criteo/test.tsv.gz", "criteo", {}, in_blocks=True),
    "owlqn": Job(
        "lr", "libsvm/a9a.gz", "libsvm/a9a.t.gz", "libsvm", {"solver": "owlqn"}, one_seed=True
    ),
    "rank": Job("rank", "mq2008/train.txt.gz", "mq2008/test.txt.gz", "letor", {}, in_blocks=True),
    "skipgram": Job(
        "skipgram",
        "text/news.txt.gz",
        "text/wordsim353.tsv",
        None,
        {"lowercase": True},
        in_blocks=True,
        one_seed=True,
    ),
}
_REPORTED = ("auc", "log_loss", "ndcg@10", "spearman", "objective", "staleness")


@dataclass(frozen=True)
class Options(Settings):
    jobs: tuple[str, ...] = setting(tuple(JOBS), "Which to run.", choices=list(JOBS))
    seeds: int = setting(5, "To average over; skipgram and owlqn have one.", minimum=1)


def _data(job: Job, name: str) -> Any:
    return zoo.Files(real_data() / name, job.format) if job.format else real_data() / name


def _judged(job: Job, model: Any, others: Figures) -> Figures:
    test = _data(job, job.test)
    found = (
        model.evaluate(test, verbose=0, return_dict=True)
        if job.format
        else model.evaluate(test)[test.name]
    )
    return {name: value for name, value in (others | found).items() if name in _REPORTED}


def in_this_process(job: Job, seed: int) -> dict[str, Figures]:
    from benchmarks.simulated_workers import fit_with_workers

    train, kind = _data(job, job.train), MODELS[job.model].model_class()
    schema = [zoo.Schema.infer(train)] if job.format else []

    def make() -> Any:
        return kind(*schema, seed=seed, **job.settings)

    history = (model := make()).fit(train, verbose=0).history
    objective = {"objective": history["objective"][-1]} if "objective" in history else {}
    found = {"one_process": _judged(job, model, objective)}
    if job.in_blocks:
        found["simulated_8"] = _judged(job, fit_with_workers(8, make, train), {})
    return found


def launch(job: Job, seed: int, run: Path) -> Figures:
    flags = job.settings | ({"format": job.format} if job.format else {})
    words = f"launch --workers=2 --ps=2 -- {job.model} train"
    return json.loads(
        zoo_command(words, train=real_data() / job.train, model_dir=run, seed=seed, **flags).out
    )


def run(options: Options) -> dict[str, Any]:
    means: dict[str, Any] = {}
    for name in options.jobs:
        job, runs = JOBS[name], []
        for seed in range(1 if job.one_seed else options.seeds):
            with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(1) as beside:
                launched = beside.submit(launch, job, seed, Path(folder))
                runs.append(in_this_process(job, seed))
                summary = launched.result()
                runs[-1]["cluster"] = _judged(job, zoo.load_model(folder), summary)
            print(name, seed, runs[-1], file=sys.stderr, flush=True)
        means[name] = {
            way: pd.DataFrame([one[way] for one in runs]).mean().round(4).to_dict()
            for way in runs[0]
        }
    return means
