"""Whether an item's title or picture helps to score items that training has never seen."""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import zoo
from benchmarks.harness import real_data
from benchmarks.processes import zoo_command

MINI_LM, VIT = "sentence-transformers/all-MiniLM-L6-v2", "google/vit-base-patch16-224"
_PICTURES, _DRAWS = 500, 200


def _compared(log: pd.DataFrame, vectors: Path, seeds: int) -> dict[str, Any]:
    """A fifth of the items is held out whole. The interval is a bootstrap over those items, since
    an item's samples do not vary independently."""
    from sklearn.metrics import roc_auc_score

    items = np.random.RandomState(0).permutation(log["item"].unique())
    held = items[: len(items) // 5]
    train, test = log[~log["item"].isin(held)], log[log["item"].isin(held)]
    plain = zoo.Schema((zoo.Feature("user"), zoo.Feature("item")), ("click",))
    schemas = {
        "ids": plain,
        "vectors": plain.with_feature("item", init_from=str(vectors), project=[256, 64, 16]),
    }
    scores: dict[str, list[np.ndarray]] = {name: [] for name in schemas}
    for name, schema in schemas.items():
        for seed in range(seeds):
            model = zoo.models.DeepCTR(schema, seed=seed)
            model.fit(train, verbose=0)
            scores[name].append(model.predict(test)[:, 0])

    def aucs(weights: np.ndarray | None = None) -> dict[str, float]:
        return {
            name: float(
                np.mean([roc_auc_score(test["click"], one, sample_weight=weights) for one in some])
            )
            for name, some in scores.items()
        }

    random, places = np.random.RandomState(0), pd.Index(held).get_indexer(test["item"])
    draws = (aucs(random.poisson(1, len(held))[places]) for _ in range(_DRAWS))
    low, high = np.percentile([one["vectors"] - one["ids"] for one in draws], [2.5, 97.5])
    figures = aucs() | {"gain_low": low, "gain_high": high}
    return {name: round(one, 4) for name, one in figures.items()} | {"samples": len(test)}


def titles(seeds: int) -> dict[str, Any]:
    """A rating of 4 or more is a click."""
    ratings = pd.read_csv(real_data() / "movielens/ratings.csv.gz")
    log = ratings.rename(columns={"userId": "user", "movieId": "item"}).assign(
        click=ratings["rating"] >= 4
    )
    with tempfile.TemporaryDirectory() as folder:
        flags = {"input": real_data() / "movielens/movies.csv.gz", "id": "movieId", "text": "title"}
        done = zoo_command("data embed", encoder=MINI_LM, output=f"{folder}/v.parquet", **flags)
        figures = _compared(log, Path(folder, "v.parquet"), seeds)
    return {"titles": figures | {"embed_seconds": round(done.seconds)}}


def digits(seeds: int) -> dict[str, Any]:
    """Real pictures, and generated clicks: each user likes half of the digits."""
    from PIL import Image
    from sklearn.datasets import load_digits

    known, random = load_digits(), np.random.RandomState(0)
    likes = np.array([random.permutation(10) < 5 for _ in range(50)])
    user, item = random.randint(len(likes), size=40_000), random.randint(_PICTURES, size=40_000)
    chance = np.where(likes[user, known.target[item]], 0.9, 0.1)
    log = pd.DataFrame({"user": user, "item": item, "click": random.binomial(1, chance)})
    with tempfile.TemporaryDirectory() as folder:
        table = pd.DataFrame({"item": range(_PICTURES)}).assign(
            file=lambda t: t["item"].astype(str) + ".png"
        )
        for pixels, name in zip(known.images, table["file"], strict=False):
            Image.fromarray(np.uint8(pixels * 15)).save(Path(folder, name))
        table.to_csv(f"{folder}/items.csv", index=False)
        flags = {"input": f"{folder}/items.csv", "id": "item", "image": "file"}
        done = zoo_command("data embed", encoder=VIT, output=f"{folder}/v.parquet", **flags)
        figures = _compared(log, Path(folder, "v.parquet"), seeds)
    return {"digits": figures | {"embed_seconds": round(done.seconds)}}
