"""Makes dropout a function of the seed and the step, so that a checkpoint needs no more of it."""

import itertools

import tensorflow as tf
import tf_keras as keras


def seed_by_step(model: keras.Model, seed: int, steps: tf.Variable) -> None:
    """Before each pass in training. It covers Keras's Dropout and its other random layers."""
    draws = itertools.count(seed << 20)

    def next_seed() -> tf.Tensor:
        return tf.stack([tf.constant(next(draws), tf.int64), steps.read_value()])

    for layer in model._flatten_layers():
        if generator := getattr(layer, "_random_generator", None):
            generator._rng_type, generator._built = generator.RNG_STATELESS, True
            generator.make_seed_for_stateless_op = next_seed
