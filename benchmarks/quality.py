"""The models' results on the real data, with default settings. `--split=valid` scores a part of the
training data instead. The job `watched` needs LightGBM: `pip install '.[peers]'`."""

import functools
import sys
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

import zoo
from benchmarks.click_sets import Split, every_fifth, load
from benchmarks.harness import Figures, real_data
from zoo.core.settings import Settings, setting
from zoo.models.settings import ARCHS

LIGHT = (16,)
_LIGHTGBM = {"learning_rate": 0.05, "num_leaves": 63}


def _scored(model: Any, train: Any, test: Any, *names: str, **options: Any) -> Figures:
    epochs = len(model.fit(train, verbose=0, **options).epoch)
    found = model.evaluate(test, verbose=0, return_dict=True)
    return {name: found[name] for name in names} | {"epochs": epochs}


def _on(data: Split, kind: Any, seed: int, epochs: int | None = None, **settings: Any) -> Figures:
    model = kind(data.schema, seed=seed, **settings)
    return _scored(model, data.train, data.test, "auc", "log_loss", epochs=epochs)


def clicks(seed: int, valid: bool) -> dict[str, Figures]:
    return {
        name + suffix: _on(load(name, valid), zoo.models.DeepCTR, seed, epochs)
        for name in ("criteo", "avazu", "kuairand")
        for suffix, epochs in (("", None), ("_5_epochs", 5))
    }


def archs(seed: int, valid: bool) -> dict[str, Figures]:
    return {arch: _on(load("criteo", valid), zoo.models.DeepCTR, seed, arch=arch) for arch in ARCHS}


def watched(seed: int, valid: bool) -> dict[str, Figures]:
    data = load("watched", valid)
    return {
        "watched": _on(data, zoo.models.DeepCTR, seed),
        "watched_lr": _on(data, zoo.models.LogisticRegression, seed),
        "watched_lightgbm": _lightgbm(valid),
    }


@functools.cache
def _lightgbm(valid: bool) -> Figures:
    """With the ids as categories, a column for each genre, and early stopping. No seed matters."""
    import lightgbm

    data = load("watched", valid)
    both = pd.concat([data.train, data.test], keys=["train", "test"])
    inputs = both[["userId", "movieId"]].astype("category").join(both["genres"].str.get_dummies())
    parts = every_fifth(inputs.loc["train"]), every_fifth(data.train["watched"])
    train, held = map(lightgbm.Dataset, *parts)
    settings = {"objective": "binary", "verbose": -1, **_LIGHTGBM}
    stop = lightgbm.early_stopping(50, verbose=False)
    rounds = lightgbm.train(settings, train, 5000, [held], callbacks=[stop]).best_iteration
    whole = lightgbm.Dataset(inputs.loc["train"], data.train["watched"])
    scores = lightgbm.train(settings, whole, rounds).predict(inputs.loc["test"])
    return {"auc": roc_auc_score(data.test["watched"], scores)}


def census(seed: int, valid: bool) -> dict[str, Figures]:
    train, test, schema = load("census", valid, ("income", "never_married"))
    names = [f"{label}/{name}" for label in schema.labels for name in ("auc", "calibration")]
    return {"census": _scored(zoo.models.MMoE(schema, seed=seed), train, test, *names)}


def kuairand(seed: int, valid: bool) -> dict[str, Figures]:
    train, test, schema = load("kuairand", valid, ("click", "conversion"))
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
    for name, kind in {
        "esmm": zoo.models.ESMM,
        "mmoe": zoo.models.MMoE,
        "ple": zoo.models.PLE,
    }.items():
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


def histories(seed: int, valid: bool) -> dict[str, Figures]:
    data = Split(*_grocery(valid))
    kinds = {"din": zoo.models.DIN, "bst": zoo.models.BST, "dien": zoo.models.DIEN}
    return {name: _on(data, kind, seed, epochs=1) for name, kind in kinds.items()}


def rocket(seed: int, valid: bool) -> dict[str, Figures]:
    data = Split(*_grocery(valid))
    ways: dict[str, Any] = {
        "light_alone": {"hidden_units": LIGHT},
        "light_with_booster": {"light_units": LIGHT},
    }
    return {name: _on(data, zoo.models.DIN, seed, 1, **own) for name, own in ways.items()}


def tagger(seed: int, valid: bool) -> dict[str, Figures]:
    train, test = (
        real_data() / f"resume_ner/{part}.bmes.gz" for part in ("train", "dev" if valid else "test")
    )
    model = zoo.models.Tagger(zoo.Schema.infer(train), seed=seed)
    return {"tagger": _scored(model, train, test, "precision", "recall", "f1")}


def _of_task(frame: pd.DataFrame, label: str, task: str, seed: int, valid: bool) -> Figures:
    train, test = every_fifth(frame, valid)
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
    job.__name__: job
    for job in (
        *(clicks, watched, archs, kuairand, census),
        *(histories, rocket, tagger, movielens, airbnb),
    )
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
