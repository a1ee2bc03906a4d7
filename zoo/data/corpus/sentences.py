"""From whatever a user passes as sentences or walks to one Corpus."""

import itertools
import numbers
import os
import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from zoo.core.errors import InputError
from zoo.core.files import PathLike, local_files
from zoo.data.corpus.indexed import Corpus, corpus_files
from zoo.data.corpus.writer import Chunk, is_corpus, write_corpus
from zoo.data.plain_text import line_not_utf8, not_utf8, open_text

_CHUNK_BYTES, _CHUNK_SENTENCES, _JUDGED_BYTES = 8 << 20, 10_000, 1 << 16
_SPACES = b" \t\n\r\v\f"
_NONE = np.zeros(0, np.int32)


def open_corpus(data: Any, scratch: PathLike, vocabulary: PathLike | None = None) -> Corpus:
    """Files of text, indexed corpora, or lists of tokens. What needs encoding goes to `scratch`."""
    if isinstance(data, Corpus):
        return data
    encoder = _Encoder()
    named = data if isinstance(data, list | tuple) else [data]
    if named and all(isinstance(one, str | os.PathLike) for one in named):
        sources = _sources(data, vocabulary)
        if len(sources) == 1 and isinstance(sources[0], Corpus) and sources[0].tokens is not None:
            return sources[0]
        chunks: Iterable[Chunk] = itertools.chain.from_iterable(map(encoder.of_file, sources))
    elif isinstance(data, Iterable) and not hasattr(data, "columns"):
        chunks = encoder.of_lists(data)
    else:
        raise InputError(f"expected file names or lists of tokens, not {type(data).__name__}")
    write_corpus(scratch, chunks, encoder.numbers)
    return Corpus(scratch)


def _sources(patterns: Any, vocabulary: PathLike | None) -> list[Any]:
    try:
        paths = local_files(patterns)
    except InputError:
        if not isinstance(patterns, str) and any(" " in str(one) for one in patterns):
            raise InputError(
                "a text is taken as a file's name; split sentences into lists"
            ) from None
        raise
    indexes = {p: corpus_files(p)[0] for p in paths if is_corpus(p)}
    if vocabulary and not indexes:
        raise InputError("--vocabulary is for an indexed corpus, and there is no .idx file")
    corpora = [Corpus(index, vocabulary) for index in dict.fromkeys(indexes.values())]
    return [*corpora, *(path for path in paths if path not in indexes)]


def token_bytes(token: object) -> bytes:
    if isinstance(token, bool) or not isinstance(token, str | bytes | numbers.Integral):
        raise InputError(f"a token is text or an integer, not {token!r:.40}")
    try:
        return token.decode().encode() if isinstance(token, bytes) else str(token).encode()
    except UnicodeError:
        raise InputError(f"the token {token!r:.40} is not valid UTF-8") from None


class _Encoder:
    """Numbers the tokens as they come."""

    def __init__(self) -> None:
        self.numbers: dict[bytes, int] = {}

    def _number(self, tokens: Sequence[bytes]) -> np.ndarray:
        known = self.numbers
        return np.fromiter((known.setdefault(one, len(known)) for one in tokens), np.int32)

    def of_lists(self, sentences: Iterable[Any]) -> Iterator[Chunk]:
        rest = iter(sentences)
        while some := list(itertools.islice(rest, _CHUNK_SENTENCES)):
            for one in some:
                if isinstance(one, str | bytes) or not hasattr(one, "__len__"):
                    raise InputError(f"a sentence must be a list of tokens, not {one!r:.40}")
            tokens = [token_bytes(token) for sentence in some for token in sentence]
            if b"" in tokens:
                raise InputError("a sentence holds an empty token")
            yield Chunk(self._number(tokens), np.array([len(sentence) for sentence in some]))

    def of_file(self, source: Any) -> Iterator[Chunk]:
        return self._of_corpus(source) if isinstance(source, Corpus) else self._of_text(source)

    def _of_corpus(self, corpus: Corpus) -> Iterator[Chunk]:
        """Without a vocabulary, the values themselves are the tokens."""
        for _, values in corpus.elements():
            distinct, places = np.unique(values, return_inverse=True)
            spelled = [corpus.tokens[v] if corpus.tokens else b"%d" % v for v in distinct.tolist()]
            yield Chunk(self._number(spelled)[places], _NONE)
        yield from (Chunk(_NONE, lengths) for lengths in corpus.lengths())

    def _of_text(self, path: Path) -> Iterator[Chunk]:
        """A line may be longer than a chunk, or than memory."""
        lines_done, open_length = 0, 0
        for text in _whole_words(path):
            if not (lines_done or open_length):
                _warn_of_odd_text(path, text[:_JUDGED_BYTES].decode(errors="ignore"))
            try:
                lines = pa.array(text.split(b"\n"), pa.large_binary()).cast(pa.large_string())
            except pa.ArrowInvalid:
                raise not_utf8(path, lines_done + line_not_utf8(text)) from None
            lines = pc.ascii_trim_whitespace(lines)
            words = pc.ascii_split_whitespace(pc.if_else(pc.equal(lines, ""), None, lines))
            lengths = pc.list_value_length(words).fill_null(0).to_numpy().astype(np.int64)
            coded = pc.list_flatten(words).dictionary_encode()
            distinct = coded.dictionary.cast(pa.large_binary()).to_numpy(zero_copy_only=False)
            lengths[0] += open_length
            lines_done, open_length = lines_done + len(lengths) - 1, lengths[-1]
            yield Chunk(self._number(distinct)[coded.indices.to_numpy()], lengths[:-1])
        if open_length:
            yield Chunk(_NONE, np.array([open_length]))


def _warn_of_odd_text(path: Path, text: str) -> None:
    if 20 * text.count("\xa0") > text.count(" "):
        warnings.warn(f"{path}: its no-break spaces do not part tokens", stacklevel=2)
    if len(re.findall("[a-zA-Z][\u0300-\u036f]", text)) > len(re.findall("[\xc0-\u024f]", text)):
        warnings.warn(f"{path}: its accents stand apart (NFD), unlike in most text", stacklevel=2)


def _whole_words(path: Path) -> Iterator[bytes]:
    with open_text(path) as stream:
        rest = b""
        while block := stream.read(_CHUNK_BYTES):
            cut = 1 + max(block.rfind(space) for space in _SPACES)
            if not cut and len(rest) > _CHUNK_BYTES // 2:
                raise InputError(f"{path}: a token is over 4 MiB long; is this text?")
            if cut:
                yield rest + block[:cut]
            rest = block[cut:] if cut else rest + block
        yield rest
