"""The items of a list that is written as text.

A plain list is items with a separator between them. A *tidy* one may also have spaces around its
items, or stand in brackets, as Python, NumPy, JSON and SQL print it:

    [1, 7]    [0. 1. 0.]    ('a', 'b')    [np.int64(7)]    {a,b}

Text without quotes, as in the last, is an item only where the separator is a comma, a semicolon or
a space. Otherwise a genre such as `(none listed)` would lose its brackets.
"""

import tensorflow as tf

from zoo.ops.library import kernels, using_twins

_QUOTED = r"""'((?:[^'\\]|\\.)*)'|"((?:[^"\\]|\\.)*)\""""
_GAP = r"[, \t\r\n]"
_OF_LITERALS = (
    rf"{_GAP}|\||np\.[a-z0-9_]*\(|\)|{_QUOTED}|(nan|None|null|[Tt]rue|[Ff]alse|[-+.0-9][-+.0-9eE]*)"
)
_OF_BARE_TEXT = rf"""{_GAP}|{_QUOTED}|([^\[\](){{}}'",]+)"""


def _token_pattern(separator: str) -> str:
    return _OF_BARE_TEXT if separator in ",; " else _OF_LITERALS


def is_bracketed(cells: tf.Tensor, separator: str) -> tf.Tensor:
    inside = f"(?:{_token_pattern(separator)})*"
    return tf.strings.regex_full_match(cells, rf"(?s)\[{inside}\]|\({inside}\)|\{{{inside}\}}")


def may_split(cells: tf.Tensor, separator: str) -> tf.Tensor:
    """False for the cells that are certainly one item, just as they stand."""
    mark = rf"\x{ord(separator):02x}"
    return ~tf.strings.regex_full_match(cells, rf"([^{mark} \[({{]([^{mark}]*[^{mark} ])?)?")


def split_lists(cells: tf.Tensor, separator: str, *, tidy: bool) -> tf.RaggedTensor:
    """A row of items for each cell. Drop the empty ones: the twin has more of them than the op."""
    if not using_twins():
        items, lengths = kernels().zoo_split_lists(cells, ord(separator), tidy)
        items, lengths = (tf.ensure_shape(one, [None]) for one in (items, lengths))
        return tf.RaggedTensor.from_row_lengths(items, lengths, validate=False)
    if tidy:
        inside = tf.strings.regex_replace(cells, r"(?s)^.|.$", "")
        rewrite = r"\1\2\3" + separator.replace("\\", r"\\")
        joined = tf.strings.regex_replace(inside, f"(?s){_token_pattern(separator)}", rewrite)
        cells = tf.where(is_bracketed(cells, separator), joined, cells)
    lists = tf.strings.split(cells, separator).with_row_splits_dtype(tf.int32)
    return tf.strings.regex_replace(lists, "^ +| +$", "") if tidy else lists
