"""Finds a batch's distinct keys, so that a table is probed once for each."""

from collections.abc import Sequence
from typing import NamedTuple

import tensorflow as tf

from zoo.ops.library import is_ahead, kernels, using_twins
from zoo.ops.lists import IdLists


class Deduped(NamedTuple):
    keys: tf.Tensor  # id ^ salt; the twin may give them in another order
    counts: tf.Tensor  # how often each occurs among the samples
    features: tf.Tensor  # the label of the feature in which each first appeared
    positions: list[tf.Tensor]  # for each IdLists, where its values stand in `keys`


def dedupe(
    lists: Sequence[IdLists],
    salts: Sequence[Sequence[int]],
    repeats: Sequence[tf.Tensor],
    labels: Sequence[int] | None = None,
) -> Deduped:
    """Each IdLists comes with a salt per feature, and with the number of samples per row.

    The `labels` are of all the lists' features in turn, and by default count them.
    """
    labels = list(range(sum(map(len, salts))) if labels is None else labels)
    salt_tensors = [tf.constant(some, tf.int64) for some in salts]
    if using_twins():
        found = _dedupe_twin(lists, salt_tensors, repeats)
        return found._replace(features=tf.gather(labels, found.features))
    values, offsets, _ = zip(*lists, strict=True)
    deduped = Deduped(
        *kernels().zoo_dedupe(values, offsets, salt_tensors, repeats, labels, ahead=is_ahead())
    )
    for tensor in tf.nest.flatten(deduped):
        tensor.set_shape([None])
    return deduped


def _dedupe_twin(
    lists: Sequence[IdLists], salts: Sequence[tf.Tensor], repeats: Sequence[tf.Tensor]
) -> Deduped:
    keys, counts, features, first_feature = [], [], [], 0
    for some, salt, repeat in zip(lists, salts, repeats, strict=True):
        feature, row = some.places(tf.size(repeat))
        keys.append(tf.bitwise.bitwise_xor(some.values, tf.gather(salt, feature)))
        counts.append(tf.gather(repeat, row))
        features.append(first_feature + feature)
        first_feature += salt.shape[0]
    distinct, index = tf.unique(tf.concat(keys, 0))
    return Deduped(
        distinct,
        tf.math.unsorted_segment_sum(tf.concat(counts, 0), index, tf.size(distinct)),
        tf.math.unsorted_segment_min(tf.concat(features, 0), index, tf.size(distinct)),
        tf.split(index, tf.stack([tf.size(some) for some in keys]), num=len(keys)),
    )
