"""The one rule by which text becomes an id."""

import tensorflow as tf

from zoo.core.settings import ID_RULE
from zoo.ops.library import kernels, using_twins

WORD_RULE = 1  # For the tokens of a text, in which `true` is a word and not the number 1.
INTEGER_PATTERN = r"-?(0|[1-9][0-9]*)(\.0+)?"
TIME_PATTERN = (
    r"(\d{4}-\d\d-\d\d[T ]|\d+ days )?\d\d:\d\d(:\d\d(\.\d+)?)?(Z| UTC|[+-]\d\d(:?\d\d)?)?"
)
_SCIENTIFIC = r"-?\d(\.\d+[eE][+-]?|[eE][+-])\d\d?"
_TRUE, _FALSE = "true|True|TRUE", "false|False|FALSE"
_RESPELLED = "|".join([_TRUE, _FALSE, r"-?(0|[1-9]\d*)\.\d+", _SCIENTIFIC, TIME_PATTERN])
_RESPELLINGS = {
    f"^({_TRUE})$": "1",
    f"^({_FALSE})$": "0",
    r"(\d)T": r"\1 ",
    r"(Z| UTC|[+-]00(:?00)?)$": "",
    r"(:[\d.]+[+-]\d\d)$": r"\100",  # +05 is +0500,
    r"([+-]\d\d):": r"\1",  # and so is +05:00.
    r"(?:(\.\d*[1-9])|\.)0*($|[+-])": r"\1\2",
    r"(\d\d:\d\d):00($|[+-])": r"\1\2",
    r" 00:00$": "",
}
_HALF = 10**10
_FITS_INT64 = r"-?(0|[1-9]\d{0,17}|[1-8]\d{18}|9[01]\d{17})"  # Nearly all that do.


def text_to_ids(text: tf.Tensor, rule: int = ID_RULE) -> tf.Tensor:
    """Text that matches INTEGER_PATTERN and lies in [-2^63, 2^64) keeps its bits as an int64.

    All other text, `007` and `1e3` included, is Fingerprint64. From rule 2 on, booleans, decimals
    and times first get one spelling, as core/spelling.h shows. Takes and returns a vector.
    """
    ids = _text_to_ids_twin(text, rule) if using_twins() else kernels().zoo_text_to_ids(text, rule)
    ids.set_shape([None])
    return ids


def _plainly_spelled(text: tf.Tensor) -> tf.Tensor:
    at = tf.where(tf.strings.regex_full_match(text, _RESPELLED))

    def respelled() -> tf.Tensor:
        values = _without_exponents(tf.gather_nd(text, at))
        for pattern, rewrite in _RESPELLINGS.items():
            values = tf.strings.regex_replace(values, pattern, rewrite)
        return tf.tensor_scatter_nd_update(text, at, values)

    return tf.cond(tf.size(at) > 0, respelled, lambda: text)  # Most requests have no such text.


def _without_exponents(text: tf.Tensor) -> tf.Tensor:
    """Moves the point along the digits, which are padded with zeros on both sides."""
    has_exponent = tf.strings.regex_full_match(text, _SCIENTIFIC)
    numbers = tf.where(has_exponent, text, "0e+0")

    def without(pattern: str) -> tf.Tensor:
        return tf.strings.regex_replace(numbers, pattern, "")

    digits = tf.strings.join(["0" * 99, without(r"^-|\.|[eE].*"), "0" * 99])
    point = 100 + tf.strings.to_number(without(r".*[eE]\+?"), tf.int32)
    whole = tf.strings.substr(digits, tf.zeros_like(point), point)
    fraction = tf.strings.substr(digits, point, tf.strings.length(digits))
    whole = tf.strings.regex_replace(whole, r"^0+(\d)", r"\1")
    return tf.where(has_exponent, tf.strings.join([without(r"\d.*"), whole, ".", fraction]), text)


def _text_to_ids_twin(text: tf.Tensor, rule: int) -> tf.Tensor:
    """Most ids are plain integers or plain text. Only the others go the long way."""
    is_plain = tf.strings.regex_full_match(text, _FITS_INT64)
    numbers = tf.strings.to_number(tf.where(is_plain, text, "0"), tf.int64)
    ids = tf.where(is_plain, numbers, tf.bitcast(tf.fingerprint(text), tf.int64))
    rest = tf.where(~is_plain)
    is_odd = tf.strings.regex_full_match(
        tf.gather_nd(text, rest), f"{INTEGER_PATTERN}|{_RESPELLED}"
    )

    def with_the_odd() -> tf.Tensor:
        odd = tf.gather_nd(text, at := tf.boolean_mask(rest, is_odd))
        found = _parsed_or_hashed(_plainly_spelled(odd) if rule > 1 else odd)
        return tf.tensor_scatter_nd_update(ids, at, found)

    return tf.cond(tf.reduce_any(is_odd), with_the_odd, lambda: ids)


def _parsed_or_hashed(text: tf.Tensor) -> tf.Tensor:
    fingerprints = tf.bitcast(tf.fingerprint(text), tf.int64)
    at = tf.where(tf.strings.regex_full_match(text, INTEGER_PATTERN))
    integers = tf.gather_nd(text, at)
    negative = tf.strings.substr(integers, 0, 1) == "-"
    digits = tf.strings.regex_replace(integers, r"^-|\.0+$", "")
    # Stock ops cannot parse a uint64, so parse its last ten digits apart from the ten before.
    padded = tf.strings.join(["0" * 20, digits])
    high = tf.strings.to_number(tf.strings.substr(padded, -20, 10), tf.int64)
    low = tf.strings.to_number(tf.strings.substr(padded, -10, 10), tf.int64)

    def at_most(limit: int) -> tf.Tensor:
        return (high < limit // _HALF) | ((high == limit // _HALF) & (low <= limit % _HALF))

    fits = (tf.strings.length(digits) <= 20) & tf.where(
        negative, at_most(2**63), at_most(2**64 - 1)
    )
    bits = high * _HALF + low  # Wraps around past 2^63, as it should.
    ids = tf.where(fits, tf.where(negative, -bits, bits), tf.gather_nd(fingerprints, at))
    return tf.tensor_scatter_nd_update(fingerprints, at, ids)
