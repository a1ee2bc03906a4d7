"""Cuts raw text into tokens, in stock ops, so that `predict` and an export cut alike."""

import string
from typing import NamedTuple

import tensorflow as tf

_SPACES = [*map(ord, string.whitespace), 0xA0, 0x3000]
_MARKS = [*map(ord, string.punctuation + "\u201c\u201d\u2018\u2019\u2026")]
# The starts and ends of ranges of code points. Stored taggers depend on them.
_ALONE = [
    *(0xA1, 0xC0),  # Latin-1's signs.
    *(0x60C, 0x60D, 0x61B, 0x620, 0x964, 0x966),  # Arabic and Indic punctuation.
    *(0xE00, 0x10A0, 0x1780, 0x1800),  # Thai, Lao, Tibetan, Myanmar, Khmer.
    *(0x2010, 0x2C00, 0x2E00, 0xD800),  # Punctuation and symbols; Chinese, Japanese, Korean.
    *(0xF900, 0xFB00, 0xFE10, 0xFE70, 0xFF00, 0xFFF0, 0x1F000, 0x40000),  # More of those; emoji.
]


class Tokens(NamedTuple):
    """Of several texts. `begins` and `ends` count in `codes`, which has them all end to end."""

    codes: tf.RaggedTensor
    begins: tf.Tensor
    ends: tf.Tensor
    rows: tf.Tensor  # Each token's text.

    def spelled(self, first: tf.Tensor, last: tf.Tensor) -> tf.Tensor:
        """The text from each `first` token through its `last`."""
        places = tf.ragged.range(tf.gather(self.begins, first), tf.gather(self.ends, last))
        return tf.strings.unicode_encode(tf.gather(self.codes.values, places), "UTF-8")

    def place(self, at: tf.Tensor, tokens: tf.Tensor) -> tf.Tensor:
        """`begins` or `ends` of these tokens, in characters from the start of their own text."""
        return tf.gather(at, tokens) - tf.gather(
            self.codes.row_splits, tf.gather(self.rows, tokens)
        )

    def by_text(self, values: tf.Tensor, tokens: tf.Tensor) -> tf.RaggedTensor:
        rows = tf.gather(self.rows, tokens)
        return tf.RaggedTensor.from_value_rowids(values, rows, self.codes.nrows(), validate=False)

    def by_their_text(self) -> tf.RaggedTensor:
        each = tf.range(tf.size(self.rows))
        return self.by_text(self.spelled(each, each), each)


def split_text(texts: tf.Tensor, words: bool, *, pieces: bool = False) -> Tokens:
    """Into characters; or at spaces, with the punctuation at a word's ends standing alone.

    With `pieces`, all punctuation stands alone, and so does each character of a script that is
    written without spaces.
    """
    codes = tf.strings.unicode_decode(tf.strings.join([texts, " " * words]), "UTF-8")
    begins = tf.range(tf.size(codes.values, tf.int64))
    lasts = begins
    if words:
        is_space, is_mark = (
            tf.reduce_any(codes.values[:, None] == one, 1) for one in (_SPACES, _MARKS)
        )
        is_letter = ~(is_space | is_mark)
        if pieces:
            in_word = is_letter & (tf.searchsorted(_ALONE, codes.values, "right") % 2 == 0)
        else:
            in_word = is_letter | (is_mark & _moved(is_letter, 1) & _moved(is_letter, -1))
        begins, lasts = (
            tf.where(~is_space & ~(in_word & _moved(in_word, by)))[:, 0] for by in (1, -1)
        )
    return Tokens(codes, begins, lasts + 1, tf.gather(codes.value_rowids(), begins))


def _moved(flags: tf.Tensor, by: int) -> tf.Tensor:
    padded = tf.pad(flags, [(1, 1)])
    return padded[:-2] if by == 1 else padded[2:]
