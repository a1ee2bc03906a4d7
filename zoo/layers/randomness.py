"""Makes a model's randomness a function of its seed, apart from the user's own streams."""

import itertools
import random
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np
import tensorflow as tf
import tf_keras as keras

from zoo.core.internals import all_layers, global_seeds, seed_statelessly, set_name_scope

_part = ContextVar("part", default=0)


@contextmanager
def drawing_for_part(number: int) -> Iterator[None]:
    """So that the workers of a synchronous step do not all draw the same."""
    token = _part.set(number)
    try:
        yield
    finally:
        _part.reset(token)


def seed_by_step(model: keras.Model, seed: int, steps: tf.Variable) -> None:
    """Before each pass in training, for Keras's Dropout and its other random layers.

    They then depend on the seed and the step alone, so a checkpoint needs no more of them.
    """
    draws = itertools.count((seed << 20) + (_part.get() << 52))

    def next_seed() -> tf.Tensor:
        return tf.stack([tf.constant(next(draws), tf.int64), steps.read_value()])

    for layer in all_layers(model):
        seed_statelessly(layer, next_seed)


def name_ops_by_place(model: keras.Model) -> None:
    """TensorFlow orders a sum's terms by their ops' names. Keras's names count all the layers in
    the process, so the rounding would depend on what else had been built."""
    for place, layer in enumerate(all_layers(model)):
        set_name_scope(layer, f"{type(layer).__name__.strip('_')}_{place}/")


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seeds Python, NumPy, TensorFlow and Keras for a while. Each then goes on where it was."""
    python, numpy = random.getstate(), np.random.get_state()
    random.seed(seed)
    np.random.seed(seed)
    try:
        with global_seeds(seed):
            yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)
