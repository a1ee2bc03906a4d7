"""The quality of metapath2vec on the AMiner and MovieLens graphs in the folder ZOO_DATA, beside
gensim's on the same walks. Each figure is a mean over the seeds."""

import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import zoo
from benchmarks.harness import real_data
from zoo.core.settings import Settings, setting
from zoo.prepare.settings import WalkSettings
from zoo.solvers.settings import SkipGramSettings

_SHAPE = {"embed_size": 64, "min_count": 1}
_TOP = 10


@dataclass(frozen=True)
class Options(Settings):
    seeds: int = setting(5, "Each has its own walks and split.", minimum=1)
    first_seed: int = setting(0, "Settings are chosen on seeds from 100 on.", minimum=0)


def _walks(folder: Path, seed: int, **given: Any) -> Path:
    from zoo.prepare.walks import walks

    walks(WalkSettings(output=str(folder / "walks.txt"), seed=seed, **given))
    return folder / "walks.txt"


def _ours(walks: Path, epochs: int, seed: int, **settings: Any) -> Any:
    model = zoo.models.SkipGram(seed=seed, **_SHAPE | settings)
    model.fit(walks, epochs=epochs, verbose=0)
    return model


def _gensim(walks: Path, epochs: int, seed: int, rate: float) -> Any:
    from gensim.models import Word2Vec

    shape = {"sg": 1, "vector_size": _SHAPE["embed_size"], "min_count": _SHAPE["min_count"]}
    return Word2Vec(
        corpus_file=str(walks), epochs=epochs, seed=seed, alpha=rate, workers=2, **shape
    ).wv


def aminer(folder: Path, seed: int, with_peer: bool = True) -> dict[str, float]:
    """The 5-fold accuracy of a logistic regression from a paper's vector to its field."""
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import StratifiedKFold, cross_val_score

    data = real_data() / "aminer"
    edges = [f"paper:{kind}={data}/paper_{kind}.tsv.gz" for kind in ("author", "reference")]
    walks = _walks(folder, seed, edges=edges, metapath="paper,author,paper,reference")
    fields = np.loadtxt(data / "paper_labels.txt")
    papers = [f"paper:{number}" for number in range(len(fields))]
    vectors = {"zoo": _ours(walks, 2, seed).vectors(papers).to_numpy()}
    if with_peer:
        vectors["gensim"] = _gensim(walks, 2, seed, SkipGramSettings().learning_rate)[papers]
    classifier = LogisticRegression(max_iter=1000)
    folds = StratifiedKFold(5, shuffle=True, random_state=seed)
    return {
        name: cross_val_score(classifier, x, fields, cv=folds).mean() for name, x in vectors.items()
    }


def split_ratings(folder: Path, seed: int) -> tuple[Path, pd.Series, pd.Series]:
    """Walks over a random 80% of the ratings, and each user's known and held-out movies."""
    ratings = pd.read_csv(real_data() / "movielens/ratings.csv.gz")
    is_held = np.random.RandomState(seed).random_sample(len(ratings)) < 0.2
    ratings[~is_held].to_csv(folder / "edges.csv", index=False)
    edges = f"user:movie={folder}/edges.csv"
    walks = _walks(folder, seed, edges=edges, metapath="user,movie", walks_per_node=50)
    tokens = "movie:" + ratings["movieId"].astype(str)
    users = "user:" + ratings["userId"].astype(str)
    known, held = (tokens[part].groupby(users[part]).agg(set) for part in (~is_held, is_held))
    return walks, known, held


def recall(found: Any, known: pd.Series, held: pd.Series) -> float:
    """`found` has each user's movies, the nearest first."""
    firsts = {u: [one for one in found[u] if one not in known[u]][:_TOP] for u in held.index}
    return float(np.mean([len(held[u].intersection(firsts[u])) / len(held[u]) for u in held.index]))


def movielens(folder: Path, seed: int) -> dict[str, float]:
    walks, known, held = split_ratings(folder, seed)
    top = known.map(len).max() + _TOP
    model, figures = _ours(walks, 5, seed), {}
    for name, by in (("zoo", None), ("zoo_by_cosine", "cosine")):
        similar = model.similar(held.index, top, "movie", by)
        figures[name] = recall(similar.groupby("query")["token"].agg(list), known, held)
    for rate in {0.025, SkipGramSettings().learning_rate}:  # gensim's default, and ours.
        peer = _gensim(walks, 5, seed, rate)
        movies = np.array([token for token in peer.index_to_key if token.startswith("movie:")])
        units = peer[movies] / np.linalg.norm(peer[movies], axis=1, keepdims=True)
        found = {user: movies[np.argsort(-units @ peer[user])[:top]] for user in held.index}
        figures[f"gensim_{rate}"] = recall(found, known, held)
    return figures


def run(options: Options) -> dict[str, Any]:
    seeds, figures = range(options.first_seed, options.first_seed + options.seeds), {}
    with tempfile.TemporaryDirectory() as folder:
        for name, job in (("aminer_accuracy", aminer), ("movielens_recall", movielens)):
            each = pd.DataFrame([job(Path(folder), seed) for seed in seeds])
            figures[name] = each.mean().round(4).to_dict()
    return figures
