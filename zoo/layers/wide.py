"""The linear part of Wide & Deep."""

import tensorflow as tf
import tf_keras as keras

from zoo.core.errors import InputError
from zoo.data.batch import SampleTable
from zoo.embedding.blocks import WIDE
from zoo.layers.features import Features, added_up, name_axis, rows_of


class Wide(keras.layers.Layer):
    """A linear model: a weight for each id, bucket and number, and a bias.

    It takes Features, and gives logits, [samples, task.width]. An id's weights live in the same row
    as its embedding, so the model needs `wide=True`.

    Example:
        logits = deep_logits + zoo.layers.Wide()(features)
    """

    def __init__(self, **kwargs: object) -> None:
        super().__init__(**kwargs)
        self.kernel: tf.Variable | None = None

    def call(self, features: Features) -> tf.Tensor:
        width = features.num_logits
        if self.kernel is None:
            names = features.number_names
            self.kernel = self.add_weight("kernel", [len(names), width], initializer="zeros")
            name_axis(self.kernel, 0, names)
            self.bias = self.add_weight("bias", [width], initializer="zeros")
        pairs = zip(features.numbers, rows_of(self.kernel, features.numbers), strict=True)
        terms = [(piece.table, tf.matmul(piece.values, rows)) for piece, rows in pairs]
        return features.total(terms + wide_terms(features), width) + self.bias


def wide_terms(features: Features) -> list[tuple[SampleTable, tf.Tensor]]:
    """For `features.total`: the sums of the ids' wide weights, each times the id's own weight."""
    if any(WIDE not in block.rows for block in features.blocks):
        raise InputError("Wide needs wide weights: pass wide=True to zoo.Model.__init__")
    return [(table, sums) for table, (sums,) in added_up(features.blocks, WIDE)]
