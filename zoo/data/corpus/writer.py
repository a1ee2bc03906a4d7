"""Writes an indexed corpus, as data/corpus.py describes it, in memory for the vocabulary alone."""

import json
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np

from zoo.core.errors import InputError
from zoo.core.files import PathLike, atomic, write_text
from zoo.data.corpus.indexed import (
    AT_ONCE,
    ELEMENT_TYPES,
    HEADER,
    MAGIC,
    VERSION,
    checksums,
    corpus_files,
    fingerprint,
)

_NARROWEST_FIRST = (1, 8, 4)
_MOST_CHECKSUMS, _SHORTEST_STRETCH = 16384, 1024


class Chunk(NamedTuple):
    """The next elements, and the lengths of the next records. Either may run ahead of the other."""

    elements: np.ndarray
    lengths: np.ndarray


def write_corpus(path: PathLike, chunks: Iterable[Chunk], tokens: Iterable[bytes]) -> None:
    """`tokens` is read after the last chunk, so it may grow until then."""
    index, data, vocabulary, sidecar = corpus_files(path)
    index.parent.mkdir(parents=True, exist_ok=True)
    with (
        tempfile.TemporaryFile(dir=index.parent) as elements,
        tempfile.TemporaryFile(dir=index.parent) as lengths,
        atomic(index) as new_index,  # It comes last, so a corpus that has one is whole.
    ):
        for chunk in chunks:
            elements.write(narrowed(chunk.elements, np.dtype("<i4")).data)
            lengths.write(narrowed(chunk.lengths, np.dtype("<i4")).data)
        tokens = list(tokens)
        if broken := next((one for one in tokens if b"\n" in one or b"\r" in one), None):
            raise InputError(f"the token {broken.decode()[:40]!r} holds a line break")
        kind = next(
            k for k in _NARROWEST_FIRST if len(tokens) - 1 <= np.iinfo(ELEMENT_TYPES[k]).max
        )
        with atomic(data) as temporary, temporary.open("wb") as stream:
            for values in _read_back(elements):
                stream.write(narrowed(values, np.dtype(ELEMENT_TYPES[kind])).data)
        with new_index.open("wb") as stream:
            _write_index(stream, kind, lengths)
        with atomic(vocabulary) as temporary:
            temporary.write_bytes(b"\n".join([*tokens, b""]))
        largest = max(data.stat().st_size, new_index.stat().st_size)
        stretch = _SHORTEST_STRETCH * (1 + largest // (_SHORTEST_STRETCH * _MOST_CHECKSUMS))
        meta = {"version": VERSION, "vocabulary": fingerprint(tokens), "stretch": stretch}
        meta |= {"idx": [*checksums(new_index, stretch)], "bin": [*checksums(data, stretch)]}
        write_text(sidecar, json.dumps(meta))


def narrowed(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """NumPy's own cast would wrap a large value round without a word."""
    if (bad := (values < 0) | (values > np.iinfo(dtype).max)).any():
        raise InputError(f"a corpus of {dtype.name} cannot hold the value {values[bad][0]}")
    return np.ascontiguousarray(values, dtype)


def _read_back(stream: IO[bytes]) -> Iterator[np.ndarray]:
    stream.seek(0)
    while block := stream.read(4 * AT_ONCE):
        yield np.frombuffer(block, "<i4")


def _write_index(stream: IO[bytes], kind: int, lengths: IO[bytes]) -> None:
    records, width, end = lengths.tell() // 4, np.dtype(ELEMENT_TYPES[kind]).itemsize, 0
    stream.write(HEADER.pack(MAGIC, 1, kind, records, 2))
    stream.writelines(some.data for some in _read_back(lengths))
    for some in _read_back(lengths):
        bounds = end + np.r_[0, np.cumsum(some, dtype=np.int64)] * width
        stream.write(bounds[:-1].astype("<i8").data)
        end = bounds[-1]
    stream.write(np.array([0, records], "<i8").data)  # All of it is one document.


def is_corpus(path: Path) -> bool:
    """Whether this is one of a corpus's files."""
    files = corpus_files(path)
    return path in files and (path.suffix == ".idx" or files[0].exists() or _is_binary(path))


def _is_binary(path: Path) -> bool:
    with path.open("rb") as stream:
        return path.suffix == ".bin" and min(stream.read(4096), default=0) < ord("\t")
