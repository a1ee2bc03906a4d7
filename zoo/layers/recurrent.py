"""Recurrences over lists of unequal length, with no padding: a step takes only the lists that
reach it."""

from collections.abc import Callable

import tensorflow as tf
import tf_keras as keras


def scan(
    step: Callable[[tf.Tensor, tf.Tensor], tf.Tensor],
    inputs: tf.Tensor,
    offsets: tf.Tensor,
    first_state: tf.Tensor,
    *,
    backwards: bool = False,
) -> tf.Tensor:
    """The state after each item, [items, width], where `step(states, inputs)` gives the next.

    `inputs` has a row for each item, list by list. Every list starts from `first_state`, [width].
    """
    lengths = offsets[1:] - offsets[:-1]
    order = tf.argsort(lengths, direction="DESCENDING", stable=True)
    steps = tf.reduce_max(tf.concat([lengths, [1]], 0))
    reaching = tf.searchsorted(-tf.gather(lengths, order), -tf.range(steps))
    lists = tf.ragged.range(reaching, row_splits_dtype=tf.int32)
    rows, time = tf.gather(order, lists.values), lists.value_rowids()
    items = (
        tf.gather(offsets, rows + 1) - 1 - time if backwards else tf.gather(offsets, rows) + time
    )

    def by_step(like: tf.Tensor) -> tf.TensorArray:
        return tf.TensorArray(
            like.dtype, steps, infer_shape=False, element_shape=[None, like.shape[-1]]
        )

    given = by_step(inputs).split(tf.gather(inputs, items), reaching)

    def advance(at: tf.Tensor, state: tf.Tensor, states: tf.TensorArray) -> tuple[tf.Tensor, ...]:
        own = tf.ensure_shape(given.read(at), [None, inputs.shape[1]])
        state = step(state[: reaching[at]], own)
        return at + 1, state, states.write(at, state)

    start = 0, tf.tile(first_state[None], [tf.size(lengths), 1]), by_step(first_state)
    shapes = tuple(map(tf.TensorShape, ([], [None, first_state.shape[0]], None)))
    states = tf.while_loop(lambda at, *_: at < steps, advance, start, shapes)[2].concat()
    return tf.ensure_shape(tf.gather(states, tf.math.invert_permutation(items)), shapes[1])


def last_of(states: tf.Tensor, offsets: tf.Tensor) -> tf.Tensor:
    """Each list's last row; zeros for an empty list."""
    ends = tf.where(offsets[1:] > offsets[:-1], offsets[1:], 0)
    return tf.gather(tf.pad(states, [(1, 0), (0, 0)]), ends)


class GRU(keras.layers.Layer):
    """Keras's GRU, over lists that are not padded.

    Args:
        units: The width of the state.
        backwards: Reads each list from its end.

    Example:
        history = features.history("seen")
        states = zoo.layers.GRU(32)(history.keys, history.offsets)  # [items, 32]
    """

    def __init__(self, units: int, *, backwards: bool = False, **kwargs: object) -> None:
        super().__init__(**kwargs)
        self.units, self.backwards = units, backwards

    def build(self, shape: tf.TensorShape) -> None:
        self.kernel = self.add_weight("kernel", [shape[-1], 3 * self.units])
        self.recurrent = self.add_weight(
            "recurrent", [self.units, 3 * self.units], initializer="orthogonal"
        )
        self.bias = self.add_weight("bias", [3 * self.units], initializer="zeros")

    def call(
        self,
        inputs: tf.Tensor,
        offsets: tf.Tensor,
        gates: tf.Tensor | None = None,
        shared: tf.Tensor | None = None,
    ) -> tf.Tensor:
        """The state after each item, [items, units].

        Args:
            inputs: [items, dim], list by list.
            offsets: [lists + 1], where each list starts.
            gates: [items]. Each scales its item's update, as in DIEN's AUGRU.
            shared: [items]. The items are then these rows of `inputs`, each multiplied only once.
        """
        sums, units = tf.matmul(inputs, self.kernel) + self.bias, self.units
        sums = sums if shared is None else tf.gather(sums, shared)
        recurrent = tf.identity(self.recurrent)  # Read once: it may be on another machine.

        def step(state: tf.Tensor, given: tf.Tensor) -> tf.Tensor:
            own, own_new, *gate = tf.split(given, [2 * units, units, *[1] * (gates is not None)], 1)
            past, past_new = tf.split(tf.matmul(state, recurrent), [2 * units, units], 1)
            keep, reset = tf.split(tf.sigmoid(own + past), 2, 1)
            change = (1 - keep) * (tf.tanh(own_new + reset * past_new) - state)
            return state + (gate[0] * change if gate else change)

        sums = sums if gates is None else tf.concat([sums, gates[:, None]], 1)
        return scan(step, sums, offsets, tf.zeros([units]), backwards=self.backwards)
