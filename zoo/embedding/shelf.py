"""The vectors of a catalogue's items, as a search reads them."""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import tensorflow as tf

from zoo.embedding.frozen import search
from zoo.ops.best_products import Best, best_products


class Shelf(NamedTuple):
    """It has a FrozenTable's arrays: the base, and in an export then the overlay of the deltas.

    An item's place counts on through the parts. One whose vector is zeros is not there.
    """

    ids: tuple[tf.Tensor, ...]
    vectors: tuple[tf.Tensor, ...]

    @property
    def starts(self) -> list[tf.Tensor]:
        sizes = [tf.size(ids) for ids in self.ids]
        return [sum(sizes[:part], tf.constant(0)) for part in range(len(sizes))]

    def find(self, ids: tf.Tensor) -> tf.Tensor:
        """The places of a vector of ids, or -1."""
        places = tf.fill(tf.shape(ids), -1)
        for start, known, vectors in zip(self.starts, self.ids, self.vectors, strict=True):
            at, found = search(known, ids)
            is_there = tf.reduce_any(tf.gather(vectors, at) != 0, axis=1)
            places = tf.where(found, tf.where(is_there, start + tf.cast(at, tf.int32), -1), places)
        return places

    def _take(self, parts: Sequence[tf.Tensor], places: tf.Tensor) -> tf.Tensor:
        """What is no place reads each part's last row, which for vectors is zeros."""
        taken = None
        for start, part in zip(self.starts, parts, strict=True):
            at, last = places - start, tf.shape(part)[0] - 1
            own = tf.gather(part, tf.where((at >= 0) & (at < last), at, last))
            is_own = at[..., None] >= 0 if part.shape.rank == 2 else at >= 0
            taken = own if taken is None else tf.where(is_own, own, taken)
        return taken

    def vectors_at(self, places: tf.Tensor) -> tf.Tensor:
        return self._take(self.vectors, places)

    def ids_at(self, places: tf.Tensor) -> tf.Tensor:
        return self._take(self.ids, places)

    def current(self) -> tf.Tensor:
        """For each place, whether it holds an item's latest vector."""
        base, *overlays = self.ids
        replaced = [search(base, ids)[0] for ids in overlays]
        gone = tf.concat([[tf.size(base, tf.int64) - 1], *replaced], 0)
        mask = tf.tensor_scatter_nd_update(
            tf.ones_like(base, tf.bool), gone[:, None], tf.zeros_like(gone, tf.bool)
        )
        return tf.concat([mask, *(tf.reduce_any(one != 0, 1) for one in self.vectors[1:])], 0)

    def best(
        self, queries: tf.Tensor, allowed: tf.Tensor | None, barred: tf.RaggedTensor, top: tf.Tensor
    ) -> Best:
        """`best_products` over all the parts."""
        allowed = self.current() if allowed is None else self.current() & allowed
        found = []
        for start, vectors in zip(self.starts, self.vectors, strict=True):
            own = allowed[start : start + tf.shape(vectors)[0]]
            best = best_products(queries, vectors, own, barred - start, top)
            found.append(best._replace(places=best.places + start))
        side_by_side: Callable[..., tf.Tensor] = functools.partial(tf.concat, axis=1)
        return Best(*map(side_by_side, zip(*found, strict=True))).first(top)
