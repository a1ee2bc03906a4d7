"""Batches that cut no group, for the losses that compare a group's samples."""

import tensorflow as tf

from zoo.data.cells import missing_id
from zoo.data.schema import Schema
from zoo.data.tensors import checked
from zoo.ops.lists import concat_lists

Tensors = tuple[tf.Tensor, ...]
_SCATTERED = (
    "the samples of a group do not stand together, or two files use one key for different "
    "groups. `zoo data convert --group` brings each group together"
)


def closed_windows(windows: tf.data.Dataset, schema: Schema, *, one_file: bool) -> tf.data.Dataset:
    """Pairs of a window and a number: that many samples from its start are whole groups.

    Each window is held back until the next one shows where its last group ends. If one file
    makes the only window, its groups may be scattered.
    """
    spec, column, no_key = windows.element_spec, schema.group, missing_id()
    empty = spec.with_tensors([tf.zeros([0, *one.shape[1:]], one.dtype) for one in spec.tensors()])
    tables = tuple(table._replace(lists=concat_lists([])) for table in empty.tables)
    nothing = tuple(empty._replace(tables=tables).tensors())

    def step(state: Tensors, tensors: Tensors) -> tuple[Tensors, tuple[Tensors, tf.Tensor]]:
        held, window = spec.with_tensors(state), spec.with_tensors(tensors)
        both = held.followed_by(window, schema)
        starts = _run_starts(both.groups)
        later = tf.boolean_mask(starts, starts >= held.size)
        # The last group may go on, unless this is the empty window that ends the data.
        end = tf.concat([later[:1], [tf.where(window.size == 0, both.size, 0)]], 0)[0]
        together = tf.size(tf.unique(both.groups).y) == tf.size(starts)
        is_alone = (held.size == 0) | (window.size == 0)
        end = checked(end, together | (one_file & is_alone), column, _SCATTERED)
        end = checked(end, window.groups != no_key, column, "a sample has no group key")
        rest = both.take(tf.range(end, both.size), schema)
        return tuple(rest.tensors()), (tuple(both.tensors()), end)

    return (
        windows.filter(lambda window: window.size > 0)
        .map(lambda window: tuple(window.tensors()))  # `scan` takes no None.
        .concatenate(tf.data.Dataset.from_tensors(nothing))
        .scan(nothing, step)
        .filter(lambda _, end: end > 0)
        .map(lambda tensors, end: (spec.with_tensors(tensors), end))
    )


def grouped_samples(
    groups: tf.Tensor, bounds: tf.Tensor, seed: tf.Tensor | None
) -> tuple[tf.Tensor, tf.Tensor]:
    """The samples group by group, shuffled if there is a seed, and `bounds` moved between them."""
    keys, number = tf.unique(groups)
    if seed is not None:
        places = tf.random.experimental.stateless_shuffle(tf.range(tf.size(keys)), seed)
        number = tf.gather(places, number)
    sizes = tf.math.unsorted_segment_sum(tf.ones_like(number), number, tf.size(keys))
    starts = tf.concat([[0], tf.cumsum(sizes)], 0)
    moved = tf.gather(starts, tf.searchsorted(starts, tf.cast(bounds, tf.int32)))
    return tf.argsort(number, stable=True), tf.unique(moved).y


def _run_starts(keys: tf.Tensor) -> tf.Tensor:
    places = tf.range(tf.size(keys))
    return tf.boolean_mask(places, (keys != tf.roll(keys, 1, 0)) | (places == 0))
