"""A corpus in the numbers of a tokenizer: learns one, encodes text, and checks what is encoded."""

import itertools
import logging
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

from zoo.core.errors import InputError
from zoo.core.extras import from_text_extra
from zoo.core.files import PathLike, local_files, write_text
from zoo.core.hub import find_tokenizer
from zoo.data.corpus.indexed import Corpus, corpus_files
from zoo.data.corpus.writer import Chunk, is_corpus, write_corpus
from zoo.data.pieces import END, SENTINELS, BlankFiller
from zoo.data.plain_text import all_lines

log = logging.getLogger(__name__)
_AT_ONCE, _MOST_LEARNED_LINES, _UNKNOWN = 10_000, 1_000_000, "<unk>"


def find_parts(data: Any) -> Corpus | Sequence[Path]:
    """One indexed corpus, or files of text."""
    named = data if isinstance(data, list | tuple) else [data]
    if not all(isinstance(one, str | os.PathLike) for one in named):
        raise InputError(f"expected text files or an indexed corpus, not {type(data).__name__}")
    paths = local_files(named)
    indexes = {corpus_files(path)[0] for path in paths if is_corpus(path)}
    known = {file for index in indexes for file in (*corpus_files(index), _tokenizer_file(index))}
    if len(indexes) > 1 or (indexes and {*paths} - known):
        raise InputError("give either text files, or one indexed corpus")
    return Corpus(indexes.pop()) if indexes else paths


def _tokenizer_file(index: Path) -> Path:
    return index.with_suffix(".tokenizer.json")


def _lines(paths: Iterable[Path]) -> Iterator[str]:
    return (line for path in paths for _, line in all_lines(path) if line.strip())


def tokenizer_for(parts: Corpus | Sequence[Path], size: int) -> str:
    """That of an indexed corpus, or else a byte-level BPE that it learns from the text."""
    library = from_text_extra("tokenizers")
    if not isinstance(parts, Corpus):
        log.info("Learning a tokenizer of %s pieces.", f"{size:,}")
        learned = library.ByteLevelBPETokenizer(add_prefix_space=True)
        lines = itertools.islice(_lines(parts), _MOST_LEARNED_LINES)
        learned.train_from_iterator(lines, size - len(SENTINELS) - 1, show_progress=False)
        return learned.to_str()
    if (beside := _tokenizer_file(parts.index)).exists():
        return find_tokenizer(str(beside))
    if parts.tokens is None:
        raise InputError(f"{parts.index} does not name its vocabulary; give its --tokenizer")
    numbers = {token.decode(): number for number, token in enumerate(parts.tokens)}
    numbers.setdefault(_UNKNOWN, len(parts.tokens))
    words = library.Tokenizer(library.models.WordLevel(numbers, _UNKNOWN))
    words.pre_tokenizer = library.pre_tokenizers.WhitespaceSplit()
    return words.to_str()


def with_sentinels(definition: str) -> tuple[str, int]:
    """Any that it lacks come after its own pieces, whose numbers stay. Also gives its size."""
    tokenizer = from_text_extra("tokenizers").Tokenizer.from_str(definition)
    tokenizer.add_special_tokens([END, *SENTINELS])
    return tokenizer.to_str(), 1 + max(tokenizer.get_vocab().values())


def _spelled(tokenizer: BlankFiller) -> list[bytes]:
    """As a .vocab file has them."""
    pieces = {number: piece for piece, number in tokenizer.library.get_vocab().items()}
    listed = (pieces.get(number, "") for number in range(max(pieces) + 1))
    return [piece.replace("\n", "\\n").replace("\r", "\\r").encode() for piece in listed]


def open_tokenized(
    parts: Corpus | Sequence[Path], tokenizer: BlankFiller, scratch: PathLike
) -> Corpus:
    """Text is encoded into `scratch`, a record for each line, which ends with `</s>`."""
    if isinstance(parts, Corpus):
        _require_same_vocabulary(parts, tokenizer)
        return parts

    def chunks() -> Iterator[Chunk]:
        lines = _lines(parts)
        while some := list(itertools.islice(lines, _AT_ONCE)):
            records = [[*ids, tokenizer.end] for ids in tokenizer.plain(some)]
            elements = np.fromiter(itertools.chain(*records), np.int32)
            yield Chunk(elements, np.array([*map(len, records)]))

    write_text(_tokenizer_file(Path(scratch)), tokenizer.library.to_str())
    write_corpus(scratch, chunks(), _spelled(tokenizer))
    return Corpus(scratch)


def _require_same_vocabulary(corpus: Corpus, tokenizer: BlankFiller) -> None:
    def refuse(cause: str) -> NoReturn:
        raise InputError(
            f"{corpus.data} was encoded with another vocabulary than this model's: {cause}. Give "
            "the --tokenizer that wrote it, or train on its text"
        )

    ours = _spelled(tokenizer)
    for number, (theirs, own) in enumerate(zip(corpus.tokens or (), ours, strict=False)):
        if theirs != own:
            refuse(
                f"piece {number} is {theirs.decode()[:40]!r} there and {own.decode()[:40]!r} here"
            )
    is_text = np.ones(len(ours) + 1, bool)
    is_text[[*tokenizer.sentinels, -1]] = False
    if np.flatnonzero(is_text)[-2] > np.iinfo(corpus.dtype).max:  # The last may be `</s>`.
        refuse(f"its {corpus.dtype.name} cannot hold {len(ours):,} pieces")
    for start, values in corpus.elements():
        if not (fine := is_text[np.clip(values.astype(np.int64), -1, len(ours))]).all():
            at = int(np.argmin(fine))
            refuse(
                f"record {corpus.record_at(start + at):,} holds {values[at]}, which is no piece "
                "of text here"
            )
    if corpus.tokens is None and corpus.size:
        first = tokenizer.library.decode(np.fromfile(corpus.data, corpus.dtype, 40).tolist())
        log.info("%s does not name its vocabulary. Check that it starts: %r", corpus.index, first)
