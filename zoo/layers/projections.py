"""CrossMedia (Ge et al., 2018): an id's embedding comes from the vector of its picture or text.

fixed vector ─ small net ─┬─ + ─ embedding
the id's own trained row ─┘      (left out if the feature is `frozen`)

The net runs once for each distinct id of a batch, however many candidates and histories hold it.
"""

import dataclasses
from collections.abc import Sequence

import numpy as np
import tensorflow as tf
import tf_keras as keras

from zoo.data.schema import Schema
from zoo.embedding.blocks import EMBEDDING, Block
from zoo.embedding.embedder import Embedder, Pulled
from zoo.embedding.frozen import Rows

_OUTPUT_SCALE = 0.25  # So that a new net's outputs do not drown the trained embeddings.


class Projection(keras.layers.Layer):
    """Only a vector's direction counts. An id without one, whose vector is zeros, gets zeros."""

    def __init__(self, units: Sequence[int]) -> None:
        super().__init__()
        dense = keras.layers.Dense
        self.layers = [*(dense(some, "relu") for some in units[:-1]), dense(units[-1])]

    def call(self, vectors: tf.Tensor) -> tf.Tensor:
        # One more row than there are: oneDNN aborts on a product of nothing.
        states = tf.pad(tf.nn.l2_normalize(vectors, 1), [[0, 1], [0, 0]]) * vectors.shape[1] ** 0.5
        for layer in self.layers:
            states = layer(states)
        return tf.where(tf.reduce_any(vectors != 0, 1, True), _OUTPUT_SCALE * states[:-1], 0)


class Projections(keras.layers.Layer):
    """A model's: a net for each vocabulary with `project`."""

    def __init__(self, schema: Schema, embedder: Embedder) -> None:
        super().__init__()
        units = {f.vocabulary_name: f.project for f in schema.features if f.project}
        self._embedder, self.nets = embedder, {name: Projection(one) for name, one in units.items()}

    def blocks_of(self, pulled: Pulled, blocks: Sequence[Block]) -> list[Block]:
        """These of the pulled blocks, with the projections in their rows."""
        dims, changed = self._embedder.dims, dict[int, tf.Tensor]()
        used = {feature.vocabulary_name for block in blocks for feature in block.features}
        for name in (name for name in pulled.vectors if name in used):
            (places, vectors), dim = pulled.vectors[name], dims[name]
            join = tf.tensor_scatter_nd_add
            join = tf.tensor_scatter_nd_update if name in self._embedder.frozen else join
            changed[dim] = join(
                changed.get(dim, pulled.rows[dim][0]), places, self.nets[name](vectors)
            )
        return [
            dataclasses.replace(one, rows={**one.rows, EMBEDDING: changed[dim]})
            if (dim := dims[one.features[0].vocabulary_name]) in changed
            else one
            for one in blocks
        ]

    def add_to(self, rows: Rows, vocabularies: np.ndarray) -> Rows:
        """The same for some keys and their weights, on their way into an export."""
        (keys, weights), embedder = rows, self._embedder
        for name, net in self.nets.items():
            if (at := vocabularies == [*embedder.dims].index(name)).any():
                dim, table = embedder.dims[name], embedder.tables[embedder.projected[name]]
                own = weights[at, :dim] * (name not in embedder.frozen)
                weights[at, :dim] = own + net(table.pull(keys[at])[0]).numpy()
        return keys, weights
