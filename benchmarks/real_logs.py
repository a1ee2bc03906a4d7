"""Compressed against flat samples, both in zoo, on MovieLens (DIN) and KuaiRand (DeepFM)."""

import functools
import sys
import tempfile
from pathlib import Path
from typing import Any

import zoo
from benchmarks.click_sets import KUAIRAND_FEATURES
from benchmarks.harness import Figures, in_turn, median, ratio, real_data, steady_fit
from zoo.prepare.settings import ConvertSettings, SequenceSettings

BATCH = 1024


def _logs(data: Path, scratch: Path) -> dict[str, dict[str, Any]]:
    """For each, the settings of its conversion."""
    from zoo.prepare.sequences import sequences

    movies = {"user": "userId", "item": "movieId", "time": "timestamp", "ignore": "title"}
    movies |= {"input": f"{data}/movielens/ratings.csv.gz", "output": str(scratch / "sequences")}
    sequences(SequenceSettings.from_dict(movies | {"items": data / "movielens/movies.csv.gz"}))
    kuairand = {
        "input": f"{data}/kuairand/log_0425_0430.parquet",
        "label": "is_click",
        "group": "user_id",
        "features": KUAIRAND_FEATURES,
        "ignore": "video_id.author_id,video_id.tag",
        "join": [
            f"user_id={data}/kuairand/user_features_pure.csv.gz",
            f"video_id={data}/kuairand/video_features_basic_pure.csv.gz",
        ],
    }
    return {"movielens": {"input": str(scratch / "sequences/train.parquet")}, "kuairand": kuairand}


def train(name: str, shards: Path, compress: bool) -> Figures:
    kind = zoo.models.DIN if name == "movielens" else zoo.models.DeepCTR
    model = kind(zoo.Schema.infer(shards), compress=compress)
    return steady_fit(model, shards, BATCH, batch_size=BATCH)


def run(rounds: int) -> dict[str, Any]:
    from zoo.prepare.convert import convert

    data, figures = real_data(), {}
    if not data.is_dir():
        print(f"No real data in {data}; set ZOO_DATA.", file=sys.stderr)
        return {}
    with tempfile.TemporaryDirectory() as folder:
        for name, settings in _logs(data, Path(folder)).items():
            contenders, sizes = {}, []
            for way, compress in ((f"{name}_compressed", True), (f"{name}_flat", False)):
                output = Path(folder, way)
                chosen = ConvertSettings.from_dict(
                    settings | {"output": output, "compress": compress}
                )
                sizes.append(convert(chosen)["bytes"])
                contenders[way] = functools.partial(train, name, output, compress)
            results = in_turn(contenders, rounds)
            figures[name] = {way.split("_")[1]: median(results, way) for way in results} | {
                "vs_flat": ratio(results, *contenders),
                "bytes_vs_flat": round(sizes[1] / sizes[0], 2),
            }
    return figures
