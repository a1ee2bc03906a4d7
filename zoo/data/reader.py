"""The one pipeline from any Source to batches."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import tensorflow as tf

from zoo.core.errors import InputError
from zoo.core.internals import flat_elements
from zoo.data.batch import Batch, Pieces
from zoo.data.named_classes import check_spelling
from zoo.data.schema import Schema
from zoo.data.sharing import compress, shuffled_samples
from zoo.data.source import Source
from zoo.data.units import Order, Position
from zoo.data.whole_groups import closed_windows, grouped_samples, own_groups
from zoo.ops.library import plain_errors, working_ahead

_PREFETCHED_BATCHES, _BATCHES_SORTED = 4, 16
_RUNS_PER_BATCH = 16  # Longer runs are cut, so that one busy user cannot make up a whole step.


class Batching(NamedTuple):
    """What a model asks of its batches, beside their size."""

    whole_groups: bool = False
    longest_run: int | None = None  # That shuffling keeps together; by the batch size if None.
    by_length: bool = False  # Shuffled batches hold samples whose first lists are about as long.
    times: str | None = None  # The column for `Batch.times`.
    text: str | None = None  # And that for `Batch.text`.
    tokenizer: Callable[..., Pieces] | None = None  # For the schema's `texts`. It runs Python.


class BatchReader:
    """Cuts a source into batches, in the background, and knows how far it has come."""

    def __init__(
        self,
        source: Source,
        schema: Schema,
        batch_size: int,
        keep: Sequence[str] = (),
        batching: Batching | None = None,
    ) -> None:
        if batch_size < 1:
            raise InputError(f"batch_size must be at least 1, got {batch_size}")
        self.source, self.schema, self.batch_size = source, schema, batch_size
        self.batching = batching or Batching()
        self._own_fields = [name for name in ("times", "text") if getattr(self.batching, name)]
        # All the columns that the source gives as text.
        self.keep = [*keep, *(getattr(self.batching, name) for name in self._own_fields)]
        self.keep += schema.texts if self.batching.tokenizer else ()
        self._asked = len(keep)
        self.position = Position()
        self.spec: Batch | None = None
        # A last stage for `read`. With one, batches are made in the time that short steps leave.
        self.finish: Callable[[Batch], Batch] | None = None
        self._last: tuple[object, tf.data.Dataset] | None = None

    def of(self, source: Source) -> "BatchReader":
        """One that cuts another source the same way."""
        keep = self.keep[: self._asked]
        return BatchReader(source, self.schema, self.batch_size, keep, self.batching)

    def read(
        self, *, shuffle: bool = False, seed: int = 0, scoring: bool = False
    ) -> Iterator[Batch]:
        """The rest of the epoch. While a batch is in use, `position` is just past it."""
        epoch = self.position.epoch
        dataset = self.pipeline(Order(shuffle, seed, epoch, scoring))
        spec = self.spec
        assert spec
        with plain_errors():
            for unit, *tensors in flat_elements(dataset):
                self.move_on(int(unit))
                yield spec.with_tensors(tensors)
        self.position = Position(epoch + 1)

    def move_on(self, unit: int) -> None:
        """Past a batch of this unit."""
        done = self.position.batch if unit == self.position.unit else 0
        self.position = Position(self.position.epoch, unit, done + 1)

    def pipeline(self, order: Order) -> tf.data.Dataset:
        """From `position` on: each batch's unit, and then its tensors, which `spec` describes."""
        start = self.position
        self.source.check_rows(self.schema, order, self.keep)
        # Building a pipeline takes as long as a pass over a small set, so the same one is kept.
        varies = order.shuffle or self.source.varies_by_epoch
        plan = order if varies else dataclasses.replace(order, epoch=0), start.unit, start.batch
        if not self._last or self._last[0] != plan:
            check_spelling(self.source, self.schema)
            self._last = plan, self._dataset(order, start)
        return self._last[1]

    @tf.autograph.experimental.do_not_convert  # It is slow to start, and nothing here needs it.
    def _dataset(self, order: Order, start: Position) -> tf.data.Dataset:
        if self.batching.whole_groups:
            cuts = self._cuts(self._whole_windows(order, start.unit), order)
        else:
            cuts = self._cuts(self._windows(order, start.unit), order)
        if start.batch:  # The unit may have fewer, as a cluster's position can lie past its end.
            cuts = cuts.enumerate().filter(
                lambda at, cut: (cut[0] != start.unit) | (at >= start.batch)
            )
            cuts = cuts.map(lambda _, cut: cut)

        def finished(unit: tf.Tensor, *cut: tf.Tensor) -> tuple[tf.Tensor, ...]:
            with working_ahead(bool(self.finish)):
                batch = self._take(*cut)
                batch = self.finish(batch) if self.finish else batch
            self.spec = batch.with_tensors(
                [tf.TensorSpec(t.shape, t.dtype) for t in batch.tensors()]
            )
            return unit, *batch.tensors()

        return _prefetched(cuts.map(finished))

    @tf.autograph.experimental.do_not_convert
    def stretch(
        self, order: Order, unit: tf.Tensor, begin: tf.Tensor, end: tf.Tensor
    ) -> tf.data.Dataset:
        """Some of one unit's batches, each as a tuple of its tensors."""
        cuts = self._cuts(self._windows(order, unit, unit + 1), order).take(end).skip(begin)
        return self._portable(cuts)

    @tf.autograph.experimental.do_not_convert
    def whole_stretch(self, order: Order, first: tf.Tensor, end: tf.Tensor) -> tf.data.Dataset:
        """The same for the groups of some units, which are counted in the data's own order."""
        return self._portable(self._cuts(self._whole_windows(order, first, end), order))

    def _portable(self, cuts: tf.data.Dataset) -> tf.data.Dataset:
        return _prefetched(cuts.map(lambda _, *cut: tuple(self._take(*cut).tensors())))

    def _take(self, window: Batch, samples: tf.Tensor | None = None) -> Batch:
        batch = window if samples is None else window.take(samples, self.schema)
        if len(self.keep) == self._asked:
            return batch
        columns = [batch.kept[:, at] for at in range(self._asked, len(self.keep))]
        own = dict(zip(self._own_fields, columns, strict=False))
        if self.batching.tokenizer:
            own["pieces"] = self.batching.tokenizer(*columns[len(own) :])
        return batch._replace(kept=batch.kept[:, : self._asked], **own)

    @property
    def portable_spec(self) -> Batch:
        """Of the batches that `stretch` gives."""
        spec = Batch.spec(self.schema, self.keep[: self._asked])
        spec = spec._replace(pieces=Pieces.spec() if self.schema.texts else None)
        return spec._replace(**dict.fromkeys(self._own_fields, tf.TensorSpec([None], tf.string)))

    def _cuts(self, windows: tf.data.Dataset, order: Order) -> tf.data.Dataset:
        """For each batch: its unit, its window, and its samples there."""
        whole_groups = self.batching.whole_groups
        longest_run = self.batching.longest_run or max(self.batch_size // _RUNS_PER_BATCH, 2)

        def cut(
            unit: tf.Tensor, number: tf.Tensor, window: Batch, size: tf.Tensor
        ) -> tf.data.Dataset:
            seed = tf.stack([order.seed * 2**31 + order.epoch, unit * 2**31 + number])
            bounds = _batch_bounds(size, self.batch_size, even=order.shuffle)
            if whole_groups:
                groups = window.groups[:size]
                samples, bounds = grouped_samples(groups, bounds, seed if order.shuffle else None)
            elif order.shuffle:
                samples = shuffled_samples(window, longest_run, seed)
            else:
                samples = tf.range(size)
            cuts = tf.stack([bounds[:-1], bounds[1:]], axis=1)
            if order.shuffle and self.batching.by_length:
                samples = _by_length(window, samples, _BATCHES_SORTED * self.batch_size)
                cuts = tf.random.experimental.stateless_shuffle(cuts, seed)
            return tf.data.Dataset.from_tensor_slices((cuts[:, 0], cuts[:, 1])).map(
                lambda begin, end: (unit, window, samples[begin:end])
            )

        if self.source.is_batched and not whole_groups:
            return windows.map(lambda unit, _, batch, __: (unit, batch))
        return windows.prefetch(1).flat_map(cut)

    def _windows(
        self, order: Order, first_unit: int, end_unit: int | None = None
    ) -> tf.data.Dataset:
        """Each with its unit, its number in the unit, and how many of its samples to use."""
        with tf.init_scope():
            units = self.source.units(self.schema, order, self.keep)

        def windows(unit: tf.Tensor) -> tf.data.Dataset:
            numbered = units.read(unit).enumerate()
            return numbered.map(
                lambda number, window: (unit, number, compress(window, self.schema), window.size)
            )

        end_unit = units.size if end_unit is None else end_unit
        return tf.data.Dataset.range(first_unit, end_unit).flat_map(windows)

    def _whole_windows(
        self, order: Order, first_unit: int, end_unit: int | None = None
    ) -> tf.data.Dataset:
        """A group may run on into the next unit, so all that is read counts as the first one."""
        found = self._windows(Order(scoring=order.scoring), first_unit)
        if is_all := end_unit is None and not first_unit:
            windows = found.map(lambda *parts: parts[2])
        else:
            pairs = found.map(lambda unit, _, window, __: (unit, window))
            end_unit = tf.int64.max if end_unit is None else end_unit
            windows = own_groups(pairs, self.schema, first_unit, end_unit)
        one_file = is_all and len(self.source.files) <= 1
        closed = closed_windows(windows, self.schema, one_file=one_file).enumerate()
        return closed.map(lambda number, pair: (tf.cast(first_unit, tf.int64), number, *pair))


def _by_length(window: Batch, samples: tf.Tensor, pool: int) -> tf.Tensor:
    """Sorted within each `pool` of samples. A recurrence runs as long as its longest list."""
    lengths = tf.cast(tf.gather(window.tables[0].lists.lengths, samples), tf.int64)
    pools = tf.range(tf.size(samples, tf.int64)) // pool
    return tf.gather(samples, tf.argsort(pools * 2**31 + lengths, stable=True))


def _prefetched(batches: tf.data.Dataset) -> tf.data.Dataset:
    options = tf.data.Options()
    options.autotune.enabled = False  # It would let the buffers grow.
    options.experimental_optimization.apply_default_optimizations = False
    return batches.prefetch(_PREFETCHED_BATCHES).with_options(options)


def _batch_bounds(samples: tf.Tensor, batch_size: int, *, even: bool) -> tf.Tensor:
    """With `even`, no batch is left tiny: it would take a full-size step on a few samples."""
    samples = tf.cast(samples, tf.int64)
    batches = (samples + batch_size - 1) // batch_size
    numbers = tf.range(batches + 1)
    if even:
        return numbers * samples // tf.maximum(batches, 1)
    return tf.minimum(numbers * batch_size, samples)
