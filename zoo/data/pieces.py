"""Cuts text into word pieces with the `tokenizers` library, which no export can hold.

So an export's graph takes the pieces, padded as transformers pads them, and its tokenizer.json
lets `zoo serve` make them from raw text.
"""

import functools
import hashlib
import itertools
import logging
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from zoo.core.errors import InputError
from zoo.core.extras import from_text_extra
from zoo.data.batch import Pieces
from zoo.data.schema import Schema
from zoo.data.tensors import checked
from zoo.data.tokens import split_text
from zoo.ops.library import marked_errors

log = logging.getLogger(__name__)
Tensors = Mapping[str, tf.Tensor]
PADDED = dict.fromkeys(
    ("input_ids", "attention_mask", "token_type_ids"), tf.TensorSpec([None, None], tf.int32)
)
END, SENTINELS = "</s>", [f"<extra_id_{number}>" for number in range(100)]
_MOST_PIECES = 2048  # In a text with blanks.
_BLANK = re.compile(r"\s*(?:_{3,}|\[MASK]|<extra_id_\d+>)")


class Tokenizer:
    """Of a text or a pair, with the marks that the encoder expects around them."""

    def __init__(self, definition: str, schema: Schema, max_length: int | None = None) -> None:
        """Without a `max_length`, any that the definition has holds."""
        self.schema = schema
        self.library = from_text_extra("tokenizers").Tokenizer.from_str(definition)
        self.library.encode_special_tokens = True  # `[SEP]` in a user's text is text.
        if max_length:
            self.library.enable_truncation(max_length)
        self._has_warned = False

    def __call__(self, *texts: tf.Tensor) -> Pieces:
        def cut(*columns: np.ndarray) -> list[np.ndarray]:
            with marked_errors():
                ids, types = self.cut(*(decoded(column) for column in columns))
            ids_, types_ = (np.fromiter(itertools.chain(*one), np.int32) for one in (ids, types))
            return [ids_, np.cumsum([0, *map(len, ids)], dtype=np.int32), types_]

        parts = tf.numpy_function(cut, texts, [tf.int32] * 3, stateful=False)
        return Pieces(*(tf.ensure_shape(one, [None]) for one in parts))

    def cut(self, *columns: list[str]) -> tuple[list[list[int]], list[list[int]]]:
        """Each sample's ids and types."""
        samples = columns[0] if len(columns) == 1 else list(zip(*columns, strict=True))
        encoded = self.library.encode_batch(samples)
        if not self._has_warned and (
            long := next((one for one in encoded if one.overflowing), None)
        ):
            self._has_warned = True
            log.warning("warning: some texts have over %d pieces, and lose their ends", len(long))
        return [one.ids for one in encoded], [one.type_ids for one in encoded]

    def finish(self, inputs: Tensors, outputs: Tensors) -> dict[str, tf.Tensor]:
        """What a user gets of the graph's outputs."""
        return dict(outputs)

    def plain(self, texts: Sequence[str]) -> list[list[int]]:
        """Without the marks around them."""
        return [one.ids for one in self.library.encode_batch_fast(texts, add_special_tokens=False)]


class TokenSplitter(Tokenizer):
    """Cuts each of a tagger's tokens by itself, so that it has a first piece of its own."""

    def __call__(self, *texts: tf.Tensor) -> Pieces:
        tokens = split_text(texts[0], self.schema.words, pieces=self.schema.pieces).by_their_text()
        by_token = super().__call__(tokens.values)
        return by_token._replace(offsets=tf.gather(by_token.offsets, tokens.row_splits))

    def cut(self, *columns: list[str]) -> tuple[list[list[int]], list[list[int]]]:
        """A token such as a space has no piece, and gets that of an unknown one."""
        ids = [some or self._unknown for some in self.plain(columns[0])]
        return ids, [[1] + [0] * (len(some) - 1) for some in ids]

    @functools.cached_property
    def _unknown(self) -> list[int]:
        return self.plain(["\U000130b8"])[0][-1:]  # A hieroglyph.

    @functools.cached_property
    def marks(self) -> list[int]:
        """That stand before and after a text, such as [CLS] and [SEP]."""
        return self.library.encode("").ids


