"""The Compressed Interaction Network of xDeepFM (Lian et al., 2018)."""

from collections.abc import Sequence

import tensorflow as tf
import tf_keras as keras

from zoo.layers.features import Features, name_axis


class CompressedInteractions(keras.layers.Layer):
    """From the embeddings e, each layer makes new vectors of the last one's x, which start as e:

        x'_h = Σ_ij W_ijh (x_i * e_j)

    It takes Features whose embeddings have one width. It gives the sum of each vector that it
    made, [samples, sum(units)].
    """

    def __init__(self, units: Sequence[int]) -> None:
        super().__init__()
        self.units = tuple(units)
        self.kernels: list[tf.Variable] = []

    def call(self, features: Features) -> tf.Tensor:
        names, dim = features.field_names, features.dim
        if not self.kernels:
            for before, size in zip((len(names), *self.units), self.units, strict=False):
                shape = before, len(names), size
                self.kernels.append(self.add_weight(f"kernel_{len(self.kernels)}", shape))
                name_axis(self.kernels[-1], 1, names)
            name_axis(self.kernels[0], 0, names)
        fields = vectors = tf.transpose(features.stacked(), [0, 2, 1])  # [samples, dim, fields]
        sums = []
        for kernel in self.kernels:
            before, _, size = kernel.shape
            if kernel is self.kernels[-1]:  # Only its sums count, so they can be taken first.
                products = tf.matmul(vectors, fields, transpose_a=True)
            else:
                products = tf.matmul(vectors[..., None], fields[:, :, None])
            products = tf.reshape(products, [-1, before * len(names)])
            made = tf.matmul(products, tf.reshape(kernel, [-1, size]))
            if kernel is not self.kernels[-1]:
                made = tf.reduce_sum(vectors := tf.reshape(made, [-1, dim, size]), 1)
            sums.append(made)
        return tf.concat(sums, 1)
