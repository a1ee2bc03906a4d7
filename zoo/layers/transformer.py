"""The Transformer's encoder block (Vaswani et al., 2017), on ragged lists."""

import tensorflow as tf
import tf_keras as keras

from zoo.core.errors import InputError
from zoo.ops.self_attention import self_attend


class Transformer(keras.layers.Layer):
    """Self-attention and then a feed-forward net, each added to its input and normalised.

    It takes the items of all lists end to end, [items, dim], and `offsets`, [lists + 1], which say
    where each list starts. It gives [items, dim]. Nothing is padded, and an item sees only its own
    list. It knows nothing of order, so add embeddings of the positions to the items first.

    Args:
        heads: How many attention heads share `dim`.
        hidden_units: The feed-forward net's width; 4 times `dim` by default.
        activation: The feed-forward net's; any that Keras knows.
        dropout: The share of each of the two results that training drops.
        causal: Whether an item sees only itself and those before it.
        norm_first: Normalises what goes into each of the two, rather than each sum.
        epsilon: Of the layer normalisation.

    Example:
        seen = features.history("seen")
        in_context = zoo.layers.Transformer(heads=2)(seen.keys, seen.offsets)
    """

    def __init__(
        self,
        heads: int = 1,
        hidden_units: int | None = None,
        activation: str = "relu",
        *,
        dropout: float = 0.0,
        causal: bool = False,
        norm_first: bool = False,
        epsilon: float = 1e-5,
        **kwargs: object,
    ) -> None:
        super().__init__(**kwargs)
        self.heads, self.hidden_units, self.activation = heads, hidden_units, activation
        self.causal, self.norm_first = causal, norm_first
        self.norms = [LayerNorm(epsilon) for _ in range(2)]
        self.dropout = keras.layers.Dropout(dropout)

    def build(self, items_shape: tf.TensorShape) -> None:
        dim, dense = items_shape[1], keras.layers.Dense
        if dim % self.heads:
            raise InputError(f"heads: {self.heads} does not divide the items' width, {dim}")
        self.project, self.join = dense(3 * dim), dense(dim)
        self.widen, self.narrow = dense(self.hidden_units or 4 * dim, self.activation), dense(dim)

    def call(self, items: tf.Tensor, offsets: tf.Tensor) -> tf.Tensor:
        dim = items.shape[1]

        def attend(inputs: tf.Tensor) -> tf.Tensor:
            projected = tf.reshape(self.project(inputs), [-1, 3, self.heads, dim // self.heads])
            attended = self_attend(projected, offsets, causal=self.causal)
            return self.join(tf.reshape(attended, [-1, dim]))

        def feed_forward(inputs: tf.Tensor) -> tf.Tensor:
            return self.narrow(self.widen(inputs))

        for norm, part in zip(self.norms, (attend, feed_forward), strict=True):
            if self.norm_first:
                items += self.dropout(part(norm(items)))
            else:
                items = norm(items + self.dropout(part(items)))
        return items


class LayerNorm(keras.layers.Layer):
    """Over the last axis. Keras's goes through a batch norm, which is slow on a CPU."""

    def __init__(self, epsilon: float, **kwargs: object) -> None:
        super().__init__(**kwargs)
        self.epsilon = epsilon

    def build(self, shape: tf.TensorShape) -> None:
        self.gamma = self.add_weight("gamma", shape[-1:], initializer="ones")
        self.beta = self.add_weight("beta", shape[-1:], initializer="zeros")

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        return tf.nn.bias_add(standardised(inputs, self.epsilon) * self.gamma, self.beta)


def standardised(inputs: tf.Tensor, epsilon: float) -> tf.Tensor:
    centered = inputs - tf.reduce_mean(inputs, -1, keepdims=True)
    variances = tf.reduce_mean(tf.square(centered), -1, keepdims=True)
    return centered * tf.math.rsqrt(variances + epsilon)
