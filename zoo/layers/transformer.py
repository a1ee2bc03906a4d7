"""The Transformer's encoder block (Vaswani et al., 2017), on ragged lists."""

from collections.abc import Callable

import tensorflow as tf
import tf_keras as keras

from zoo.core.errors import InputError
from zoo.ops.gelu import gelu
from zoo.ops.layer_norm import layer_norm
from zoo.ops.mixed_product import product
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
        if (dim := items_shape[1]) % self.heads:
            raise InputError(f"heads: {self.heads} does not divide the items' width, {dim}")
        activation = gelu if self.activation == "gelu" else self.activation
        self.project, self.join = Linear(3 * dim), Linear(dim)
        self.widen, self.narrow = Linear(self.hidden_units or 4 * dim, activation), Linear(dim)

    def call(
        self, items: tf.Tensor, offsets: tf.Tensor, wanted: tf.Tensor | None = None
    ) -> tf.Tensor:
        """With `wanted`, it gives only those items, and spares most of the others' work."""
        dim = items.shape[1]

        def some(rows: tf.Tensor) -> tf.Tensor:
            return rows if wanted is None else tf.gather(rows, wanted)

        inputs = self.norms[0](items) if self.norm_first else items
        projected = tf.reshape(self.project(inputs), [-1, 3, self.heads, dim // self.heads])
        attended = tf.reshape(self_attend(projected, offsets, causal=self.causal), [-1, dim])
        items = some(items) + self.dropout(self.join(some(attended)))
        items = items if self.norm_first else self.norms[0](items)
        return self.added(items, self.norms[1], self.feed_forward)

    def feed_forward(self, inputs: tf.Tensor) -> tf.Tensor:
        return self.narrow(self.widen(inputs))

    def added(
        self, items: tf.Tensor, norm: "LayerNorm", part: Callable[[tf.Tensor], tf.Tensor]
    ) -> tf.Tensor:
        if self.norm_first:
            return items + self.dropout(part(norm(items)))
        return norm(items + self.dropout(part(items)))


class Linear(keras.layers.Dense):
    """On a matrix. It follows `mixed_precision`."""

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        return self.activation(product(inputs, self.kernel, self.bias))


class LayerNorm(keras.layers.Layer):
    """Over the last axis. Keras's goes through a batch norm, which is slow on a CPU."""

    def __init__(self, epsilon: float, *, centered: bool = True, **kwargs: object) -> None:
        super().__init__(**kwargs)
        self.epsilon, self.centered = epsilon, centered

    def build(self, shape: tf.TensorShape) -> None:
        self.gamma = self.add_weight("gamma", shape[-1:], initializer="ones")
        self.beta = (
            self.add_weight("beta", shape[-1:], initializer="zeros") if self.centered else None
        )

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        return layer_norm(inputs, self.gamma, self.beta, self.epsilon)


def places_in_lists(offsets: tf.Tensor) -> tf.Tensor:
    """Each item's, from 0."""
    return tf.ragged.range(offsets[1:] - offsets[:-1], row_splits_dtype=tf.int32).values
