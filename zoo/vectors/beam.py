"""Beam search down a Tree, in stock ops."""

from collections.abc import Callable

import numpy as np
import tensorflow as tf

from zoo.embedding.frozen import LAST_KEY, search
from zoo.embedding.shelf import Shelf
from zoo.ops.best_products import NO_SCORE, Best
from zoo.vectors.tree import Tree

Score = Callable[[int, tf.Tensor], tf.Tensor]  # Of a level's nodes, [users, nodes].


class Beam:
    """Holds a tree in variables whose sizes depend only on its depth, so deltas can change them."""

    def __init__(self, depth: int) -> None:
        self.depth, zeros = depth, np.zeros((1 << depth) + 1, np.int64)
        self.variables = [tf.Variable(zeros, trainable=False) for _ in range(4)]
        self._ids, self._leaves, self._item_at, self._before = self.variables

    def assign(self, tree: Tree) -> None:
        room = 0, (1 << self.depth) + 1 - len(tree.ids)
        self._ids.assign(np.pad(tree.ids, room, constant_values=LAST_KEY))
        self._leaves.assign(np.pad(tree.leaves, room))
        self._item_at.assign(np.append(tree.by_leaf(tree.ids), 0))
        self._before.assign(np.append(0, np.cumsum(tree.by_leaf(np.ones_like(tree.ids)))))

    def leaves_of(self, ids: tf.Tensor) -> tf.Tensor:
        return tf.gather(self._leaves.read_value(), search(self._ids.read_value(), ids)[0])

    def places_at(self, shelf: Shelf, leaves: tf.Tensor) -> tf.Tensor:
        ids = tf.gather(self._item_at.read_value(), tf.reshape(leaves, [-1]))
        return tf.reshape(shelf.find(ids), tf.shape(leaves))

    def search(
        self,
        score: Score,
        first_level: int,
        width: int,
        shelf: Shelf,
        allowed: tf.Tensor | None,
        barred: tf.RaggedTensor,
        top: tf.Tensor,
    ) -> Best:
        """It keeps the best `width` nodes of a level, of those with an item that may be given."""
        has_items = self._has_items(shelf, allowed, barred)
        # Above this level, there is nothing to choose.
        start = min(max(first_level, (2 * width).bit_length() - 1), self.depth)
        nodes = tf.tile(tf.range(1 << start, dtype=tf.int64)[None], [barred.nrows(), 1])
        for level in range(start, self.depth + 1):
            scores = tf.where(has_items(level, nodes), score(level, nodes), NO_SCORE)
            if level < self.depth:
                kept = tf.minimum(tf.maximum(top, width), tf.shape(nodes)[1])
                nodes = 2 * tf.gather(nodes, tf.math.top_k(scores, kept)[1], batch_dims=1)
                nodes = tf.concat([nodes, nodes + 1], axis=1)
        places = self.places_at(shelf, nodes)
        return Best(places, tf.where(places >= 0, scores, NO_SCORE)).first(top)

    def _has_items(self, shelf: Shelf, allowed: tf.Tensor | None, barred: tf.RaggedTensor) -> Score:
        before, seen, users = self._before.read_value(), barred.values, barred.value_rowids()
        if allowed is not None:
            places = self.places_at(shelf, tf.range(1 << self.depth, dtype=tf.int64))
            is_open = (before[1:] > before[:-1]) & tf.gather(tf.pad(allowed, [[1, 0]]), places + 1)
            before = tf.pad(tf.cumsum(tf.cast(is_open, tf.int64)), [[1, 0]])
            seen, users = (tf.boolean_mask(one, tf.gather(allowed, seen)) for one in (seen, users))
        # All users' barred leaves in one sorted list, as if their trees stood side by side.
        size = 1 << self.depth
        keys = tf.cast(users, tf.int64) * size + self.leaves_of(shelf.ids_at(seen))
        keys = tf.sort(tf.unique(keys)[0])
        shifts = tf.range(tf.cast(barred.nrows(), tf.int64))[:, None] * size

        def open_before(leaves: tf.Tensor) -> tf.Tensor:
            gone = tf.searchsorted(keys, tf.reshape(leaves + shifts, [-1]), out_type=tf.int64)
            return tf.gather(before, leaves) - tf.reshape(gone, tf.shape(leaves))

        def has_items(level: int, nodes: tf.Tensor) -> tf.Tensor:
            return open_before((nodes + 1) * (size >> level)) > open_before(nodes * (size >> level))

        return has_items
