"""Skip-gram against gensim in its corpus_file mode, on the news corpus in the folder ZOO_DATA:
whole processes with 2 threads, which read plain text and save a model. gensim scores both."""

import functools
import gzip
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.harness import Figures, in_turn, median, ratio, real_data
from benchmarks.processes import timed, zoo_command
from zoo.core.settings import Settings, setting
from zoo.solvers.settings import SkipGramSettings

EPOCHS, THREADS = 5, 2
RATE = SkipGramSettings().learning_rate  # Both sides use it.
_GENSIM = f"""
import sys
from gensim.models import Word2Vec
Word2Vec(
    corpus_file=sys.argv[1], sg=1, vector_size=100, window=5, negative=5, min_count=5, sample=1e-3,
    alpha={RATE}, epochs={EPOCHS}, workers={THREADS},
).save(sys.argv[2])
"""


@dataclass(frozen=True)
class Options(Settings):
    rounds: int = setting(3, "Runs of each contender; NCE has one.", minimum=1)


def _scored(vectors: Any, seconds: float, tokens: int) -> Figures:
    folder = real_data() / "text"
    analogies = vectors.evaluate_word_analogies(folder / "questions-words.txt", 30_000)
    rated = {"wordsim": "wordsim353.tsv", "simlex": "simlex999.txt"}
    speed = {"samples_per_s": EPOCHS * tokens / seconds, "seconds": seconds}
    scores = {name: vectors.evaluate_word_pairs(folder / f)[1][0] for name, f in rated.items()}
    return speed | {"analogy": analogies[0]} | scores


def run_zoo(text: Path, tokens: int, loss: str) -> Figures:
    from gensim.models import KeyedVectors

    with tempfile.TemporaryDirectory(dir=text.parent) as run:
        done = zoo_command("skipgram train", train=text, model_dir=run, threads=THREADS, loss=loss)
        zoo_command("skipgram vectors", model_dir=run, output=f"{run}/vectors.bin")
        vectors = KeyedVectors.load_word2vec_format(f"{run}/vectors.bin", binary=True)
    return _scored(vectors, done.seconds, tokens)


def run_gensim(text: Path, tokens: int) -> Figures:
    from gensim.models import Word2Vec

    saved = str(text.with_name("gensim"))
    done = timed(sys.executable, "-c", _GENSIM, text, saved)
    return _scored(Word2Vec.load(saved).wv, done.seconds, tokens)


def run(options: Options) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        text = Path(folder, "news.txt")  # gensim can neither unpack nor lower-case in this mode.
        news = gzip.decompress((real_data() / "text/news.txt.gz").read_bytes()).decode().lower()
        text.write_text(news, encoding="utf-8")
        work = text, len(news.split())
        contenders: dict[str, Any] = {
            "zoo": functools.partial(run_zoo, *work, "negative_sampling"),
            "gensim": functools.partial(run_gensim, *work),
        }
        results = in_turn(contenders, options.rounds)
        results |= in_turn({"nce": functools.partial(run_zoo, *work, "nce")}, 1)
    names = ("seconds", "analogy", "wordsim", "simlex")
    each = {one: {name: median(results, one, name) for name in names} for one in results}
    return {"vs_gensim": ratio(results, "zoo", "gensim")} | each.pop("zoo") | each
