"""Which item comes next, out of a whole catalogue."""

import math

import numpy as np
import tensorflow as tf

from zoo.data.events.log import find
from zoo.ops.pool import take_rows
from zoo.ops.sampled_softmax import sampled_softmax
from zoo.tasks.base import BaseTask
from zoo.tasks.scored import Logs

TOP, LONG_TOP = 10, 50  # The lengths of list that the metrics are of.
POPULAR = "popular/"
_EVENTS_WANTED, _FEWEST_EPOCHS, _MOST_EPOCHS = 30_000_000, 2, 100
_STEPS_WANTED = 200


class Retrieval(BaseTask):
    sample_name = "events"
    best_by = f"val_ndcg@{TOP}"
    patience = 5

    def default_batch_size(self, samples: int | None) -> int:
        wanted = max((samples or 1) / _STEPS_WANTED, 1)
        return int(np.clip(2 ** round(math.log2(wanted)), 128, 2048))

    def default_epochs(self, samples: int | None) -> int:
        """At most: validation ends the run."""
        return int(np.clip(_EVENTS_WANTED // (samples or 1), _FEWEST_EPOCHS, _MOST_EPOCHS))

    def softmax_loss(
        self,
        queries: tf.Tensor,
        items: tf.Tensor,
        log_q: tf.Tensor,
        events: tf.Tensor,
        offsets: tf.Tensor,
        *,
        bars_seen: bool,
    ) -> tf.Tensor:
        """Of `queries`, [events, interests, dim], it trains the nearest to each event's item."""
        interests, dim = queries.shape[1:]
        chosen = tf.reshape(queries, [-1, dim])
        if interests > 1:
            products = tf.reduce_sum(queries * tf.gather(items, events)[:, None], axis=2)
            nearest = tf.argmax(products, 1, tf.int32)
            chosen = take_rows(chosen, tf.range(tf.size(events)) * interests + nearest)
        return sampled_softmax(chosen, items, log_q, events, offsets, bars_seen=bars_seen)

    def diagnose_no_loss(self) -> str | None:
        return "the log has only one item, so there is nothing to choose from"


class ListMetrics:
    """Of users' lists, against the one item that each user went on to."""

    def __init__(self, catalogue: np.ndarray) -> None:
        """`catalogue` has the sorted ids."""
        self._catalogue, self._is_shown = catalogue, np.zeros(len(catalogue), bool)
        self._ranks: list[np.ndarray] = []

    def add(self, lists: np.ndarray, is_item: np.ndarray, wanted: np.ndarray) -> None:
        """`lists` has ids, [users, LONG_TOP], where `is_item`."""
        hits = is_item & (lists == wanted[:, None])
        self._ranks.append(np.where(hits.any(axis=1), hits.argmax(axis=1) + 1, np.inf))
        self._is_shown[find(self._catalogue, lists[:, :TOP][is_item[:, :TOP]])] = True

    def result(self, prefix: str = "") -> Logs:
        ranks = np.concatenate(self._ranks)
        figures = {
            f"recall@{TOP}": ranks <= TOP,
            f"recall@{LONG_TOP}": ranks <= LONG_TOP,
            f"ndcg@{TOP}": (ranks <= TOP) / np.log2(ranks + 1),
            "coverage": self._is_shown,
        }
        return {prefix + name: float(np.mean(each)) for name, each in figures.items()}
