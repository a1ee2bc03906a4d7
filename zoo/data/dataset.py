"""A `tf.data.Dataset` of dicts, alone or with labels and sample weights as Keras takes them."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd
import tensorflow as tf

from zoo.core.errors import InputError
from zoo.data.batch import Batch
from zoo.data.frame import as_frame
from zoo.data.schema import Schema
from zoo.data.source import SAMPLE_ROWS, Source, Units
from zoo.data.tensors import encode_columns
from zoo.data.units import Order

GIVEN_WEIGHT = "sample_weight"
_WINDOW_SAMPLES = 1 << 14


class DatasetSource(Source):
    """A batched dataset keeps its batches and their order, as in Keras."""

    name = "the dataset"

    def __init__(self, dataset: tf.data.Dataset) -> None:
        spec = dataset.element_spec
        self.is_encoded = isinstance(spec, Batch)
        columns = spec[0] if isinstance(spec, tuple) else spec
        if not (self.is_encoded or isinstance(columns, Mapping)):
            raise InputError(
                "a dataset must give dicts of columns, (dict, labels) or (dict, labels, weights)"
            )
        self.is_batched = self.is_encoded or all(
            part.shape.rank != 0 for part in tf.nest.flatten(spec)
        )
        self.unnamed_label = "label" if isinstance(spec, tuple) and not self.is_encoded else None
        self.can_peek = not self.is_encoded and int(dataset.cardinality()) > 0
        self.dataset = dataset if self.is_batched else dataset.ragged_batch(_WINDOW_SAMPLES)

    def keeps(self, name: str) -> bool:
        return False

    def has_column(self, name: str) -> bool:
        spec = self.dataset.element_spec
        parts = spec if isinstance(spec, tuple) else (spec,)
        return self.is_encoded or name in parts[0]

    def peek(self, name: str) -> pd.Series:
        """Labels and weights may come without names."""
        if self.can_peek and name not in self.sample():
            spec = self.dataset.element_spec
            name = "label" if isinstance(spec, tuple) and name != GIVEN_WEIGHT else name
        return super().peek(name)

    def sample(self) -> pd.DataFrame:
        return self._sample

    @functools.cached_property
    def _sample(self) -> pd.DataFrame:
        frames, rows = [], 0
        for element in self.dataset:
            frames.append(as_frame(_columns(element, "label")))
            rows += len(frames[-1])
            if rows >= SAMPLE_ROWS:
                break
        return pd.concat(frames, ignore_index=True) if frames else pd.DataFrame()

    def weight_column(self, schema: Schema) -> str | None:
        spec = self.dataset.element_spec
        has_own = not self.is_encoded and isinstance(spec, tuple) and len(spec) == 3
        return GIVEN_WEIGHT if has_own and schema.labels else schema.weight

    def units(self, schema: Schema, order: Order, keep: Sequence[str]) -> Units:
        if self.is_encoded:
            return Units(1, lambda _: self.dataset)
        schema = schema.replace(weight=self.weight_column(schema))

        def encode(*element: Any) -> Batch:
            return encode_columns(_columns(element, *schema.labels[:1]), schema)

        # Autograph would wrap our errors in its own, and nothing here needs it.
        encoded = self.dataset.map(tf.autograph.experimental.do_not_convert(encode))
        return Units(1, lambda _: encoded)


def _columns(element: Any, label: str = "") -> dict[str, Any]:
    columns, *rest = element if isinstance(element, tuple) else (element,)
    named = dict(columns) | dict(zip((label, GIVEN_WEIGHT), rest, strict=False))
    return {
        name: tf.RaggedTensor.from_sparse(column) if isinstance(column, tf.SparseTensor) else column
        for name, column in named.items()
    }
