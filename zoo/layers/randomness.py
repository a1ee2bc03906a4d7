"""Makes a model's randomness a function of its seed, apart from the user's own streams."""

import itertools
import random
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import tensorflow as tf
import tf_keras as keras
from tensorflow.python.eager import context
from tf_keras.src.backend import _SEED_GENERATOR


def seed_by_step(model: keras.Model, seed: int, steps: tf.Variable) -> None:
    """Before each pass in training, for Keras's Dropout and its other random layers.

    They then depend on the seed and the step alone, so a checkpoint needs no more of them.
    """
    draws = itertools.count(seed << 20)

    def next_seed() -> tf.Tensor:
        return tf.stack([tf.constant(next(draws), tf.int64), steps.read_value()])

    for layer in model._flatten_layers():
        if generator := getattr(layer, "_random_generator", None):
            generator._rng_type, generator._built = generator.RNG_STATELESS, True
            generator.make_seed_for_stateless_op = next_seed


def name_ops_by_place(model: keras.Model) -> None:
    """TensorFlow orders a sum's terms by their ops' names. Keras's names count all the layers in
    the process, so the rounding would depend on what else had been built."""
    for place, layer in enumerate(model._flatten_layers()):
        layer._name_scope = f"{type(layer).__name__.strip('_')}_{place}/".__str__


class _WholeRandom(random.Random):
    """tf-keras asks for `randint(1, 1e9)`, and Python 3.12 refuses the float."""

    def randint(self, a: int, b: int) -> int:
        return super().randint(int(a), int(b))


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seeds Python, NumPy, TensorFlow and Keras for a while. Each then goes on where it was."""
    eager = context.context()
    python, numpy = random.getstate(), np.random.get_state()
    tensorflow = eager._seed, getattr(eager, "_rng", None)
    generator = getattr(_SEED_GENERATOR, "generator", None)
    random.seed(seed)
    np.random.seed(seed)
    # `tf.random.set_seed` would also restart the user's ops that have seeds of their own.
    eager._seed, eager._rng = seed, random.Random(seed)
    _SEED_GENERATOR.generator = _WholeRandom(seed)
    try:
        yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)
        eager._seed, eager._rng = tensorflow
        _SEED_GENERATOR.generator = generator
