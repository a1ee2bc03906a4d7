"""Samples that are parsed once and kept in memory, for the trials of a search."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
import pandas as pd
import tensorflow as tf

from zoo.data.batch import Batch
from zoo.data.fingerprints import fingerprints
from zoo.data.schema import Schema
from zoo.data.source import Source, Units, generated_units
from zoo.data.units import Order
from zoo.ops.library import plain_errors

_HELD_SHARE, _MOST_HELD = 0.15, 50_000


class Parsed(Source):
    """The windows of another source, unit by unit. It is read with the schema that parsed it."""

    def __init__(self, origin: Source, schema: Schema, units: list[list[Batch]]) -> None:
        self._origin, self._schema, self._units = origin, schema, units
        self.name, self.files, self.id_rule = origin.name, origin.files, origin.id_rule

    @classmethod
    def of(cls, source: Source, schema: Schema, order: Order, most_bytes: int) -> "Parsed | None":
        """None if the samples would take more memory, or come in batches of their own."""
        if source.is_batched or not source.can_peek:
            return None
        source.check_rows(schema := schema.flattened(), order, ())
        given, units, size, samples = source.units(schema, order, ()), list[list[Batch]](), 0, 0
        expected = source.estimate_samples() or 0
        with plain_errors():
            for unit in range(given.size):
                units.append([])
                for window in given.read(tf.constant(unit, tf.int64)):
                    size += sum(t.shape.num_elements() * t.dtype.size for t in window.tensors())
                    samples += len(window.weights)
                    if size * max(expected / max(samples, 1), 1) > most_bytes:
                        return None
                    units[-1].append(window)
        return cls(source, schema, units)

    def map(self, change: Callable[[Batch], Batch]) -> "Parsed":
        return Parsed(self._origin, self._schema, [list(map(change, one)) for one in self._units])

    def hold_back(self, seed: int) -> tuple["Parsed", "Parsed"]:
        """Most of the samples, and a random slice of them to validate on."""
        prints = [fingerprints(window) for unit in self._units for window in unit]
        ends = np.cumsum([len(one) for one in prints])
        is_held = _draw_slice(np.concatenate([np.zeros(0, np.uint64), *prints]), seed)

        def part(is_taken: np.ndarray) -> Parsed:
            places = (np.flatnonzero(one).astype("i4") for one in np.split(is_taken, ends))
            return self.map(lambda window: window.take(next(places), self._schema))

        return part(~is_held), part(is_held)

    def sample(self) -> pd.DataFrame:
        return self._origin.sample()

    def peek(self, name: str) -> pd.Series:
        return self._origin.peek(name)

    def has_column(self, name: str) -> bool:
        return self._origin.has_column(name)

    def weight_column(self, schema: Schema) -> str | None:
        return self._origin.weight_column(schema)

    def estimate_samples(self) -> int:
        return sum(len(window.weights) for unit in self._units for window in unit)

    def units(self, schema: Schema, order: Order, keep: Sequence[str]) -> Units:
        if keep or schema.input_columns != self._schema.input_columns:
            assert not schema.labels, "only a look at some columns may see what is held back"
            return self._origin.units(schema, order, keep)

        def windows(unit: int) -> Iterator[Batch]:
            return iter(self._units[unit])

        return generated_units(len(self._units), windows, self._schema, ())


def _draw_slice(prints: np.ndarray, seed: int) -> np.ndarray:
    """Logs repeat rows in bursts. A slice with such copies of training samples would reward
    learning them by heart. Where most samples have a copy, new data will have them too."""
    share = min(_HELD_SHARE, _MOST_HELD / max(len(prints), 1))
    is_held = np.random.RandomState(seed).random_sample(len(prints)) < share
    is_copy = is_held & np.isin(prints, prints[~is_held])
    return is_held & ~is_copy if 2 * is_copy.sum() < is_held.sum() else is_held
