"""A Table whose keys are spread over parameter servers."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np
import tensorflow as tf

from zoo.core.runtime import at_once
from zoo.embedding.table import Pushed, Table, Uses
from zoo.ops.crosses import mix
from zoo.ops.library import kernels

_servers: ContextVar[Sequence[str]] = ContextVar("servers", default=())


@contextmanager
def on_servers(servers: Sequence[str]) -> Iterator[None]:
    """The Tables and variables that are made inside live on these devices, if there are any."""
    turns = itertools.cycle(servers)

    def place(create: Callable[..., tf.Variable], **options: Any) -> tf.Variable:
        with tf.init_scope():
            # An optimizer has already put its slot beside the weight.
            is_placed = not servers or tf.identity(0.0).device in servers
        if is_placed:
            return create(**options)
        with tf.device(next(turns)):
            return create(**options)

    token = _servers.set(servers)
    try:
        with tf.variable_creator_scope(place):
            yield
    finally:
        _servers.reset(token)


def new_table(*layout: Any, **options: Any) -> Table:
    servers = _servers.get()
    return ShardedTable(servers, *layout, **options) if servers else Table(*layout, **options)


class Route:
    """Which server owns each key. A server's own Table hashes the key another way."""

    def __init__(self, keys: tf.Tensor, servers: int) -> None:
        self._servers = servers
        self._owners = tf.cast(mix(mix(keys)) % servers, tf.int32)
        self._places = tf.dynamic_partition(tf.range(tf.size(keys)), self._owners, servers)

    def split(self, *columns: tf.Tensor) -> list[tuple[tf.Tensor, ...]]:
        """For each server, its share of each column."""
        return [tuple(tf.gather(one, places) for one in columns) for places in self._places]

    def join(self, shares: Sequence[tf.Tensor]) -> tf.Tensor:
        order = tf.math.invert_permutation(tf.concat(self._places, 0))
        return tf.gather(tf.concat(shares, 0), order)


class ShardedTable(Table):
    """Each server has a whole Table of its own keys. An op runs where its Table's handle is."""

    def __init__(
        self, servers: Sequence[str], parts: Any, seed: int = 0, expected_rows: int = 0, **rest: Any
    ) -> None:
        each = expected_rows // len(servers)
        self._shards = at_once(lambda one: Table(parts, seed, each, device=one, **rest), servers)
        self._lay_out(parts, self.shards[0].store, self.shards[0].admission)

    @property
    def shards(self) -> list[Table]:
        return self._shards

    def _read(
        self, keys: tf.Tensor, read: Callable[[Table, tf.Tensor], Sequence[tf.Tensor]]
    ) -> list[tf.Tensor]:
        keys = tf.convert_to_tensor(keys, tf.int64)
        route = Route(keys, len(self.shards))
        found = [read(one, own) for one, (own,) in zip(self.shards, route.split(keys), strict=True)]
        return [route.join(shares) for shares in zip(*found, strict=True)]

    def _shares(
        self, keys: tf.Tensor, *columns: tf.Tensor
    ) -> Iterator[tuple[Table, tuple[tf.Tensor, ...]]]:
        keys = tf.convert_to_tensor(keys, tf.int64)
        return zip(self.shards, Route(keys, len(self.shards)).split(keys, *columns), strict=True)

    def pull(self, keys: tf.Tensor, training: bool = False) -> list[tf.Tensor]:
        return self._read(keys, lambda shard, own: shard.pull(own, training))

    def pull_counted(self, keys: tf.Tensor) -> list[tf.Tensor]:
        return self._read(keys, Table.pull_counted)

    def has(self, keys: np.ndarray) -> np.ndarray:
        return self._read(keys, lambda shard, own: [shard.has(own)])[0].numpy()

    def push(self, uses: Uses, gradients: Sequence[tf.Tensor], step: tf.Tensor) -> tf.Tensor:
        shares = self._shares(*uses, *gradients)
        return tf.add_n([shard.push(Uses(*own[:3]), own[3:], step) for shard, own in shares])

    def push_summed(self, parts: Sequence[Pushed], step: tf.Tensor) -> tf.Tensor:
        """Each worker sends a server its share, and the server sums them."""
        if len(parts) == 1:
            return self.push(*parts[0], step)
        by_worker = []
        for uses, gradients in parts:
            with tf.device(uses.keys.device):
                shares = self._shares(*uses, *gradients)
                by_worker.append([(Uses(*own[:3]), own[3:]) for _, own in shares])
        by_server = zip(self.shards, *by_worker, strict=True)
        return tf.add_n([shard.push_summed(own, step) for shard, *own in by_server])

    def push_state(self, uses: Uses, state: tf.Tensor, step: tf.Tensor) -> None:
        for shard, own in self._shares(*uses, state):
            shard.push_state(Uses(*own[:3]), own[3], step)

    def add_counts(
        self, uses: Uses, counts: tf.Tensor, half_lives: tf.Tensor, step: tf.Tensor
    ) -> None:
        for shard, own in self._shares(*uses, counts, half_lives):
            shard.add_counts(Uses(*own[:3]), own[3], own[4], step)

    def merge(
        self, uses: Uses, changes: tf.Tensor, seen: tf.Tensor, step: tf.Tensor, *scalars: tf.Tensor
    ) -> None:
        for shard, own in self._shares(*uses, changes, seen):
            kernels().zoo_merge_changes(shard.handle, *own[:3], step, *own[3:], *scalars)

    def erase(self, keys: tf.Tensor) -> None:
        for shard, (own,) in self._shares(keys):
            shard.erase(own)

    def write_chunk(self, keys: tf.Tensor, rows: tf.Tensor) -> None:
        for shard, own in self._shares(keys, rows):
            shard.write_chunk(*own)

    def admissions(self) -> np.ndarray:
        return np.sum([shard.admissions() for shard in self.shards], axis=0)

    def swap_filter(self, counters: np.ndarray | None = None) -> np.ndarray:
        given = (
            [None] * len(self.shards) if counters is None else np.split(counters, len(self.shards))
        )
        return np.concatenate(
            [one.swap_filter(own) for one, own in zip(self.shards, given, strict=True)]
        )

    def count_nonzeros(self) -> int:
        return sum(at_once(Table.count_nonzeros, self.shards))

    def __len__(self) -> int:
        return sum(map(len, self.shards))

    def scan(self, words: int | None = None) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        return itertools.chain.from_iterable(shard.scan(words) for shard in self.shards)

    def clear(self) -> None:
        for shard in self.shards:
            shard.clear()


class BlockCopy:
    """A worker's copy of some rows, with their optimizers' state, for a kernel to update."""

    def __init__(self, table: Any, uses: Uses, step: tf.Tensor) -> None:
        self._table, self._uses, self._step = table, uses, step
        self.before, self._counts = table.pull_counted(uses.keys)
        self._copy = Table(table.parts, partitions=1, store="flat", device=None)
        self._copy.push_state(uses, self.before, step)
        self.handle = self._copy.handle

    def after(self) -> tf.Tensor:
        return self._copy.pull_state(self._uses.keys)

    def merge(
        self,
        changes: tf.Tensor,
        overlaps: tf.Tensor = 0,
        rate: tf.Tensor = 1,
        curvature: tf.Tensor = 0,
        unpenalised: int = -1,
    ) -> None:
        """As ops/core/merging.h says. Without a `curvature`, the changes are simply added."""
        self._table.merge(
            self._uses, changes, self._counts, self._step, overlaps, rate, curvature, unpenalised
        )
