"""The peers' side: plain Keras, and TFRA's own Python layers."""

import contextlib
import importlib
from collections.abc import Sequence
from typing import Any

import tensorflow as tf
import tf_keras as keras


def dynamic_embedding() -> Any:
    """Imported late: it patches TensorFlow for the whole process."""
    tf.get_logger().setLevel("ERROR")
    with contextlib.redirect_stdout(None):
        return importlib.import_module("tensorflow_recommenders_addons").dynamic_embedding


def tfra_embedding(name: str, dim: int, capacity: int) -> keras.layers.Layer:
    """Sized beforehand, which spares TFRA its rehashing."""
    return dynamic_embedding().keras.layers.Embedding(
        dim,
        initializer=keras.initializers.RandomUniform(-0.01, 0.01),
        init_capacity=capacity,
        name=name,
    )


def tower(units: Sequence[int]) -> keras.Sequential:
    hidden = [keras.layers.Dense(size, "relu") for size in units]
    return keras.Sequential([*hidden, keras.layers.Dense(1)])


def compiled(model: keras.Model, *, tfra: bool) -> keras.Model:
    optimizer = keras.optimizers.legacy.Adam()  # The fused one, which is the faster.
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
