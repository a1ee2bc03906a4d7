"""`zoo data walks`: from edge lists to random walks of `type:id` tokens."""

import itertools
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from zoo.core.errors import InputError, unknown
from zoo.core.files import local_files
from zoo.core.settings import Json
from zoo.data.corpus.writer import Chunk, write_corpus
from zoo.data.plain_text import new_file
from zoo.ops.library import kernels, plain_errors
from zoo.prepare.edges import EdgeFile
from zoo.prepare.settings import WalkSettings

_TOKENS_AT_ONCE = 1 << 20


class _Graph:
    """Edges lead both ways. One that is listed twice is twice as likely to be taken."""

    def __init__(self, settings: WalkSettings) -> None:
        files: list[Any] = [
            (t, f) for t, given in settings.edge_lists() for f in local_files(given)
        ]
        found = [EdgeFile(path, t, settings.header).edges(settings.weight) for t, path in files]
        if settings.weight and all(one.weights is None for one in found):
            raise InputError(f"no edge list has the column {settings.weight!r}")
        self.type_names = list(dict.fromkeys(name for types, _ in files for name in types))
        sizes = [len(one.ends[0]) for one in found]
        if not sum(sizes):
            raise InputError(f"{files[0][1]}: there are no edges")
        ends = [chunk for side in (0, 1) for one in found for chunk in one.ends[side].chunks]
        coded = pa.chunked_array(ends).cast(pa.large_string()).combine_chunks().dictionary_encode()
        self.tokens, self.sources = coded.dictionary, coded.indices.to_numpy()
        self.targets = np.roll(self.sources, sum(sizes))
        self.types = np.zeros(len(self.tokens), np.int32)
        kinds = [self.type_names.index(types[side]) for side in (0, 1) for types, _ in files]
        self.types[self.sources] = np.repeat(kinds, sizes * 2)
        weights = [np.ones(len(e.ends[0])) if e.weights is None else e.weights for e in found]
        self.weights = np.concatenate(weights * 2)

    def handle(self, by_type: bool) -> object:
        types, used = len(self.type_names) if by_type else 1, self.weights > 0
        targets = self.targets[used]
        lists = self.sources[used].astype(np.int64) * types + self.types[targets] * by_type
        order = np.argsort(lists, kind="stable")
        starts = np.r_[0, np.cumsum(np.bincount(lists, minlength=len(self.tokens) * types))]
        return kernels().zoo_create_graph(types, starts, targets[order], self.weights[used][order])


def _metapath(settings: WalkSettings, type_names: list[str]) -> list[int]:
    """One turn of it, without the return to its first type."""
    path = list(settings.metapath)
    for name in path:
        if name not in type_names:
            raise unknown("type", name, type_names)
    path = path[:-1] if len(path) > 1 and path[0] == path[-1] else path
    joined = [{*types} for types, _ in settings.edge_lists()]
    for step in itertools.pairwise(path + path[:1]):
        if {*step} not in joined:
            raise InputError("the metapath goes from {} to {}, and no edge does".format(*step))
    return [type_names.index(name) for name in path]


def walks(settings: WalkSettings) -> Json:
    graph = _Graph(settings)
    metapath = _metapath(settings, graph.type_names)
    starts = np.flatnonzero(graph.types == metapath[0] if metapath else graph.types >= 0)
    visits, lengths = np.zeros(len(graph.tokens), np.int64), np.zeros(settings.length + 1, np.int64)

    def chunks() -> Iterator[Chunk]:
        handle, done = graph.handle(by_type=bool(metapath)), 0
        for turn in range(settings.walks_per_node):
            order = np.random.RandomState([settings.seed, turn]).permutation(starts).astype("i4")
            for nodes in np.array_split(order, 1 + len(order) * settings.length // _TOKENS_AT_ONCE):
                walked = kernels().zoo_walk(
                    handle, nodes, metapath or [0], settings.length, settings.seed, done
                )
                walked, done = walked.numpy(), done + len(nodes)
                chunk = Chunk(walked[walked >= 0], np.sum(walked >= 0, axis=1))
                np.add.at(visits, chunk.elements, 1)
                np.add.at(lengths, chunk.lengths, 1)
                yield chunk

    with plain_errors():
        if settings.output.endswith(".idx"):
            write_corpus(
                settings.output, chunks(), graph.tokens.cast(pa.large_binary()).to_pylist()
            )
        else:
            _write_text(settings.output, chunks(), graph.tokens)
    if (short := 1 - lengths[-1] / lengths.sum()) > 0.5:
        warnings.warn(f"{short:.0%} of the walks met a dead end before their length", stacklevel=2)
    return {
        "walks": int(lengths.sum()),
        "tokens": int(visits.sum()),
        "edges": len(graph.sources) // 2,
        "nodes": dict(zip(graph.type_names, np.bincount(graph.types).tolist(), strict=False)),
        "unvisited": int(np.sum(visits == 0)),
    }


def _write_text(path: str, chunks: Iterator[Chunk], tokens: pa.Array) -> None:
    if (at := pc.index(pc.match_substring_regex(tokens, r"[\s\v]"), True).as_py()) >= 0:
        raise InputError(
            f"text cannot hold the space in {tokens[at].as_py()!r:.40}; end --output in .idx, "
            "for an indexed corpus, which `zoo skipgram train` reads too"
        )
    with new_file(path) as stream:
        for elements, lengths in chunks:
            lists = pa.LargeListArray.from_arrays(
                np.r_[0, np.cumsum(lengths)], tokens.take(elements)
            )
            lines = pc.binary_join(lists, pa.scalar(" ", pa.large_string())).cast(pa.large_binary())
            stream.write(b"\n".join([*lines.to_pylist(), b""]))
