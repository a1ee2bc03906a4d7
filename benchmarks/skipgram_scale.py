"""One epoch of `zoo skipgram train` with 10M tokens of width 100, on generated corpora of two
lengths. Each token occurs once, and the rest of the text is skewed."""

import json
import re
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.harness import skewed_ranks
from benchmarks.processes import zoo_command
from zoo.core.settings import Settings, setting
from zoo.data.corpus.writer import Chunk, write_corpus

_LINE, _LINES_AT_ONCE = 40, 25_000


@dataclass(frozen=True)
class Options(Settings):
    tokens: int = setting(10_000_000, "Distinct ones.", minimum=1_000_000)
    lengths: tuple[int, ...] = setting((2, 8), "Of the corpora, in vocabularies.", minimum=2)
    store: str = setting("tfra", "Where the rows live.", choices=["tfra", "flat"])


def _chunks(tokens: int, length: int) -> Iterator[Chunk]:
    random, size = np.random.RandomState(0), _LINE * _LINES_AT_ONCE
    for start in range(0, tokens * length, size):
        ranks = skewed_ranks(random, tokens, size, 1.05)
        ranks[::length] = (start // length + np.arange(len(ranks[::length]))) % tokens
        yield Chunk(ranks, np.full(_LINES_AT_ONCE, _LINE))


def run(options: Options) -> dict[str, Any]:
    figures = {}
    for length in options.lengths:
        with tempfile.TemporaryDirectory() as folder:
            corpus, names = Path(folder, "walks.idx"), (b"n:%d" % n for n in range(options.tokens))
            write_corpus(corpus, _chunks(options.tokens, length), names)
            flags = {"min_count": 1, "epochs": 1, "store": options.store}
            done = zoo_command("skipgram train", train=corpus, model_dir=f"{folder}/run", **flags)
        figures[f"{options.tokens * length:,} tokens"] = {
            "vocabulary": json.loads(done.out)["tokens"],
            "tokens_per_s": re.findall(r"(\S+) tokens/s", done.err)[-1],
            "seconds": round(done.seconds),
            "peak_gib": round(done.peak_gib, 2),
        }
    return figures
