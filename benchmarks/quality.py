"""The results of esmm, mmoe, dien, Rocket Launching, tagger, regression and multi-class on the real
data, with default settings. `--split=valid` scores a part of the training data instead."""

import sys
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

import zoo
from benchmarks.harness import Figures, real_data
from zoo.core.settings import Settings, setting

KUAIRAND_FEATURES = [
    "user_id",
    "video_id",
    "hourmin",
    "tab",
    "duration_ms",
    "author_id",
    "freshness_days",
    "tag",
]
LIGHT = (16,)


def _scored(model: Any, train: Any, test: Any, *names: str, **options: Any) -> Figures:
    model.fit(train, verbose=0, **options)
    found = model.evaluate(test, verbose=0, return_dict=True)
    return {name: found[name] for name in names}


def _split(frame: pd.DataFrame, last: float) -> tuple[pd.DataFrame, pd.DataFrame]:
    cut = round(len(frame) * (1 - last))
    return frame.iloc[:cut], frame.iloc[cut:]


def kuairand(seed: int, valid: bool) -> dict[str, Figures]:
    """The last fifth by time is the test. A conversion is a click with a like."""
    log = pd.read_parquet(real_data() / "kuairand/log_0425_0430.parquet").sort_values(
        "time_ms", kind="stable"
    )
    log = log[KUAIRAND_FEATURES].assign(
        click=log["is_click"], conversion=log["is_click"] & log["is_like"]
    )
    train, test = _split(log, 0.2)
    train, test = _split(train, 0.2) if valid else (train, test)
    schema = zoo.Schema.infer(train, ["click", "conversion"])
    clicked = [some[some["click"] == 1] for some in (train, test)]
    click, conversion = (
        zoo.models.DeepCTR(schema.replace(labels=[name]), seed=seed) for name in schema.labels
    )
    found = {"deepctr": _scored(click, train, test, "auc")}
    conversion.fit(clicked[0], verbose=0)

    def beside(both: Any, given: Any) -> Figures:
        after_click = roc_auc_score(clicked[1]["conversion"], given[test["click"] == 1])
        return {"conversion": roc_auc_score(test["conversion"], both), "given_click": after_click}

    chances = conversion.predict(test)[:, 0]
    found["clicks_only"] = beside(chances * click.predict(test)[:, 0], chances)
    for name, kind in (("esmm", zoo.models.ESMM), ("mmoe", zoo.models.MMoE)):
        found[name] = _scored(model := kind(schema, seed=seed), train, test, "auc")
        scores = model.predict(test)
        found[name] |= beside(scores[:, 1], scores[:, 1] / scores[:, 0])
    return found


def _grocery(valid: bool) -> tuple[Any, Any, zoo.Schema]:
    """For validation, each user's last two samples are held out."""
    paths = [real_data() / f"amazon_grocery/din_{part}.txt.gz" for part in ("train", "test")]
    schema = zoo.Schema.infer(paths[0])
    if not valid:
        return paths[0], paths[1], schema
    names = ["label", *(feature.name for feature in schema.features)]
    frame = pd.read_csv(paths[0], sep="\t", names=names, dtype=str, quoting=3)
    is_last = frame.groupby("user").cumcount(ascending=False) < 2
    return frame[~is_last], frame[is_last], schema


def dien(seed: int, valid: bool) -> dict[str, Figures]:
    train, test, schema = _grocery(valid)
    return {"dien": _scored(zoo.models.DIEN(schema, seed=seed), train, test, "auc", "log_loss")}


def rocket(seed: int, valid: bool) -> dict[str, Figures]:
    train, test, schema = _grocery(valid)
    ways: dict[str, Any] = {
        "din": {},
        "light_alone": {"hidden_units": LIGHT},
        "light_with_booster": {"light_units": LIGHT},
    }
    return {
        name: _scored(zoo.models.DIN(schema, seed=seed, **own), train, test, "auc", "log_loss")
        for name, own in ways.items()
    }


def tagger(seed: int, valid: bool) -> dict[str, Figures]:
    train, test = (
        real_data() / f"resume_ner/{part}.bmes.gz" for part in ("train", "dev" if valid else "test")
    )
    model = zoo.models.Tagger(zoo.Schema.infer(train), seed=seed)
    return {"tagger": _scored(model, train, test, "precision", "recall", "f1")}


def _every_fifth(frame: pd.DataFrame, valid: bool) -> tuple[pd.DataFrame, pd.DataFrame]:
    is_test = np.arange(len(frame)) % 5 == 0
    return _every_fifth(frame[~is_test], False) if valid else (frame[~is_test], frame[is_test])


def _of_task(frame: pd.DataFrame, label: str, task: str, seed: int, valid: bool) -> Figures:
    train, test = _every_fifth(frame, valid)
    model = zoo.models.DeepCTR(zoo.Schema.infer(train, label, task=task), seed=seed)
    return _scored(model, train, test, *model.task.default_metrics())


def movielens(seed: int, valid: bool) -> dict[str, Figures]:
    ratings = pd.read_csv(real_data() / "movielens/ratings.csv.gz").drop(columns="timestamp")
    return {"rating": _of_task(ratings, "rating", "regression", seed, valid)}


def airbnb(seed: int, valid: bool) -> dict[str, Figures]:
    listings = pd.read_parquet(real_data() / "airbnb")
    logs = listings.assign(price=np.log(listings["price"]))
    return {
        "log_price": _of_task(logs, "price", "regression", seed, valid),
        "room_type": _of_task(listings, "room_type", "multiclass", seed, valid),
    }


JOBS: dict[str, Callable[[int, bool], dict[str, Figures]]] = {
    job.__name__: job for job in (kuairand, dien, rocket, tagger, movielens, airbnb)
}


@dataclass(frozen=True)
class Options(Settings):
    jobs: tuple[str, ...] = setting(tuple(JOBS), "Which to run.", choices=list(JOBS))
    seeds: int = setting(5, "To average over.", minimum=1)
    split: str = setting("test", "What is scored.", choices=["test", "valid"])


def run(options: Options) -> dict[str, Any]:
    warnings.simplefilter("ignore")
    runs: dict[str, list[Figures]] = {}
    for name in options.jobs:
        for seed in range(options.seeds):
            for model, figures in JOBS[name](seed, options.split == "valid").items():
                print(model, seed, figures, file=sys.stderr, flush=True)
                runs.setdefault(model, []).append(figures)
    return {model: pd.DataFrame(some).mean().round(4).to_dict() for model, some in runs.items()}
