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


def own_groups(
    windows: tf.data.Dataset, schema: Schema, first_unit: tf.Tensor, end_unit: tf.Tensor
) -> tf.data.Dataset:
    """The share of some units, from pairs of a unit and a window that go on to the data's end.

    The group with which a unit starts may have begun earlier, so it belongs to the share before.
    """
    spec, unknown = windows.element_spec[1], tf.constant(tf.int64.max, tf.int64)

    def step(state: Tensors, found: tuple[tf.Tensor, Tensors]) -> tuple[Tensors, Tensors]:
        (key, runs, last), (unit, tensors) = state, found
        window = spec.with_tensors(tensors)
        is_new = window.groups != tf.concat([[key], window.groups[:-1]], 0)
        run = runs + tf.cumsum(tf.cast(is_new, tf.int64))
        last = tf.where(unit >= end_unit, tf.minimum(last, run[0]), last)
        is_own = ((run > 1) | (first_unit == 0)) & (run <= last)
        own = window.take(tf.boolean_mask(tf.range(window.size), is_own), schema)
        return (window.groups[-1], run[-1], last), (tuple(own.tensors()), run[-1] > last)

    def with_end_mark(tensors: Tensors, is_last: tf.Tensor) -> tf.data.Dataset:
        """Or `take_while` would have to read one more window."""
        marks = tf.data.Dataset.range(1 + tf.cast(is_last, tf.int64))
        return marks.map(lambda mark: (tensors, mark))

    return (
        windows.filter(lambda _, window: window.size > 0)
        .map(lambda unit, window: (unit, tuple(window.tensors())))
        .scan((tf.constant(missing_id(), tf.int64), tf.zeros([], tf.int64), unknown), step)
        .flat_map(with_end_mark)
        .take_while(lambda _, mark: mark == 0)
        .map(lambda tensors, _: spec.with_tensors(tensors))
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
