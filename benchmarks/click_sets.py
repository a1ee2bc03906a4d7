"""The real data sets with binary labels, each as a DataFrame to train on and one to score.

With `valid`, the part to score is cut from the training data as the test was cut from the whole.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

import zoo
from benchmarks.harness import real_data

KUAIRAND_FEATURES = "user_id,video_id,hourmin,tab,duration_ms,author_id,freshness_days,tag"


class Split(NamedTuple):
    train: pd.DataFrame
    test: pd.DataFrame
    schema: zoo.Schema


def last_fifth(frame: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    cut = round(len(frame) * 0.8)
    return frame.iloc[:cut], frame.iloc[cut:]


def every_fifth(frame: pd.DataFrame, valid: bool = False) -> tuple[pd.DataFrame, pd.DataFrame]:
    is_test = np.arange(len(frame)) % 5 == 0
    return every_fifth(frame[~is_test]) if valid else (frame[~is_test], frame[is_test])


def criteo(valid: bool) -> Split:
    paths = [real_data() / f"criteo/{part}.tsv.gz" for part in ("train", "test")]
    schema = zoo.Schema.infer(paths[0])
    names = [*schema.labels, *(feature.name for feature in schema.features)]
    train, test = (pd.read_csv(one, sep="\t", names=names, dtype=str) for one in paths)
    return Split(*(every_fifth(train) if valid else (train, test)), schema)


def avazu(valid: bool) -> Split:
    paths = [real_data() / f"avazu/{part}.csv.gz" for part in ("train", "test")]
    train, test = (pd.read_csv(one, dtype=str) for one in paths)
    train, test = last_fifth(train.sort_values("hour", kind="stable")) if valid else (train, test)
    return Split(train, test, zoo.Schema.infer(train, "click", ignore=["id"]))


def kuairand(valid: bool, labels: tuple[str, ...] = ("click",)) -> Split:
    """The last fifth by time is the test. A conversion is a click with a like."""
    log = pd.read_parquet(real_data() / "kuairand/log_0425_0430.parquet")
    log = log.sort_values("time_ms", kind="stable").assign(
        click=lambda one: one["is_click"], conversion=lambda one: one["is_click"] & one["is_like"]
    )
    train, test = last_fifth(log[[*KUAIRAND_FEATURES.split(","), *labels]])
    train, test = last_fifth(train) if valid else (train, test)
    return Split(train, test, zoo.Schema.infer(train, labels))


def watched(valid: bool) -> Split:
    """MovieLens: each rated movie against an unrated one, drawn by popularity. So the label lies
    almost wholly in how the user and the movie go together."""
    ratings = pd.read_csv(real_data() / "movielens/ratings.csv.gz")[["userId", "movieId"]]
    movies = pd.read_csv(real_data() / "movielens/movies.csv.gz")[["movieId", "genres"]]
    random = np.random.RandomState(0)
    drawn = ratings.assign(movieId=random.permutation(ratings["movieId"]))
    pairs = pd.concat([ratings.assign(watched=1), drawn.assign(watched=0)])
    pairs = pairs.drop_duplicates(["userId", "movieId"]).merge(movies)
    train, test = every_fifth(pairs.sample(frac=1, random_state=random), valid)
    return Split(train, test, zoo.Schema.infer(train, "watched"))


def census(valid: bool, labels: tuple[str, ...] = ("income",)) -> Split:
    """The tasks of the MMoE paper: an income over 50,000, and never married."""
    names = (real_data() / "census/columns.txt").read_text().split()

    def read(part: str) -> pd.DataFrame:
        path = real_data() / f"census/{part}.data.gz"
        frame = pd.read_csv(path, names=names, skipinitialspace=True, keep_default_na=False)
        tasks = {
            "income": ~frame.pop("income_50k").str.startswith("-"),
            "never_married": frame.pop("marital_stat") == "Never married",
        }
        return frame.assign(**{name: tasks[name].astype(int) for name in labels})

    train, test = every_fifth(read("train")) if valid else (read("train"), read("test"))
    return Split(train, test, zoo.Schema.infer(train, labels))


SETS: dict[str, Callable[..., Split]] = {
    one.__name__: one for one in (criteo, avazu, kuairand, watched, census)
}


@functools.cache
def load(name: str, valid: bool, *labels: tuple[str, ...]) -> Split:
    return SETS[name](valid, *labels)
