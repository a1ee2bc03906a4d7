"""The interacting layers of AutoInt (Song et al., 2019)."""

import tensorflow as tf
import tf_keras as keras

from zoo.core.errors import InputError
from zoo.layers.features import Features
from zoo.ops.self_attention import self_attend


class FieldAttention(keras.layers.Layer):
    """In each layer, a sample's embeddings attend to each other: e ← relu(attention(e) + e @ W).

    It takes Features whose embeddings have one width, and gives [samples, fields * dim].
    """

    def __init__(self, depth: int, heads: int) -> None:
        super().__init__()
        self.depth, self.heads = depth, heads
        self.projections: list[keras.layers.Dense] = []
        self.residuals: list[keras.layers.Dense] = []

    def call(self, features: Features) -> tf.Tensor:
        fields, dim = len(features.field_names), features.dim
        if dim % self.heads:
            raise InputError(f"heads: {self.heads} does not divide the embeddings' width, {dim}")
        for _ in range(self.depth - len(self.residuals)):
            self.projections.append(keras.layers.Dense(3 * dim, use_bias=False))
            self.residuals.append(keras.layers.Dense(dim, use_bias=False))
        items = tf.reshape(features.stacked(), [-1, dim])
        offsets = tf.range(features.num_samples + 1) * fields
        for project, residual in zip(self.projections, self.residuals, strict=True):
            projected = tf.reshape(project(items), [-1, 3, self.heads, dim // self.heads])
            attended = tf.reshape(self_attend(projected, offsets), [-1, dim])
            items = tf.nn.relu(attended + residual(items))
        return tf.reshape(items, [-1, fields * dim])
