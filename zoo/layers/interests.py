"""MIND's extractor of several interests (Li et al., 2019)."""

import tensorflow as tf
import tf_keras as keras

from zoo.layers.histories import Recent
from zoo.ops.pool import take_rows

_ROUNDS, _AGES = 2, 64


class Interests(keras.layers.Layer):
    """Dynamic routing: a soft clustering of each history's items. It gives [samples, count, dim].

    The paper starts the routing at random. Here it starts from fixed random logits by each item's
    age, so that a history always gives the same vectors.
    """

    def __init__(self, count: int, **kwargs: object) -> None:
        super().__init__(**kwargs)
        self.count = count

    def build(self, items_shape: tf.TensorShape) -> None:
        self.bilinear = self.add_weight("bilinear", [items_shape[1]] * 2, initializer="identity")
        normal = keras.initializers.RandomNormal(stddev=1)
        self.starts = self.add_weight("starts", [_AGES, self.count], None, normal, trainable=False)

    def call(self, items: tf.Tensor, recent: Recent) -> tf.Tensor:
        mapped, logits = (
            tf.matmul(items, self.bilinear),
            tf.gather(self.starts, recent.ages % _AGES),
        )

        def capsules(vectors: tf.Tensor) -> tf.Tensor:
            shares = tf.unstack(tf.exp(logits - tf.reduce_logsumexp(logits, 1, True)), axis=1)
            sums = recent.sums(vectors, shares)
            squares = tf.reduce_sum(tf.square(sums), 2, keepdims=True)
            return sums * tf.sqrt(squares + 1e-9) / (1 + squares)

        fixed = tf.stop_gradient(mapped)
        each = take_rows(fixed, recent.rows)
        for _ in range(_ROUNDS):
            theirs = tf.gather(capsules(fixed), recent.sample)
            logits += tf.reduce_sum(theirs * each[:, None], axis=2)
        return capsules(mapped)
