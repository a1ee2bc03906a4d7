"""The softmax over a sample of the items, with the log Q correction (Yi et al., 2019)."""

import tensorflow as tf

from zoo.ops.library import kernels, using_twins


def sampled_softmax(
    queries: tf.Tensor,
    items: tf.Tensor,
    log_q: tf.Tensor,
    events: tf.Tensor,
    offsets: tf.Tensor,
    *,
    bars_seen: bool,
) -> tf.Tensor:
    """The summed loss of choosing `items[events[i]]` for `queries[i]`, by their dot products.

    The items are distinct, so an event's own item is never its negative too. Each stands for
    1 / Q items like it, where Q is its chance of being in the sample. The items of an event's own
    window, events[offsets[w]:offsets[w + 1]], are there for certain, and stand for themselves.
    With `bars_seen`, those before the event are no rivals at all.
    """
    if using_twins():
        return _twin(queries, items, log_q, events, offsets, bars_seen)
    loss = kernels().zoo_softmax_loss(queries, items, log_q, events, offsets, bars_seen)[0]
    return tf.ensure_shape(loss, [])


@tf.RegisterGradient("ZooSoftmaxLoss")
def _gradient(op: tf.Operation, of_loss: tf.Tensor, *_: tf.Tensor) -> list[tf.Tensor | None]:
    pairs = zip(op.outputs[1:], op.inputs, strict=False)
    return [*(tf.ensure_shape(own * of_loss, given.shape) for own, given in pairs), *[None] * 3]


def _twin(
    queries: tf.Tensor,
    items: tf.Tensor,
    log_q: tf.Tensor,
    events: tf.Tensor,
    offsets: tf.Tensor,
    bars_seen: bool,
) -> tf.Tensor:
    products, numbers = tf.matmul(queries, items, transpose_b=True), tf.range(tf.size(events))
    window = tf.searchsorted(offsets[1:], numbers, side="right")

    def has_item(ends: tf.Tensor) -> tf.Tensor:
        others = tf.ragged.range(tf.gather(offsets, window), ends, row_splits_dtype=tf.int32)
        pairs = tf.stack([others.value_rowids(), tf.gather(events, others.values)], axis=1)
        return tf.scatter_nd(pairs, tf.ones_like(others.values), tf.shape(products)) > 0

    logits = tf.where(has_item(tf.gather(offsets, window + 1)), products, products - log_q)
    if bars_seen:
        is_other = tf.range(tf.size(log_q)) != events[:, None]
        logits = tf.where(has_item(numbers) & is_other, -1e30, logits)
    return tf.reduce_sum(tf.nn.sparse_softmax_cross_entropy_with_logits(events, logits))
