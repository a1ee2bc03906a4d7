"""Sentences with a tag for each token, and raw text to be tagged. They are held in memory."""

import abc
import itertools
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import tensorflow as tf

from zoo.core.errors import InputError
from zoo.data.bad_rows import BadRow
from zoo.data.feature import Feature
from zoo.data.formats.conll import find_layout
from zoo.data.frame import FrameSource, as_column
from zoo.data.plain_text import all_lines
from zoo.data.schema import Schema
from zoo.data.source import Units
from zoo.data.spans import Span, read_tags, spans_in, spans_of, tags_of
from zoo.data.tokens import split_text
from zoo.data.units import Order
from zoo.ops.ids import WORD_RULE

TEXT, TOKENS, PAIRS, TAGS = "text", "tokens", "pairs", "tags"
JOINT = "\x02"  # Between a sentence's tags, and between a token and the next in a pair.
_JUDGED = 1000  # Sentences, for the layout of their columns.


class Sentence(NamedTuple):
    file: str
    line: int
    tokens: Sequence[str]
    tags: Sequence[str]
    token_per_line: bool = False

    def fault(self, meanings: Mapping[str, Any]) -> BadRow | None:
        line, cause = self.line, None
        if (at := next((at for at, tag in enumerate(self.tags) if not meanings[tag]), -1)) >= 0:
            line += at * self.token_per_line
            cause = (
                f"{self.tags[at][:40]!r} is not a tag like O, B-PER or PER-B"
                if self.tags[at]
                else "a token has no tag"
            )
        elif len(self.tokens) != len(self.tags):
            cause = f"there are {len(self.tokens)} tokens and {len(self.tags)} tags"
        elif "" in self.tokens:
            cause = "a token is empty"
        text = " ".join([*self.tokens, *self.tags])
        return BadRow(self.file, line, cause, text.encode()) if cause else None


class TaggedSource(FrameSource):
    def __init__(
        self, name: str, sentences: Iterable[Sentence], suffix_first: bool = False
    ) -> None:
        self.name, listed = name, list(sentences)
        meanings = read_tags((tag for one in listed for tag in one.tags), suffix_first)
        faults = [one.fault(meanings) for one in listed]
        self._faults = list(filter(None, faults))
        good = [one for one, fault in zip(listed, faults, strict=True) if not fault]
        spans = [spans_of([meanings[tag] or ("O", "") for tag in one.tags]) for one in good]
        self.entities = sorted({span.type for some in spans for span in some})
        lengths = pd.Series([len(token) for one in good for token in one.tokens])
        self._words = bool((lengths > 1).mean() > 0.1)
        tokens = [list(one.tokens) for one in good]
        texts = [(" " * self._words).join(some) for some in tokens]
        super().__init__(_columns(tokens, spans) | {TEXT: texts})

    def default_schema(self) -> Schema:
        self._refuse_faults()
        if not self.entities:
            raise InputError(f"{self.name}: no token has a tag other than O")
        features = Feature(TOKENS, "sequence"), Feature(PAIRS, "sequence")
        return Schema(
            features,
            entities=tuple(self.entities),
            words=self._words,
            pieces=True,
            id_rule=WORD_RULE,
        )

    def sample(self) -> pd.DataFrame:
        self._refuse_faults()
        return super().sample()

    def bad_rows(self, schema: Schema, order: Order, keep: Sequence[str]) -> Iterator[BadRow]:
        return iter(self._faults)

    def units(self, schema: Schema, order: Order, keep: Sequence[str]) -> Units:
        self._refuse_faults()
        return super().units(schema, order, keep)

    def frame_for(self, schema: Schema) -> pd.DataFrame:
        """With `pieces`, a model trains on the very tokens that it will cut raw text into."""
        if not schema.pieces:
            return self.frame
        distinct = list({token for some in self.frame[TOKENS] for token in some})
        cut = split_text(
            tf.constant(distinct, tf.string), schema.words, pieces=True
        ).by_their_text()
        pieces = {
            whole: [*map(bytes.decode, some)]
            for whole, some in zip(distinct, cut.to_list(), strict=True)
        }
        tokens, spans = [], []
        for some, tags in zip(self.frame[TOKENS], self.frame[TAGS], strict=True):
            tokens.append([piece for token in some for piece in pieces[token]])
            at = np.cumsum([0, *(len(pieces[token]) for token in some)]).tolist()
            found = spans_in(filter(None, tags.split(JOINT)))
            spans.append([Span(at[a], at[b], kind) for a, b, kind in found if at[a] < at[b]])
        return self.frame.assign(
            **{n: as_column(one).array for n, one in _columns(tokens, spans).items()}
        )

    def _refuse_faults(self) -> None:
        if self._faults and not self.tolerance:
            raise InputError("{}, line {}: {}".format(*self._faults[0]))


def _columns(tokens: Sequence[list[str]], spans: Sequence[Sequence[Span]]) -> dict[str, Any]:
    return {
        TOKENS: tokens,
        PAIRS: [list(map(JOINT.join, itertools.pairwise([*some, ""]))) for some in tokens],
        TAGS: [
            JOINT.join(tags_of(own, len(some))) for some, own in zip(tokens, spans, strict=True)
        ],
    }


class _TaggedFiles(TaggedSource):
    suffix_first = True

    def __init__(self, paths: Sequence[Path]) -> None:
        sentences = itertools.chain.from_iterable(map(self.sentences, paths))
        super().__init__(self.name_for(paths), sentences, self.suffix_first)

    @abc.abstractmethod
    def sentences(self, path: Path) -> Iterator[Sentence]: ...


class ConllSource(_TaggedFiles):
    suffix_first = False

    def sentences(self, path: Path) -> Iterator[Sentence]:
        lines = (
            pair for pair in all_lines(path) if not re.match(r"-DOCSTART-|# \w+ ?[=:] ", pair[1])
        )
        runs = itertools.groupby(lines, lambda pair: bool(pair[1].strip(" \t")))
        sentences = [list(run) for is_filled, run in runs if is_filled]
        layout = find_layout(path, [[line for _, line in one] for one in sentences[:_JUDGED]])
        for sentence in sentences:
            tokens, tags = zip(*(layout.token_and_tag(line) for _, line in sentence), strict=True)
            yield Sentence(str(path), sentence[0][0], tokens, tags, token_per_line=True)


class PaddleSource(_TaggedFiles):
    def sentences(self, path: Path) -> Iterator[Sentence]:
        filled = (pair for pair in all_lines(path) if pair[1].strip())
        for at, (number, line) in enumerate(filled):
            text, _, tags = line.rstrip().rpartition("\t")
            if at or JOINT in line or all(read_tags([tags], True).values()):  # Or it is the header.
                yield Sentence(str(path), number, text.split(JOINT), tags.split(JOINT))


class LacSource(_TaggedFiles):
    def sentences(self, path: Path) -> Iterator[Sentence]:
        for number, line in (pair for pair in all_lines(path) if pair[1].strip()):
            text, _, tags = line.rstrip().rpartition("\t")
            yield Sentence(str(path), number, list(text), tags.split())


class LinesSource(FrameSource):
    """Each line is a text, a blank one too."""

    def __init__(self, paths: Sequence[Path]) -> None:
        super().__init__({TEXT: [line for path in paths for _, line in all_lines(path)]})
        self.name = self.name_for(paths)