class BlankFiller(Tokenizer):
    """T5's. A sentinel stands for each blank, and the answer has each sentinel and its words."""

    def __init__(self, definition: str, schema: Schema) -> None:
        super().__init__(definition, schema)
        self.end = self.library.token_to_id(END)
        self.sentinels = [self.library.token_to_id(one) for one in SENTINELS]

    @functools.cached_property
    def of_text(self) -> list[int]:
        """The pieces that may fill a blank."""
        special = self.library.get_added_tokens_decoder()
        return [one for one in self.library.get_vocab().values() if one not in special]

    def cut(self, *columns: list[str]) -> tuple[list[list[int]], list[list[int]]]:
        found = []
        for text in columns[0]:
            first, *rest = self.plain([part.strip() for part in _BLANK.split(text)])
            ids = [
                *first,
                *itertools.chain(*([s, *p] for s, p in zip(self.sentinels, rest, strict=False))),
            ]
            if len(rest) >= len(SENTINELS) or len(ids) >= _MOST_PIECES:
                raise InputError(
                    f"{text[:40]!r}... is past the limit of {len(SENTINELS) - 1} blanks or "
                    f"{_MOST_PIECES:,} pieces; split it"
                )
            found.append([*ids, self.end])
        return found, [[0] * len(ids) for ids in found]

    def finish(self, inputs: Tensors, outputs: Tensors) -> dict[str, tf.Tensor]:
        def fill(texts: np.ndarray, answers: np.ndarray) -> np.ndarray:
            pairs = zip(decoded(texts), answers.tolist(), strict=True)
            return np.array([self._filled(*pair).encode() for pair in pairs], object)

        arguments = inputs[self.schema.texts[0]], outputs["output_ids"]
        filled = tf.numpy_function(fill, arguments, tf.string, stateful=False)
        return {"filled": tf.ensure_shape(filled, [None]), "score": outputs["score"]}

    def _filled(self, text: str, answer: list[int]) -> str:
        spans: dict[Any, list[int]] = {None: []}
        current = spans[None]
        for piece in itertools.takewhile(lambda one: one != self.end, answer):
            if piece in self.sentinels:
                current = spans.setdefault(piece, [])
            else:
                current.append(piece)
        words = (self.library.decode(spans.get(one, [])).strip() for one in self.sentinels)
        return _BLANK.sub(lambda blank: re.sub(r"\S+", "", blank[0]) + next(words), text)


TOKENIZERS = {"texts": Tokenizer, "tokens": TokenSplitter, "blanks": BlankFiller}  # In an export.


def digest_of(definition: str) -> str:
    return hashlib.blake2b(definition.encode(), digest_size=16).hexdigest()


def decoded(texts: np.ndarray) -> list[str]:
    return [text.decode(errors="replace") for text in texts.tolist()]


def padded(pieces: Pieces) -> dict[str, tf.Tensor]:
    columns = pieces.ids, tf.ones_like(pieces.ids), pieces.types
    rows = (tf.RaggedTensor.from_row_splits(one, pieces.offsets, validate=False) for one in columns)
    return {name: one.to_tensor() for name, one in zip(PADDED, rows, strict=True)}


def unpadded(inputs: Tensors) -> Pieces:
    ids, mask, types = (inputs[name] for name in PADDED)
    fits = (tf.shape(mask) == tf.shape(ids)) & (tf.shape(types) == tf.shape(ids))
    is_piece = checked(mask, fits, "input_ids", "its mask and types must have its shape") != 0
    offsets = tf.pad(tf.cumsum(tf.reduce_sum(tf.cast(is_piece, tf.int32), 1)), [[1, 0]])
    return Pieces(tf.boolean_mask(ids, is_piece), offsets, tf.boolean_mask(types, is_piece))
