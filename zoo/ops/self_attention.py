"""Multi-head scaled dot-product attention within each of some ragged lists."""

from collections.abc import Callable

import tensorflow as tf

from zoo.ops.library import kernels, using_twins

_NEVER = -1e30


def self_attend(projected: tf.Tensor, offsets: tf.Tensor, *, causal: bool = False) -> tf.Tensor:
    """`projected` is [items, 3, heads, size]: each item's query, key and value. List i is the items
    offsets[i]:offsets[i + 1]. If `causal`, none sees a later one. Returns [items, heads, size]."""
    if using_twins():
        queries = projected[:, 0] * projected.shape[-1] ** -0.5
        return attend_padded(queries, offsets, projected[:, 1:], offsets, causal=causal)
    attended = kernels().zoo_self_attend(projected, offsets, causal)
    return tf.ensure_shape(attended, [None, *projected.shape[2:]])


@tf.RegisterGradient("ZooSelfAttend")
def _self_attend_gradient(op: tf.Operation, gradient: tf.Tensor) -> list[tf.Tensor | None]:
    of_projected = kernels().zoo_self_attend_grad(*op.inputs, gradient, op.get_attr("causal"))
    of_projected.set_shape(op.inputs[0].shape)
    return [of_projected, None]


def attend_padded(
    queries: tf.Tensor,
    offsets: tf.Tensor,
    memory: tf.Tensor,
    memory_offsets: tf.Tensor,
    *,
    causal: bool = False,
    bias: Callable[[tf.Tensor], tf.Tensor] | None = None,
) -> tf.Tensor:
    """In stock ops, which multiply only whole matrices, so this one step pads the lists.

    Each list of `queries`, [items, heads, size], attends to its list of `memory`, which has keys
    and values, [others, 2, heads, size]. Nothing is scaled. `bias` gets how far each key stands
    after each query, [queries, keys], and gives a term of their scores, [heads, queries, keys].
    """
    rows, places, is_padding = _padded(queries, offsets)
    pairs, key_places, hidden = _padded(memory, memory_offsets)
    keys, values = tf.unstack(tf.transpose(pairs, [2, 0, 3, 1, 4]))
    scores = tf.matmul(tf.transpose(rows, [0, 2, 1, 3]), keys, transpose_b=True)
    distances, hidden = key_places - places[:, None], hidden[:, None, None]
    hidden = hidden | (distances > 0) if causal else hidden
    scores = scores + bias(distances) if bias else scores
    weights = tf.nn.softmax(scores + tf.where(hidden, _NEVER, 0.0))
    attended = tf.transpose(tf.matmul(weights, values), [0, 2, 1, 3])
    return tf.gather_nd(attended, tf.where(~is_padding))


def _padded(items: tf.Tensor, offsets: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """[lists, longest, ...], the places in a list, and which of them are padding."""
    # One more item and list than there are: oneDNN aborts on a product of nothing.
    starts, lengths = offsets, tf.pad(offsets[1:] - offsets[:-1], [[0, 1]])
    places = tf.range(tf.maximum(tf.reduce_max(lengths), 1))
    is_padding = places >= lengths[:, None]
    with_zeros = tf.pad(items, [[0, 1]] + [[0, 0]] * (items.shape.rank - 1))
    rows = tf.gather(with_zeros, tf.where(is_padding, offsets[-1], starts[:, None] + places))
    return rows, places, is_padding
