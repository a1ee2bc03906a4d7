"""Key -> one packed row, in TFRA's hash tables or in the flat store."""

import itertools
import uuid
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from contextlib import nullcontext
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from zoo.core.display import table
from zoo.core.memory import available_bytes
from zoo.core.runtime import (
    compute_threads,
    in_background,
    mutes_stderr,
    one_ahead,
    without_native_logs,
)
from zoo.core.settings import Json
from zoo.embedding.optimizers import SLOTS, RowOptimizer, scheduled_rate
from zoo.ops.library import has_tfra, kernels, plain_errors, tfra_kernels

HOST = "/device:CPU:0"
_FEWEST_PARTITIONS, _MOST_PARTITIONS, _PARTITIONS_PER_THREAD = 32, 256, 4
VOCABULARY, COUNT, LAST_STEP = range(3)  # The integers that start a row.
HEADER_WORDS = 3
_CACHE_SHARE = 1 / 8  # Of the free memory.
_WRITE_ROWS = 1 << 16


@dataclass(frozen=True)
class Part:
    """A stretch of a row with its own optimizer, such as the embedding or the wide weight."""

    name: str
    width: int
    optimizer: RowOptimizer
    init_scale: float = 0.0  # New weights are uniform within ±init_scale.
    forgetting: float = 1.0  # A factor on the setting `forget`.

    @property
    def words(self) -> int:
        return self.width * (1 + SLOTS[self.optimizer.name])

    def state_at(self, weights: np.ndarray, *, penalised: bool = True) -> np.ndarray:
        """[rows, words]: these weights, with an optimizer that starts from them."""
        state, rule = np.zeros([len(weights), self.words], np.float32), self.optimizer
        state[:, : self.width] = weights
        if rule.name == "ftrl" and rule.learning_rate:  # It derives the weights from its last slot.
            stiffness = rule.initial_accumulator**0.5 / rule.learning_rate
            penalty = weights * rule.l2 + np.sign(weights) * rule.l1
            state[:, -self.width :] = -weights * stiffness - penalty * penalised
        return state


class Uses(NamedTuple):
    """Distinct keys, with what a push records in their rows."""

    keys: tf.Tensor
    vocabularies: tf.Tensor
    counts: tf.Tensor  # Of the samples that held each.


Pushed = tuple[Uses, Sequence[tf.Tensor]]  # With the gradient of each part of the rows.


class Admission(NamedTuple):
    """By vocabulary: the uses that earn a key its row, and the chance that a use does."""

    counts: Sequence[int]
    probabilities: Sequence[float]
    filter_bytes: int


def fits_in_caches(size: int) -> bool:
    """Whether TFRA's caches may hold so many bytes of rows."""
    return size <= _CACHE_SHARE * available_bytes()


def _partitions_for(threads: int) -> int:
    """A partition is a thread's task, and with only one each, all would wait for the slowest."""
    return min(max(_PARTITIONS_PER_THREAD * threads, _FEWEST_PARTITIONS), _MOST_PARTITIONS)


