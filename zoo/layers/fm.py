"""Factorization machines (Rendle, 2010)."""

import numpy as np
import tensorflow as tf
import tf_keras as keras

from zoo.embedding.blocks import EMBEDDING
from zoo.layers.features import Features, added_up


class FactorizationMachine(keras.layers.Layer):
    """The sum of all pairs' dot products of the embeddings v:

        Σ_{i<j} v_i·v_j  =  (|Σ v_i|² - Σ |v_i|²) / 2

    It takes Features whose embeddings have one width, and gives [samples, outputs].

    Args:
        outputs: For more than one, as for classes, each weighs the dimensions in its own way.

    Example:
        logits = zoo.layers.FactorizationMachine()(features)
    """

    def __init__(
        self,
        trainable: bool = True,
        name: str | None = None,
        dtype: str | None = None,
        dynamic: bool = False,
        *,
        outputs: int = 1,
        **kwargs: object,
    ) -> None:
        super().__init__(trainable, name, dtype, dynamic, **kwargs)
        self.mix = keras.layers.Dense(outputs, use_bias=False) if outputs > 1 else None

    def call(self, features: Features) -> tf.Tensor:
        dim, sums, squares = features.dim, [], []
        lookups, pooled = features._lookups
        for table, (own_sums, own_squares) in added_up(lookups, EMBEDDING, squares=True):
            sums.append((table, own_sums))
            squares.append((table, own_squares))
        for table, values, columns in pooled:
            # On a CPU, this product is several times faster than a sum over a middle axis.
            add_fields = np.tile(np.eye(dim, dtype=np.float32), [len(columns) // dim, 1])
            sums.append((table, tf.matmul(values, add_fields)))
            squares.append((table, tf.matmul(tf.square(values), add_fields)))
        pairs = tf.square(features.total(sums, dim)) - features.total(squares, dim)
        return (self.mix(pairs) if self.mix else tf.reduce_sum(pairs, axis=1, keepdims=True)) / 2
