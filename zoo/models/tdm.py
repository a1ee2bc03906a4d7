"""The tree-based deep model (Zhu et al., 2018), with JTM's two gains (Zhu et al., 2019).

the history's ancestors at a level ─┬─ attention, for the node ─ * the node ─ tower ─┐
                                    └─ the two-tower model's query ─ · the node ─────┴─ + ─ logit

The items are the leaves of a binary tree, and a beam search scores only the children of each
level's best nodes. So the scorer need not be a dot product.
"""

import dataclasses
import logging
from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow as tf
import tf_keras as keras

from zoo.artifacts.checkpoint import Checkpoint
from zoo.core.errors import InputError
from zoo.data.events.inputs import ITEMS, USERS
from zoo.data.events.log import EventLog, find
from zoo.data.feature import Feature
from zoo.data.schema import Schema
from zoo.embedding.blocks import salt_of
from zoo.embedding.embedder import Pulled
from zoo.embedding.exchange import Vocabulary
from zoo.embedding.shelf import Shelf
from zoo.layers import LocalActivation
from zoo.layers.features import History
from zoo.layers.histories import Histories
from zoo.models.retriever import Frozen
from zoo.models.settings import TDMSettings
from zoo.models.twotower import TwoTower
from zoo.ops.best_products import Best
from zoo.ops.pool import take_rows
from zoo.solvers.tree import NODES, TreeSolver, node_ids
from zoo.tasks.retrieval import Retrieval
from zoo.vectors.beam import Beam
from zoo.vectors.tree import Tree
from zoo.vectors.xdl_tree import read_xdl_tree

log = logging.getLogger(__name__)
_MATCHING_UNITS = 16
_FIRST_LEVEL = 7  # A beam holds all the nodes above it, so they are never scored.


class _Retrieval(Retrieval):
    patience = 2  # Its epochs are long.


