"""Samples that are parsed once and kept in memory, for the trials of a search."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
import pandas as pd
import tensorflow as tf

from zoo.data.batch import Batch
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
        share = min(_HELD_SHARE, _MOST_HELD / max(self.estimate_samples(), 1))
        random = np.random.RandomState(seed)
        drawn = [[random.random_sample(len(w.weights)) < share for w in one] for one in self._units]

        def part(is_held: bool) -> Parsed:
            def take(window: Batch, mask: np.ndarray) -> Batch:
                return window.take(np.flatnonzero(mask == is_held).astype("i4"), self._schema)

            units = [list(map(take, *pair)) for pair in zip(self._units, drawn, strict=True)]
            return Parsed(self._origin, self._schema, units)

        return part(False), part(True)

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
