"""Conditions on items' features, such as `genre=Drama` or `price<20`, in stock ops.

An item must meet all of them, except that one of a feature's `=` conditions is enough.
"""

from collections.abc import Mapping, Sequence

import numpy as np
import tensorflow as tf

from zoo.data.events.side_table import SideTable
from zoo.data.feature import Feature
from zoo.data.plain_text import NUMBER
from zoo.ops.ids import text_to_ids
from zoo.ops.library import marked

_CONDITION = r"(?s)^\s*(.*?)\s*(!=|<=|>=|=|<|>)\s*(.*?)\s*$"
_NEXT_CONDITION = r",([^,=<>]+[=<>])"  # A value may hold a comma too.
_ORDERS = {"<": tf.less, "<=": tf.less_equal, ">": tf.greater, ">=": tf.greater_equal}
_SALT = 0x5BD1E9955BD1E995  # So that 0 can fill up a row, though it is a common id.


def comparable(side: SideTable) -> list[Feature]:
    return [feature for feature in side.layout.features if feature.kind != "vector"]


def attributes(side: SideTable, feature: Feature, ids: np.ndarray, width: int = 1) -> np.ndarray:
    """As `Conditions.met_by` takes them: [ids, `width` or more] of int64."""
    if not feature.holds_ids:
        return side.numbers(feature, ids).astype(np.float64).view(np.int64)
    values, lengths = side.lists(feature, ids)
    rows = np.zeros([len(ids), max(lengths.max(initial=0), width)], np.int64)
    rows[np.arange(rows.shape[1]) < lengths[:, None]] = values ^ _SALT
    return rows


class Conditions:
    def __init__(self, texts: tf.Tensor, features: Sequence[Feature], id_rule: int) -> None:
        """`texts` is a vector. Each holds any number of conditions, with commas between."""
        texts = tf.strings.regex_replace(texts, _NEXT_CONDITION, "\x1f\\1")
        texts = tf.strings.split(texts, "\x1f").values
        texts = self.texts = tf.boolean_mask(texts, texts != "")
        names, signs, values = (
            tf.strings.regex_replace(texts, _CONDITION, rf"\{n}") for n in "123"
        )

        def is_of(chosen: Sequence[Feature]) -> tf.Tensor:
            listed = tf.constant([feature.name for feature in chosen], tf.string)
            return tf.reduce_any(names[:, None] == listed, axis=1)

        of_number = is_of([feature for feature in features if not feature.holds_ids])
        faults = {
            "it is not like genre=Drama or price<20": ~tf.strings.regex_full_match(
                texts, _CONDITION
            ),
            f"the items have only {', '.join(f.name for f in features)}": ~is_of(features),
            "that feature holds numbers": of_number & ~tf.strings.regex_full_match(values, NUMBER),
            "that feature holds ids, which take = or !=; a config can make it a number": ~of_number
            & ((signs != "=") & (signs != "!=")),
        }
        checks: list[tf.Operation] = []
        for cause, is_bad in faults.items():
            first = tf.strings.reduce_join(tf.boolean_mask(texts, is_bad)[:1])
            message = marked(tf.strings.join(["the condition `", first, f"`: {cause}"]))
            with tf.control_dependencies(checks):
                checks = [tf.raw_ops.Assert(condition=~tf.reduce_any(is_bad), data=[message])]
        with tf.control_dependencies(checks):
            self.names, self._signs, values = map(tf.identity, (names, signs, values))
        numbers = tf.cast(tf.strings.to_number(tf.where(of_number, values, "0")), tf.float64)
        self._numbers, self._ids = numbers, text_to_ids(values, id_rule) ^ _SALT

    def unmatched(self, side: SideTable, feature: Feature) -> list[str]:
        """Those on this feature of ids whose value no item has. Not for a graph."""
        is_known = np.isin(self._ids ^ _SALT, side.lists(feature, side.ids)[0])
        return [
            one.decode() for one in self.texts[(self.names == feature.name) & ~is_known].numpy()
        ]

    def met_by(self, columns: Mapping[Feature, tf.Tensor]) -> tf.Tensor:
        """For each row of the features' `attributes`."""
        met = tf.ones(tf.shape(next(iter(columns.values())))[:1], tf.bool)
        for feature, column in columns.items():
            met = tf.cond(
                tf.reduce_any(self.names == feature.name),
                lambda f=feature, c=column, m=met: m & self._met(f, c),
                lambda m=met: m,
            )
        return met

    def _met(self, feature: Feature, column: tf.Tensor) -> tf.Tensor:
        def given(sign: str) -> tf.Tensor:
            at = tf.where((self.names == feature.name) & (self._signs == sign))
            return tf.gather_nd(self._ids if feature.holds_ids else self._numbers, at)

        def has_any(values: tf.Tensor) -> tf.Tensor:
            ordered, flat = tf.sort(values), tf.reshape(column, [-1])
            at = tf.searchsorted(ordered, flat)
            is_among = (at < tf.size(values)) & (tf.gather(tf.pad(ordered, [[0, 1]]), at) == flat)
            return tf.reduce_any(tf.reshape(is_among, tf.shape(column)), axis=1)

        column = column if feature.holds_ids else tf.bitcast(column, tf.float64)
        wanted = given("=")
        met = (has_any(wanted) | (tf.size(wanted) == 0)) & ~has_any(given("!="))
        for sign, holds in () if feature.holds_ids else _ORDERS.items():
            met &= tf.reduce_all(holds(column, given(sign)), axis=1)
        return met
