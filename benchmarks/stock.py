"""The peers' side: plain Keras, and TFRA's own Python layers."""

import contextlib
import importlib
from collections.abc import Sequence
from typing import Any

import tensorflow as tf
import tf_keras as keras

from zoo.layers import Dice


def dynamic_embedding() -> Any:
    """Imported late: it patches TensorFlow for the whole process."""
    tf.get_logger().setLevel("ERROR")
    with contextlib.redirect_stdout(None):
        return importlib.import_module("tensorflow_recommenders_addons").dynamic_embedding


def tfra_embedding(
    name: str, dim: int, capacity: int, with_unique: bool = True
) -> keras.layers.Layer:
    """Sized beforehand, which spares TFRA its rehashing."""
    return dynamic_embedding().keras.layers.Embedding(
        dim,
        initializer=keras.initializers.RandomUniform(-0.01, 0.01),
        init_capacity=capacity,
        name=name,
        with_unique=with_unique,
    )


def tower(units: Sequence[int]) -> keras.Sequential:
    hidden = [keras.layers.Dense(size, "relu") for size in units]
    return keras.Sequential([*hidden, keras.layers.Dense(1)])


def compiled(model: keras.Model, *, tfra: bool, rule: str = "adam") -> keras.Model:
    fused = keras.optimizers.legacy  # These are the faster.
    optimizer = fused.Adam() if rule == "adam" else fused.Adagrad(0.05)
    if tfra:
        optimizer = dynamic_embedding().DynamicEmbeddingOptimizer(optimizer)
    model.compile(optimizer, keras.losses.BinaryCrossentropy(from_logits=True))
    return model


def ready_batches(data: Any, batch_size: int) -> tf.data.Dataset:
    """Already cut and in memory, so that the peer spends nothing on input."""
    cut = tf.nest.map_structure(lambda array: array.reshape(-1, batch_size, *array.shape[1:]), data)
    dataset = tf.data.Dataset.from_tensor_slices(cut).cache()
    for _ in dataset:
        pass
    return dataset


class DeepFM(keras.Model):
    """Tuned: an id's wide weight is one more column of its row, so that it costs no lookup."""

    def __init__(
        self, dim: int, capacities: Sequence[int], buckets: int, units: Sequence[int]
    ) -> None:
        super().__init__()
        self.dim, self.tower, self.slopes = dim, tower(units), keras.layers.Dense(1)
        self.lookups = [
            *(tfra_embedding(f"table_{i}", dim + 1, size) for i, size in enumerate(capacities)),
            keras.layers.Embedding(buckets, dim + 1),
        ]

    def call(self, inputs: Sequence[tf.Tensor]) -> tf.Tensor:
        *ids, numbers = inputs
        pairs = zip(self.lookups, ids, strict=True)
        flat = [
            tf.reshape(find(some), [-1, some.shape[1] * (self.dim + 1)]) for find, some in pairs
        ]
        rows = tf.concat(flat, 1)
        # On a CPU, a product is faster than a sum over a middle axis, or than cutting the rows up.
        add_fields = tf.tile(tf.eye(self.dim + 1), [rows.shape[1] // (self.dim + 1), 1])
        sums, wide = tf.split(tf.matmul(rows, add_fields), [self.dim, 1], axis=1)
        squares = tf.matmul(tf.square(rows), 1 - add_fields[:, -1:])
        fm = (tf.reduce_sum(tf.square(sums), 1, keepdims=True) - squares) / 2
        return self.tower(tf.concat([rows, numbers], 1)) + fm + wide + self.slopes(numbers)


class PooledModel(keras.Model):
    """Ten lists and ten ids. Pooling straight from the distinct rows spares TFRA a huge tensor."""

    def __init__(self, dim: int, capacity: int) -> None:
        super().__init__()
        self.dim, self.tower = dim, tower((128, 64, 32))
        self.table = tfra_embedding("table", dim, capacity, with_unique=False)

    def call(self, inputs: Sequence[tf.Tensor]) -> tf.Tensor:
        ids = tf.concat([*inputs[:10], tf.stack(inputs[10:], axis=1)], axis=1)
        fields = [*sorted(list(range(10)) * 50), *range(10, 20)]
        segments = tf.range(tf.shape(ids)[0])[:, None] * 20 + fields
        distinct, index = tf.unique(tf.reshape(ids, [-1]))
        pooled = tf.sparse.segment_mean(self.table(distinct), index, tf.reshape(segments, [-1]))
        return self.tower(tf.reshape(pooled, [-1, 20 * self.dim]))


class PaddedDin(keras.Model):
    """DIN on padded histories, tuned: one lookup a step, flat products, and no q - k."""

    def __init__(self, dim: int, capacity: int, padding: int) -> None:
        super().__init__()
        self.dim, self.padding, dense = dim, padding, keras.layers.Dense
        self.table = tfra_embedding("table", dim, capacity)
        self.attention = keras.Sequential([dense(80, "sigmoid"), dense(40, "sigmoid"), dense(1)])
        self.tower = keras.Sequential([dense(200), Dice(), dense(80), Dice(), dense(1)])

    def call(self, inputs: Sequence[tf.Tensor]) -> tf.Tensor:
        history, candidate = tf.stack(inputs[:2], axis=2), tf.stack(inputs[2:], axis=1)
        length, width = history.shape[1], 2 * self.dim
        rows = self.table(tf.concat([candidate[:, None], history], axis=1))
        query, keys = tf.split(tf.reshape(rows, [-1, 1 + length, width]), [1, length], axis=1)
        tiled = tf.tile(query, [1, length, 1])
        pairs = tf.reshape(tf.concat([tiled, keys, tiled * keys], axis=2), [-1, 3 * width])
        scores = tf.reshape(self.attention(pairs), [-1, length])
        weights = tf.nn.softmax(tf.where(inputs[0] == self.padding, -1e9, scores))
        interest, query = tf.matmul(weights[:, None], keys)[:, 0], query[:, 0]
        return self.tower(tf.concat([query, interest, interest * query], axis=1))
