"""What every kind of input offers, and the one pipeline from there to batches."""

import abc
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import pandas as pd
import tensorflow as tf

from zoo.data.batch import Batch
from zoo.data.schema import Schema
from zoo.data.sharing import compress, shuffled_samples
from zoo.data.units import Order, Position
from zoo.errors import InputError, unknown
from zoo.ops.library import marked_errors, plain_errors

SAMPLE_ROWS = 20_000
_PREFETCHED_BATCHES = 4


class Units(NamedTuple):
    """One epoch's work: `read(unit)` gives that unit's windows, which are large Batches.

    A window is flat, or has the schema's tables.
    """

    size: int
    read: Callable[[tf.Tensor], tf.data.Dataset]


class Source(abc.ABC):
    """Data that can be read any number of times."""

    name = "the data"
    is_batched = False  # Whether its windows already are the batches that the user wants.

    @abc.abstractmethod
    def sample(self) -> pd.DataFrame:
        """Some thousands of rows as they were given, to infer a schema from."""

    @abc.abstractmethod
    def units(self, schema: Schema, order: Order, keep: Sequence[str]) -> Units:
        """Reads the columns that `schema` names, and the `keep` columns as text."""

    def estimate_samples(self) -> int | None:
        return None

    def default_schema(self) -> Schema | None:
        """The schema that the format itself fixes, if any."""
        return None

    def keeps(self, name: str) -> bool:
        """Whether `keep` gives this column's items as they were spelled."""
        return True

    def shared_columns(self) -> dict[str, str]:
        """The shared table of each column that the data stores once for several samples."""
        return {}

    @tf.autograph.experimental.do_not_convert
    def first_window(self, schema: Schema) -> Batch | None:
        with plain_errors():
            return next(iter(self.units(schema, Order(), ()).read(tf.constant(0, tf.int64))), None)

    @staticmethod
    def name_for(paths: Sequence[object]) -> str:
        return str(paths[0]) + (f" and {len(paths) - 1} more" if len(paths) > 1 else "")


def generated_units(
    size: int, windows: Callable[[int], Iterator[Batch]], schema: Schema, keep: Sequence[str]
) -> Units:
    """For formats that Python reads. `windows` gives Batches with the schema's tables."""
    spec = Batch.spec(schema, keep)

    def generate(unit: int) -> Iterator[tuple[tf.Tensor, ...]]:
        with marked_errors():
            yield from (tuple(window.tensors()) for window in windows(int(unit)))

    def read(unit: tf.Tensor) -> tf.data.Dataset:
        signature = tuple(spec.tensors())
        flat = tf.data.Dataset.from_generator(generate, output_signature=signature, args=(unit,))
        return flat.map(lambda *tensors: spec.with_tensors(tensors))

    return Units(size, read)


def require_columns(wanted: Sequence[str], present: Sequence[str]) -> None:
    for name in wanted:
        if name not in present:
            unclaimed = [column for column in present if column not in wanted]
            raise unknown("column", name, unclaimed or present)
        if list(present).count(name) > 1:
            raise InputError(f"two columns are named {name!r}; rename one")


class BatchReader:
    """Cuts a source into batches, in the background, and knows how far it has come."""

    def __init__(
        self, source: Source, schema: Schema, batch_size: int, keep: Sequence[str] = ()
    ) -> None:
        if batch_size < 1:
            raise InputError(f"batch_size must be at least 1, got {batch_size}")
        self.source, self.schema, self.batch_size, self.keep = source, schema, batch_size, keep
        self.position = Position()
        self.spec: Batch | None = None

    def read(self, *, shuffle: bool = False, seed: int = 0) -> Iterator[Batch]:
        """The rest of the epoch. While a batch is in use, `position` is just past it."""
        start = self.position
        dataset = self._dataset(Order(shuffle, seed, start.epoch), start)
        self.spec = dataset.element_spec[1]
        with plain_errors():
            for unit_tensor, batch in dataset:
                unit = int(unit_tensor)
                done = self.position.batch if unit == self.position.unit else 0
                self.position = Position(start.epoch, unit, done + 1)
                yield batch
        self.position = Position(start.epoch + 1)

    @tf.autograph.experimental.do_not_convert  # It is slow to start, and nothing here needs it.
    def _dataset(self, order: Order, start: Position) -> tf.data.Dataset:
        units = self.source.units(self.schema, order, self.keep)

        def windows(unit: tf.Tensor) -> tf.data.Dataset:
            numbered = units.read(unit).enumerate()
            return numbered.map(
                lambda number, window: (unit, number, compress(window, self.schema))
            )

        def batches(unit: tf.Tensor, number: tf.Tensor, window: Batch) -> tf.data.Dataset:
            samples = tf.range(window.size)
            if order.shuffle:
                seed = tf.stack([order.seed * 2**31 + order.epoch, unit * 2**31 + number])
                samples = shuffled_samples(window, self.batch_size, seed)
            bounds = _batch_bounds(window.size, self.batch_size, even=order.shuffle)
            return tf.data.Dataset.from_tensor_slices((bounds[:-1], bounds[1:])).map(
                lambda begin, end: (unit, window.take(samples[begin:end], self.schema))
            )

        dataset = tf.data.Dataset.range(start.unit, units.size).flat_map(windows)
        if self.source.is_batched:
            dataset = dataset.map(lambda unit, _, batch: (unit, batch))
        else:
            dataset = dataset.prefetch(1).flat_map(batches)
        options = tf.data.Options()
        options.autotune.enabled = False  # It would let the buffers grow.
        options.experimental_optimization.apply_default_optimizations = False
        return dataset.skip(start.batch).prefetch(_PREFETCHED_BATCHES).with_options(options)


def _batch_bounds(samples: tf.Tensor, batch_size: int, *, even: bool) -> tf.Tensor:
    """With `even`, no batch is left tiny: it would take a full-size step on a few samples."""
    samples = tf.cast(samples, tf.int64)
    batches = (samples + batch_size - 1) // batch_size
    numbers = tf.range(batches + 1)
    if even:
        return numbers * samples // tf.maximum(batches, 1)
    return tf.minimum(numbers * batch_size, samples)
