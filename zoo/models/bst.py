"""The Behavior Sequence Transformer (Chen et al., 2019).

history, then candidate ─ + positions ─ Transformer ─┬─ the candidate's output ─┐
                                                     └─ the history's mean ─────┼─ tower ─ logit
all the features but the histories ─────────────────────────────────────────────┘

The paper pads each sequence, and gives the tower every position's output. Here none is padded.
"""

import tensorflow as tf
import tf_keras as keras

from zoo.layers import Transformer
from zoo.layers.features import Features, History
from zoo.models.din import DIN
from zoo.models.settings import BSTSettings

_POSITIONS = 128  # Counted back from the candidate. Older items share the last.
_EPSILON = 1e-3  # A new id's embedding is small noise, which must not be scaled up to 1.


class BST(DIN):
    """Reads a user's history and the candidate as one sequence, with a Transformer.

    Args:
        schema: As for `DIN`.
        device: Where the dense part runs: `auto`, `cpu` or `gpu`.
        **settings: The model's flags, which `zoo bst train --help` lists.

    Example:
        BST(schema, history="seen_items:item", heads=4).fit("train.csv")
    """

    Settings = BSTSettings

    def make_attention(self) -> None:
        self.encoder = SequenceEncoder(self.settings)

    def call(self, features: Features) -> tf.Tensor:
        query = tf.concat([features[name] for name in self.candidates], axis=1)
        candidate, interest = self.encoder(query, features.history(*self.histories))
        inputs = [features.without(*self.histories), candidate, interest, interest * query]
        return self.deep(inputs, features.objective)


class SequenceEncoder(keras.layers.Layer):
    def __init__(self, chosen: BSTSettings, **kwargs: object) -> None:
        super().__init__(**kwargs)
        self.blocks = [
            Transformer(chosen.heads, dropout=chosen.dropout, norm_first=True, epsilon=_EPSILON)
            for _ in range(chosen.blocks)
        ]

    def build(self, query_shape: tf.TensorShape) -> None:
        shape = _POSITIONS, query_shape[1]
        self.positions = self.add_weight("positions", shape, initializer="zeros")

    def call(self, query: tf.Tensor, history: History) -> tuple[tf.Tensor, tf.Tensor]:
        """For each sample: the candidate's output, and the mean of its history's."""
        lengths, samples = history.lengths, tf.shape(query)[0]
        ages = tf.ragged.range(lengths, -1, -1, row_splits_dtype=tf.int32)  # The candidate's is 0.
        sample, offsets, ages = ages.value_rowids(), ages.row_splits, ages.values
        ends = tf.gather(history.offsets, history.row_of + 1)
        # The candidates stand after all the histories' items.
        rows = tf.where(ages > 0, tf.gather(ends, sample) - ages, history.offsets[-1] + sample)
        items = _gather(tf.concat([history.keys, query], 0), rows)
        items += _gather(self.positions, tf.minimum(ages, _POSITIONS - 1))
        for block in self.blocks:
            items = block(items, offsets)
        candidate = _gather(items, offsets[1:] - 1)
        total = tf.math.unsorted_segment_sum(items, sample, samples) - candidate
        return candidate, total / tf.cast(tf.maximum(lengths, 1), tf.float32)[:, None]


def _gather(matrix: tf.Tensor, rows: tf.Tensor) -> tf.Tensor:
    """With a dense gradient, as `tf.gather`'s is a sparse one."""
    return tf.gather_nd(matrix, rows[:, None])
