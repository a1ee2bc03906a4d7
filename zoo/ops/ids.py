"""The one rule by which text becomes an id."""

import tensorflow as tf

from zoo.ops.library import kernels, using_twins

INTEGER_PATTERN = r"-?(0|[1-9][0-9]*)(\.0+)?"
_HALF = 10**10


def text_to_ids(text: tf.Tensor) -> tf.Tensor:
    """Text that matches INTEGER_PATTERN and lies in [-2^63, 2^64) keeps its bits as an int64.

    All other text, `007` and `1e3` included, is Fingerprint64. Takes and returns a vector.
    """
    ids = _text_to_ids_twin(text) if using_twins() else kernels().zoo_text_to_ids(text)
    ids.set_shape([None])
    return ids


def _text_to_ids_twin(text: tf.Tensor) -> tf.Tensor:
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