class TDM(TwoTower):
    """Finds a user's items by a beam search down a tree, with DIN's attention as the scorer.

    Args:
        schema: The `schema` of a `zoo.Events`.
        device: Where the dense part runs: `auto`, `cpu` or `gpu`.
        **settings: The model's flags, which `zoo tdm train --help` lists.

    Example:
        model = TDM(events.schema, beam=200)
        model.fit(events)
    """

    Settings = TDMSettings
    task_class = _Retrieval
    is_exact, tables_taken = False, (USERS, ITEMS, NODES)

    def __init__(self, schema: Schema, *, device: str = "auto", **settings: Any) -> None:
        super().__init__(schema, device=device, **settings)
        chosen = self.settings
        shape = chosen.max_history, chosen.embed_size
        self.ages = self.add_weight("ages", shape, initializer="zeros")
        self.attention = LocalActivation(chosen.attention_units, "prelu", softmax=True)
        self.matching = keras.layers.Dense(_MATCHING_UNITS, "relu")
        self.logit = keras.layers.Dense(1, use_bias=False, kernel_initializer="zeros")
        self._planted = _Planted()

    def checked_schema(self, schema: Schema) -> Schema:
        schema = super().checked_schema(schema)
        if any(feature.table == NODES for feature in schema.features):
            return schema
        return schema.replace(features=[*schema.features, Feature(NODES, table=NODES)])

    def make_solver(self) -> TreeSolver:
        return TreeSolver(self)

    def logits(self, histories: Histories, candidates: tf.Tensor, training: bool) -> tf.Tensor:
        """[samples, candidates], from the candidates' vectors."""
        shape, scale = tf.shape(candidates), self.input_scale
        products = tf.matmul(candidates, self(histories, training=training), transpose_b=True)
        recent, nodes = histories.recent(), tf.reshape(candidates, [-1, candidates.shape[2]])
        keys = self.dropout(take_rows(histories.items, recent.rows) * scale, training=training)
        keys += take_rows(self.ages, recent.ages)
        history = History(
            keys, recent.rows, recent.offsets, tf.range(shape[0] * shape[1]) // shape[1]
        )
        nodes *= scale
        interest = self.attention(nodes, history)[0]
        return products[..., 0] + tf.reshape(self.logit(self.matching(interest * nodes)), shape[:2])

    def build_layers(self, histories: Histories) -> None:
        self.logits(histories, histories.items[:, None], training=False)

    # The search.

    @property
    def first_level(self) -> int:
        return min(_FIRST_LEVEL, self._planted.beam().depth)

    def node_rows(self, pulled: Pulled) -> tf.Tensor:
        return self.side_features(pulled, NODES)[NODES]

    def _level_logits(
        self,
        histories: Histories,
        shelf: Shelf | None,
        frozen: Frozen,
        level: int,
        nodes: tf.Tensor,
    ) -> tf.Tensor:
        beam, dim = self._planted.beam(), self.settings.embed_size
        distinct, rows = tf.unique(tf.reshape(nodes, [-1]))
        if shelf and level == beam.depth:
            vectors = shelf.vectors_at(beam.places_at(shelf, distinct))
        else:
            ancestors = beam.leaves_of(histories.ids) // (1 << (beam.depth - level))
            vectors, items = (
                (frozen or self.embedder.tables)[dim].pull(node_ids(level, one) ^ salt_of(NODES))[0]
                for one in (distinct, ancestors)
            )
            histories = dataclasses.replace(histories, items=items)
        candidates = tf.reshape(tf.gather(vectors, rows), [-1, tf.shape(nodes)[1], dim])
        return self.logits(histories, candidates, training=False)

    def search(
        self,
        histories: Histories,
        shelf: Shelf,
        allowed: tf.Tensor | None,
        barred: tf.RaggedTensor,
        top: tf.Tensor,
        frozen: Frozen = None,
    ) -> Best:
        def score(level: int, nodes: tf.Tensor) -> tf.Tensor:
            return self._level_logits(histories, shelf, frozen, level, nodes)

        beam, width = self._planted.beam(), self.settings.beam
        return beam.search(score, self.first_level, width, shelf, allowed, barred, top)

    def search_variables(self) -> list[tf.Variable]:
        return self._planted.beam().variables

    def node_logits(self, log: EventLog, level: int, nodes: np.ndarray) -> np.ndarray:
        """Of some inner nodes, [users, nodes], for each user of the log."""
        ids = tf.constant(log.events["item"][log.of_users.places])
        users, count = self.sides.get(USERS), len(log.users)
        pulled = None if users is None else self.pull_side(USERS, users.sample_table(log.user_ids))
        lists = (tf.constant(one, tf.int32) for one in (log.of_users.offsets, log.of_users.lengths))
        offsets, lengths = lists
        vectors = self.user_vectors(pulled, count)
        histories = Histories(None, ids, offsets, vectors, tf.range(count), lengths)
        return self._level_logits(histories, None, None, level, tf.constant(nodes)).numpy()

    # The tree.

    @property
    def tree(self) -> Tree | None:
        return self._planted.tree

    def _leaf_items(self, also: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The ids and vectors of those that can be scored, or are to be trained on."""
        shelf, ids = self.recommender.shelf(), self.sides[ITEMS].ids
        ids = np.union1d(np.union1d(shelf.ids[0][:-1], ids[self.counts > 0]), also)
        return ids, shelf.vectors_at(shelf.find(tf.constant(ids))).numpy()

    def plant_tree(self) -> None:
        if not (path := self.settings.tree):
            tree = Tree.clustered(*self._leaf_items(self.counts[:0]), self.settings.seed)
        elif not (find((tree := read_xdl_tree(path)).ids, self.sides[ITEMS].ids) >= 0).any():
            raise InputError(f"{path}: none of its items is in the log")
        self.use_tree(tree)
        log.info("The tree has %d levels.", self._planted.beam().depth)

    def use_tree(self, tree: Tree) -> None:
        """Any item that it lacks gets a leaf, and a node without a row the mean of its items."""
        ids, vectors = self._leaf_items(tree.ids)
        self._planted.set(
            tree := tree if len(ids) == len(tree.ids) else tree.with_items(ids, vectors)
        )
        at = find(self.sides[ITEMS].ids, ids)
        for level, nodes, means in tree.node_means(vectors, 1 + self.counts[at] * (at >= 0)):
            is_new = ~self.embedder.has_rows(NODES, own := node_ids(level, nodes))
            if level >= self.first_level:
                Vocabulary(self.embedder, NODES).write(own[is_new], means[is_new])

    def catalogue_changed(self) -> None:
        if self.tree:
            self.use_tree(self.tree)

    def take_in(self, log: EventLog) -> None:
        super().take_in(log)
        if self.tree and (find(self.tree.ids, log.item_ids[log.counts > 0]) < 0).any():
            self.use_tree(self.tree)
        elif self.settings.tree and not self.tree:  # Now, rather than after the first passes.
            read_xdl_tree(self.settings.tree)

    def own_arrays(self) -> Mapping[str, np.ndarray]:
        tree = {f"tree/{n}": one for n, one in self.tree._asdict().items()} if self.tree else {}
        return {**super().own_arrays(), **tree}

    def restore(self, checkpoint: Checkpoint) -> None:
        super().restore(checkpoint)
        own = checkpoint.dense("own/tree/")
        self._planted.set(Tree(own["ids"], own["leaves"], int(own["depth"])) if own else None)


class _Planted:
    """A tree and its search, out of the sight of Keras, which would take them for weights."""

    tree: Tree | None = None
    _beam: Beam | None = None

    def set(self, tree: Tree | None) -> None:
        self.tree = tree
        if tree:
            is_fit = self._beam and self._beam.depth == tree.depth
            self._beam = self._beam if self._beam and is_fit else Beam(tree.depth)
            self._beam.assign(tree)

    def beam(self) -> Beam:
        if not (self.tree and self._beam):
            raise InputError("the model has no tree yet; train it to the end of an epoch")
        return self._beam
