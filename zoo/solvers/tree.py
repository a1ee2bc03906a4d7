"""Trains a tree's scorer level by level (TDM), and learns the tree again from the scorer (JTM)."""

import logging
from collections.abc import Iterator
from typing import Protocol

import numpy as np
import tensorflow as tf

from zoo.data.events.inputs import ITEMS, USERS
from zoo.data.events.log import EventLog, Stretches, find
from zoo.data.events.windows import Windows
from zoo.data.units import Position
from zoo.embedding.embedder import Pulled
from zoo.layers.histories import Histories
from zoo.ops.pool import take_rows
from zoo.solvers.retrieval import Drawn, RetrievalSolver, Retrieving, Stage
from zoo.vectors.tree import Tree, assigned, halved

log = logging.getLogger(__name__)
NODES = "(tree)"  # The feature and the sample table of the inner nodes.
_MOST_WARM_UPS, _WARM_UP_EVENTS = 8, 2_000_000
_PASSES = 3  # In an epoch. Each trains a window at one level.
_EVENTS_PER_ITEM, _LEVELS_AT_ONCE = 8, 4  # In learning the tree.
_INERTIA = 8.0  # What an item must gain, in its events' summed logits, to leave its node.
_LEAF_SHARE = 0.25  # Of the windows, beside those that draw the last level anyway.
_PAIRS_AT_ONCE = 1 << 16


class Searching(Retrieving, Protocol):
    tree: Tree | None

    @property
    def first_level(self) -> int: ...
    def plant_tree(self) -> None: ...
    def use_tree(self, tree: Tree) -> None: ...
    def node_rows(self, pulled: Pulled) -> tf.Tensor: ...
    def logits(self, histories: Histories, candidates: tf.Tensor, training: bool) -> tf.Tensor: ...
    def node_logits(self, log: EventLog, level: int, nodes: np.ndarray) -> np.ndarray: ...


def node_ids(level: int | np.ndarray, nodes: np.ndarray | tf.Tensor) -> np.ndarray | tf.Tensor:
    """They stay the same when the tree grows a level."""
    return nodes + (1 << level)