def _room_for(rows: int) -> int:
    return max(rows * 5 // 4, 256)


class Table:
    """Rows that come into being when first pushed to. A row is 4-byte words:

        vocabulary | count | last step | part 0: weights, optimizer state | part 1: ...

    The keys are spread over partitions, each with a lock and a store of its own: `tfra`, which
    is the default where it is installed, or `flat`. Both give the same numbers.
    """

    _making_room: Future[None] | None = None

    def __init__(
        self,
        parts: Sequence[Part],
        seed: int = 0,
        expected_rows: int = 0,
        partitions: int | None = None,
        store: str | None = None,
        frozen: Sequence[int] = (),
        admission: Admission | None = None,
        device: str | None = HOST,
    ) -> None:
        """In the rows of the `frozen` vocabularies, a push leaves the first part as it is.

        Without a `device`, it is made anew each time that the function being traced runs.
        """
        self._lay_out(parts, store or ("tfra" if has_tfra() else "flat"), admission)
        # A stored admission filter is laid out by partition, and a server's threads are unknown.
        partitions = partitions or _partitions_for(
            0 if admission or device != HOST else compute_threads()
        )
        self.partitions, self.device = partitions, device
        flat = partitions if self.store == "flat" else 0
        with (
            tf.init_scope() if device else nullcontext(),
            tf.device(device or HOST),
            plain_errors(),
            without_native_logs(),  # TFRA announces each hash table.
        ):
            self.handle = kernels().zoo_create_table(
                [self._new_hash_table(0) for _ in range(partitions - flat)],
                flat_partitions=flat,
                widths=[part.width for part in parts],
                init_scales=[part.init_scale for part in parts],
                optimizers=[part.optimizer.name for part in parts],
                settings=[value for part in parts for value in part.optimizer.kernel_settings()],
                seed=seed,
                frozen=frozen,
                admit_counts=self.admission.counts,
                admit_probabilities=self.admission.probabilities,
                filter_bytes=self.admission.filter_bytes,
            )
            if expected_rows:
                self.reserve(expected_rows)

    def reserve(self, rows: int, caches_all: bool | None = None) -> None:
        """Makes room in a table that is still empty, so that no step stalls while it grows.

        With `caches_all`, TFRA's caches get room for every row; by default, if memory allows.
        """
        if self.store == "flat":  # It needs no room to be right, so it takes none that is scarce.
            rows = min(rows, available_bytes() // 4 // (4 * self.words))
        caches_all = fits_in_caches(self.bytes_for(rows)) if caches_all is None else caches_all
        each = max(rows, 0) // self.partitions

        def make_room() -> None:
            with tf.device(self.device), without_native_logs():
                kernels().zoo_populate(self.handle)
                for partition in range(self.partitions if self.store == "tfra" else 0):
                    made = self._new_hash_table(each)
                    kernels().zoo_offer_hash_table(self.handle, partition, made, _room_for(each))

        self.wait_for_room()
        kernels().zoo_reserve(self.handle, each, caches_all)
        self._making_room = in_background(make_room)
        # While the caches hold every row, training does not touch the hash tables.
        if not caches_all or self.device != HOST or mutes_stderr():
            self.wait_for_room()

    def wait_for_room(self) -> None:
        making, self._making_room = self._making_room, None
        if making:
            making.result()

    def bytes_for(self, rows: int) -> int:
        return rows * 4 * (self.words + 2)

    def _lay_out(self, parts: Sequence[Part], store: str, admission: Admission | None) -> None:
        self.parts, self.store = tuple(parts), store
        self.admission = admission or Admission([], [], 0)
        *self._starts, self.words = itertools.accumulate(
            (part.words for part in parts), initial=HEADER_WORDS
        )

    @property
    def shards(self) -> list["Table"]:
        """Those that hold its rows, one on each server."""
        return [self]

    @property
    def is_sharded(self) -> bool:
        return self.shards[0] is not self

    def _new_hash_table(self, rows: int) -> tf.Tensor:
        return tfra_kernels().tfra_cuckoo_hash_table_of_tensors(
            shared_name=f"zoo_{uuid.uuid4().hex}",
            key_dtype=tf.int64,
            value_dtype=tf.float32,
            value_shape=[self.words],
            init_size=_room_for(rows),
        )

    def pull(self, keys: tf.Tensor, training: bool = False) -> list[tf.Tensor]:
        """Each part's weights, [keys, width]. It never inserts.

        An absent key reads as zeros, or in training as the weights that its row will start with.
        """
        pulled = kernels().zoo_pull(self.handle, keys, training=training, parts=len(self.parts))
        for weights, part in zip(pulled, self.parts, strict=True):
            weights.set_shape([None, part.width])
        return pulled

    def push(self, uses: Uses, gradients: Sequence[tf.Tensor], step: tf.Tensor) -> tf.Tensor:
        """Runs the optimizers, at a step counted from 1. Returns the movement."""
        optimizers = [part.optimizer for part in self.parts]
        rates = [scheduled_rate(one.learning_rate, one.schedule, step - 1) for one in optimizers]
        return kernels().zoo_push(self.handle, *uses, step, rates, gradients)

    def push_summed(self, parts: Sequence[Pushed], step: tf.Tensor) -> tf.Tensor:
        """As one push, in which a key has the sum of its gradients and of its counts."""
        if len(parts) == 1:
            return self.push(*parts[0], step)
        with tf.device(self.device):
            columns = zip(*([*uses, *gradients] for uses, gradients in parts), strict=True)
            all_keys, vocabularies, *terms = (tf.concat(one, 0) for one in columns)
            keys, places = tf.unique(all_keys)
            vocabularies = tf.math.unsorted_segment_max(vocabularies, places, tf.size(keys))
            counts, *sums = (tf.math.unsorted_segment_sum(t, places, tf.size(keys)) for t in terms)
            return self.push(Uses(keys, vocabularies, counts), sums, step)

    def pull_state(self, keys: tf.Tensor) -> tf.Tensor:
        """Rows without their three integers. An absent key reads as its row would start."""
        return self.pull_counted(keys)[0]

    def pull_counted(self, keys: tf.Tensor) -> list[tf.Tensor]:
        """The state, and the rows' counts."""
        state, counts = kernels().zoo_pull_state(self.handle, keys)
        state.set_shape([None, self.words - HEADER_WORDS])
        counts.set_shape([None])
        return [state, counts]

    def push_state(self, uses: Uses, state: tf.Tensor, step: tf.Tensor) -> None:
        kernels().zoo_push_state(self.handle, *uses, step, state)

    def add_counts(
        self, uses: Uses, counts: tf.Tensor, half_lives: tf.Tensor, step: tf.Tensor
    ) -> None:
        """To rows of two counts and the step that they are decayed to."""
        now = tf.cast(step - 1, tf.float32)
        kernels().zoo_add_counts(self.handle, *uses, step, counts, half_lives, now)

    def erase(self, keys: tf.Tensor) -> None:
        """Frees the rows of these keys for others."""
        kernels().zoo_erase_rows(self.handle, keys)

    def has(self, keys: np.ndarray) -> np.ndarray:
        return kernels().zoo_has_rows(self.handle, keys).numpy()

    def admissions(self) -> np.ndarray:
        """[vocabularies, 2]: the rows admitted, and the uses refused one, in this Table's life."""
        return kernels().zoo_admissions(self.handle).numpy()

    def swap_filter(self, counters: np.ndarray | None = None) -> np.ndarray:
        """The counters by which keys are admitted, which then become `counters` if given."""
        given = np.zeros(0, np.uint8) if counters is None else counters
        return self._view(kernels().zoo_swap_filter(self.handle, given))

    def count_nonzeros(self) -> int:
        """The rows whose first weight is not 0."""
        if self.store == "flat":
            return int(np.sum(kernels().zoo_count_flat_nonzeros(self.handle)))
        firsts = (rows[:, -1].view(np.float32) for _, rows in self.scan(HEADER_WORDS + 1))
        return sum(map(np.count_nonzero, firsts))

    def __len__(self) -> int:
        return int(np.sum(kernels().zoo_table_sizes(self.handle)))

    def __repr__(self) -> str:
        parts = " + ".join(f"{p.name} {p.width} ({p.optimizer.name})" for p in self.parts)
        return f"Table of {parts}: {len(self):,} rows of {4 * self.words} bytes"

    def _repr_html_(self) -> str:
        rows, size = len(self), 4 * self.words
        caption = f"Table on the {self.store} store: {rows:,} rows, {rows * size / 2**20:,.1f} MiB"
        parts = ([p.name, p.width, p.optimizer.name, 4 * p.words] for p in self.parts)
        return table(["part", "width", "optimizer", "bytes a row"], parts, caption)

    def write_back(self) -> None:
        """Brings TFRA's tables up to date with their caches, on all threads."""
        self.wait_for_room()
        for shard in self.shards:
            kernels().zoo_write_back(shard.handle)

    def partition(self, number: int) -> tuple[tf.Tensor, tf.Tensor]:
        """Its keys, and their rows as int32."""
        keys, rows = kernels().zoo_scan_partition(self.handle, number)
        return keys, tf.bitcast(rows, tf.int32)

    def scan(self, words: int | None = None) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Keys and their rows (uint32), whole or the first `words`, a partition at a time."""
        self.write_back()
        return one_ahead(lambda number: self.scan_one(number, words), range(self.partitions))

    def scan_one(self, partition: int, words: int | None = None) -> tuple[np.ndarray, np.ndarray]:
        with tf.device(self.device):
            keys, rows = self.partition(partition)
            rows = rows[:, :words] if words else rows
        return self._view(keys), self._view(rows).view(np.uint32)

    def _view(self, tensor: tf.Tensor) -> np.ndarray:
        """Without a copy, unless it is on another machine."""
        return np.asarray(memoryview(tensor)) if self.device == HOST else tensor.numpy()

    def write(self, keys: np.ndarray, rows: np.ndarray) -> None:
        """Stores whole rows, as `scan` gave them."""
        for start in range(0, len(keys), _WRITE_ROWS):
            chunk = slice(start, start + _WRITE_ROWS)
            self.write_chunk(keys[chunk], rows[chunk].view(np.int32))

    def write_chunk(self, keys: tf.Tensor, rows: tf.Tensor) -> None:
        """As `partition` gave them."""
        with plain_errors():
            kernels().zoo_write_rows(self.handle, keys, tf.bitcast(rows, tf.float32))

    def clear(self) -> None:
        kernels().zoo_clear_table(self.handle)

    def weights_in(self, rows: np.ndarray) -> list[np.ndarray]:
        """Views of each part's weights within whole rows."""
        pairs = zip(self._starts, self.parts, strict=True)
        return [rows.view(np.float32)[:, start : start + part.width] for start, part in pairs]

    def layout(self) -> list[Json]:
        """What must agree for stored rows to fit this table."""
        return [
            {"name": p.name, "width": p.width, "optimizer": p.optimizer.name} for p in self.parts
        ]
