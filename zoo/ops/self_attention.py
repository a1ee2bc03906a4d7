"""Multi-head scaled dot-product attention within each of some ragged lists."""

import tensorflow as tf

from zoo.ops.library import kernels, using_twins


def self_attend(projected: tf.Tensor, offsets: tf.Tensor, *, causal: bool = False) -> tf.Tensor:
    """`projected` is [items, 3, heads, size]: each item's query, key and value. List i is the items
    offsets[i]:offsets[i + 1]. If `causal`, none sees a later one. Returns [items, heads, size]."""
    if using_twins():
        return _self_attend_twin(projected, offsets, causal)
    attended = kernels().zoo_self_attend(projected, offsets, causal)
    return tf.ensure_shape(attended, [None, *projected.shape[2:]])


@tf.RegisterGradient("ZooSelfAttend")
def _self_attend_gradient(op: tf.Operation, gradient: tf.Tensor) -> list[tf.Tensor | None]:
    of_projected = kernels().zoo_self_attend_grad(*op.inputs, gradient, op.get_attr("causal"))
    of_projected.set_shape(op.inputs[0].shape)
    return [of_projected, None]


def attend_in_rows(projected: tf.Tensor, hidden: tf.Tensor | None = None) -> tf.Tensor:
    """The same for lists of one length: from [lists, length, 3, heads, size], to that without the
    3. `hidden` is true where a query must not see a key, and fits [lists, heads, queries, keys]."""
    queries, keys, values = tf.unstack(tf.transpose(projected, [2, 0, 3, 1, 4]))
    scores = tf.matmul(queries * projected.shape[-1] ** -0.5, keys, transpose_b=True)
    scores = scores if hidden is None else tf.where(hidden, scores.dtype.min, scores)
    return tf.transpose(tf.matmul(tf.nn.softmax(scores), values), [0, 2, 1, 3])


def _self_attend_twin(projected: tf.Tensor, offsets: tf.Tensor, causal: bool) -> tf.Tensor:
    """Stock ops multiply only whole matrices, so this one step pads the lists."""
    starts, lengths = offsets[:-1], offsets[1:] - offsets[:-1]
    # One more item and list than there are: oneDNN aborts on a product of nothing.
    starts, lengths = (tf.concat([one, [0]], 0) for one in (starts, lengths))
    places, items = tf.range(tf.maximum(tf.reduce_max(lengths), 1)), tf.shape(projected)[0]
    is_padding = places >= lengths[:, None]
    with_zeros = tf.pad(projected, [[0, 1], [0, 0], [0, 0], [0, 0]])
    padded = tf.gather(with_zeros, tf.where(is_padding, items, starts[:, None] + places))
    hidden = is_padding[:, None, None]
    hidden = hidden | (places > places[:, None]) if causal else hidden
    return tf.gather_nd(attend_in_rows(padded, hidden), tf.where(~is_padding))