class TreeSolver(RetrievalSolver):
    """Its first epoch begins with passes as a two-tower model, whose vectors make the tree."""

    model: Searching

    def stages(self, start: Position) -> Iterator[tuple[int, Stage]]:
        model, every = self.model, self.model.settings.relearn_epochs
        if model.tree is None:
            passes = int(np.clip(_WARM_UP_EVENTS // self._events, 1, _MOST_WARM_UPS))
            log.info("Learning the items' vectors, from which to build the tree.")
            warm_up = Stage(self.draw, self.softmax_loss)
            yield from ((unit, warm_up) for unit in range(start.unit, passes))
            model.flush()
            model.plant_tree()
        elif every and start == Position(start.epoch) and start.epoch and not start.epoch % every:
            model.use_tree(self._relearned(start.epoch))
        assert model.tree
        # A negative is the ancestor of an item, drawn half uniformly and half by popularity.
        at = find(self._ids, model.tree.ids)
        chances = np.where(at >= 0, 1 / len(self._ids) + self._counts[at] / self._events, 0) / 2
        self._below = np.concatenate([[0], np.cumsum(model.tree.by_leaf(chances))])
        self._item_at = model.tree.by_leaf(model.tree.ids)
        by_level = Stage(self._draw_by_level, self._level_loss)
        units = range(max(start.unit, _MOST_WARM_UPS), _MOST_WARM_UPS + _PASSES)
        yield from ((unit, by_level) for unit in units)

    def _draw_by_level(self, windows: Windows, number: int) -> Drawn:
        """A window's items are their ancestors at its level."""
        tree, (stretches, users, random) = self.model.tree, windows.batch(number)
        assert tree
        levels = random.randint(self.model.first_level, tree.depth + 1, len(users))
        levels[random.random_sample(len(users)) < _LEAF_SHARE] = tree.depth
        up = np.repeat(tree.depth - levels, stretches.lengths)[:, None]
        own = tree.leaves_of(self.data.log.events["item"][stretches.places])
        count = self.model.settings.level_negatives
        drawn = random.random_sample([len(own), count]) * self._below[-1]
        nodes = np.column_stack([own, np.searchsorted(self._below, drawn, "right") - 1]) >> up
        chances = self._below[(nodes[:, 1:] + 1) << up] - self._below[nodes[:, 1:] << up]
        log_q = np.where(nodes[:, 1:] == nodes[:, :1], 1e30, np.log(count * chances + 1e-30))
        # The leaves sort first, as the items' vectors stand before the nodes'.
        distinct, rows = np.unique(
            np.where(up, node_ids(tree.depth - up, nodes), -1 - nodes), return_inverse=True
        )
        ids = {ITEMS: self._item_at[-1 - distinct[distinct < 0]], NODES: distinct[distinct > 0]}
        rows, offsets = rows.reshape(nodes.shape).astype("i4"), stretches.offsets.astype("i4")
        arrays = np.concatenate([*ids.values()]), log_q.astype("f4"), rows[:, 0], offsets, rows
        return Drawn(self.tables(ids | {USERS: users}), *map(tf.constant, arrays))

    def _level_loss(self, drawn: Drawn, pulled: Pulled) -> tf.Tensor:
        """A softmax over each event's node and its negatives."""
        model, count = self.model, drawn.log_q.shape[1] + 1
        vectors = tf.concat([model.item_vectors(pulled, training=True), model.node_rows(pulled)], 0)
        candidates = take_rows(vectors, tf.reshape(drawn.candidates, [-1]))
        candidates = tf.reshape(candidates, [-1, count, vectors.shape[1]])
        logits = model.logits(self.histories(drawn, pulled, vectors), candidates, training=True)
        logits -= tf.pad(drawn.log_q, [[0, 0], [1, 0]])
        return tf.reduce_sum(tf.reduce_logsumexp(logits, axis=1) - logits[:, 0])

    def _relearned(self, epoch: int) -> Tree:
        """Each item goes to the nodes that the scorer finds likeliest for the item's own events."""
        model, tree = self.model, self.model.tree
        assert tree
        histories, items = self._some_events(tree, epoch)
        nodes, level = np.zeros(len(tree.ids), np.int64), 0
        while level < tree.depth - 1:
            step = min(max(_LEVELS_AT_ONCE, model.first_level - level), tree.depth - 1 - level)
            level, below, done = level + step, np.arange(1 << step), 0
            now = (tree.leaves >> (tree.depth - level))[:, None]
            worth = _INERTIA * ((nodes[:, None] << step) + below == now).astype(np.float32)
            for some in histories.chunks(_PAIRS_AT_ONCE, _PAIRS_AT_ONCE >> step):
                own = items[done : (done := done + len(some.users))]
                logits = model.node_logits(some, level, (nodes[own, None] << step) + below)
                np.add.at(worth, own, logits)
            nodes = assigned(nodes, worth)
        moved = np.mean(nodes != tree.leaves >> 1)
        log.info("Learned the tree again; %.0f%% of the items have moved.", 100 * moved)
        return tree._replace(leaves=halved(nodes, tree.leaves))

    def _some_events(self, tree: Tree, epoch: int) -> tuple[EventLog, np.ndarray]:
        """A few of each item's: a log whose users are their histories, and the items' places."""
        whole, chosen = self.data.log, self.model.settings
        random, found = np.random.RandomState([chosen.seed, epoch]), []
        for some in whole.chunks(1 << 20):
            places, starts = some.of_users.places, some.of_users.begins
            counts = self._counts[find(self._ids, whole.events["item"][places])]
            is_taken = random.random_sample(len(places)) * counts < _EVENTS_PER_ITEM
            found.append(places[is_taken & ~np.isin(places, starts)])
        ends = np.concatenate(found)
        owners = np.searchsorted(whole.of_users.begins, ends, "right") - 1
        begins = np.maximum(whole.of_users.begins[owners], ends - chosen.max_history)
        histories = whole.only(owners).with_stretches(Stretches(begins, ends))
        return histories, find(tree.ids, whole.events["item"][ends])
