"""A binary tree whose leaves are items, as TDM searches it.

The nodes of a level are numbered from 0, so node n has the children 2n and 2n + 1. All the leaves
are at one depth, and some are empty.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from zoo.data.events.log import find
from zoo.vectors.neighbours import nearest, unit_length

_ROUNDS = 8  # Of each 2-means.


class Tree(NamedTuple):
    ids: np.ndarray  # Sorted.
    leaves: np.ndarray  # Each one's.
    depth: int

    @classmethod
    def clustered(cls, ids: np.ndarray, vectors: np.ndarray, seed: int) -> "Tree":
        """Splits each node's items into equal halves, by 2-means on their directions."""
        depth, units = max(int(len(ids) - 1).bit_length(), 1), unit_length(vectors.copy())
        nodes, random = np.zeros(len(ids), np.int64), np.random.RandomState(seed)
        for _ in range(depth):
            leaning = random.standard_normal(len(ids))
            for _ in range(_ROUNDS):
                children, means = _means(halved(nodes, leaning), units, np.ones(len(ids)))
                left, right = (means[find(children, 2 * nodes + side)] for side in (0, 1))
                leaning = np.einsum("ij,ij->i", units, right - left)
            nodes = halved(nodes, leaning)
        return cls(ids, nodes, depth)

    def leaves_of(self, ids: np.ndarray) -> np.ndarray:
        return self.leaves[find(self.ids, ids)]

    def by_leaf(self, values: np.ndarray) -> np.ndarray:
        """From a value for each item to one for each leaf, which is 0 if that is empty."""
        placed = np.zeros(1 << self.depth, values.dtype)
        placed[self.leaves] = values
        return placed

    def node_means(
        self, vectors: np.ndarray, weights: np.ndarray
    ) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
        """For each inner level: the nodes that have items, and the mean of those."""
        for level in range(1, self.depth):
            yield level, *_means(self.leaves >> (self.depth - level), vectors, weights)

    def with_items(self, ids: np.ndarray, vectors: np.ndarray) -> "Tree":
        """For sorted ids that include its own. Each new one gets a free leaf near the item that is
        most like it. A tree that is too full grows a level."""
        is_new = find(self.ids, ids) < 0
        deeper = max(int(len(ids) - 1).bit_length() - self.depth, 0)
        leaves = np.zeros(len(ids), np.int64)
        leaves[~is_new] = old = self.leaves << deeper
        units, none = unit_length(vectors.copy()), np.zeros([is_new.sum(), 0], np.int64)
        wanted = old[nearest(units[is_new], units[~is_new], none, 1)[0][:, 0]]
        free = np.setdiff1d(np.arange(1 << (self.depth + deeper)), old)
        order, numbers = np.argsort(wanted, kind="stable"), np.arange(len(wanted))
        starts = np.maximum.accumulate(np.searchsorted(free, wanted[order]) - numbers)
        leaves[np.flatnonzero(is_new)[order]] = free[
            np.minimum(starts, len(free) - len(wanted)) + numbers
        ]
        return Tree(ids, leaves, self.depth + deeper)


def halved(nodes: np.ndarray, leaning: np.ndarray) -> np.ndarray:
    """Each item's child of its node. The half that leans more goes to the right."""
    order = np.lexsort((leaning, nodes))
    _, firsts, sizes = np.unique(nodes[order], return_index=True, return_counts=True)
    children = 2 * nodes
    children[order] += np.arange(len(nodes)) >= np.repeat(firsts + (sizes + 1) // 2, sizes)
    return children


def assigned(nodes: np.ndarray, worth: np.ndarray) -> np.ndarray:
    """Moves each item down by some levels, with equal shares for all the nodes there.

    `worth`, [items, 2 ** levels], is what each item would gain at each descendant of its node.
    """
    while worth.shape[1] > 1:
        sides = worth.reshape(len(nodes), 2, -1)
        nodes = halved(nodes, sides[:, 1].max(axis=1) - sides[:, 0].max(axis=1))
        worth = sides[np.arange(len(nodes)), nodes % 2]
    return nodes


def _means(
    nodes: np.ndarray, vectors: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    order, weights = np.argsort(nodes, kind="stable"), weights.astype(np.float32)[:, None]
    distinct, firsts = np.unique(nodes[order], return_index=True)
    sums, totals = (np.add.reduceat(one[order], firsts) for one in (vectors * weights, weights))
    return distinct, sums / totals
