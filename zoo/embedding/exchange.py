"""Moves one vocabulary's weights between a Table and a `tfra.dynamic_embedding.Variable`."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from zoo.core.errors import InputError, unknown
from zoo.embedding.blocks import salt_of
from zoo.embedding.embedder import Embedder
from zoo.embedding.table import VOCABULARY, Table, Uses
from zoo.ops.ids import text_to_ids

_CHUNK = 1 << 18


class Vocabulary:
    """The ids of one vocabulary, and the first part of their rows."""

    def __init__(self, embedder: Embedder, name: str, *, as_given: bool = False) -> None:
        """With `as_given`, it is of the vectors that any `project` of its feature reads."""
        if name not in embedder.dims:
            raise unknown("vocabulary", name, embedder.dims)
        key = (as_given and embedder.projected.get(name)) or embedder.dims[name]
        self.name, self.dim = name, abs(key)
        self._table: Table = embedder.tables[key]
        self._upkeep = embedder.upkeep
        self._number, self._steps = list(embedder.dims).index(name), embedder.steps

    def read(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Ids and their weights, a partition at a time."""
        for keys, rows in self._table.scan():
            own = rows[:, VOCABULARY] == self._number
            yield keys[own] ^ salt_of(self.name), self._table.weights_in(rows)[0][own]

    def write(self, ids: np.ndarray, weights: np.ndarray, *, penalised: bool = True) -> None:
        """The ids are distinct. Their optimizer starts afresh; the rest of a row stays."""
        part = self._table.parts[0]
        for start in range(0, len(ids), _CHUNK):
            keys = ids[start : start + _CHUNK] ^ salt_of(self.name)
            state = self._table.pull_state(keys).numpy()
            state[:, : part.words] = part.state_at(
                weights[start : start + _CHUNK], penalised=penalised
            )
            ones = np.ones(len(keys), np.int32)
            self._table.push_state(Uses(keys, self._number * ones, ones), state, self._steps)
        self._upkeep.recount()

    def fill_from(self, variable: Any, id_rule: int) -> int:
        self._require_fit(variable)
        for shard in variable.tables:  # Checked first, so that a refusal changes nothing.
            if not np.isfinite(tf.cast(shard.export()[1], tf.float32)).all():
                raise InputError(f"the variable {variable.name!r} holds NaN or infinite values")
        for shard in variable.tables:
            keys, values = shard.export()
            ids = text_to_ids(keys, id_rule) if keys.dtype == tf.string else tf.cast(keys, tf.int64)
            ids, firsts = np.unique(ids, return_index=True)  # `2` and `2.0` are one id.
            self.write(ids, tf.cast(values, tf.float32).numpy()[firsts])
        return int(variable.size())

    def copy_into(self, variable: Any) -> int:
        self._require_fit(variable)
        if variable.key_dtype != tf.int64:
            raise InputError(
                f"the variable's keys are {variable.key_dtype.name}; ids are int64, and text is "
                "kept only as its hash"
            )
        copied = 0
        for ids, weights in self.read():
            if len(ids):
                variable.upsert(tf.constant(ids), tf.cast(weights, variable.value_dtype))
            copied += len(ids)
        return copied

    def _require_fit(self, variable: Any) -> None:
        if not all(hasattr(variable, name) for name in ("tables", "upsert", "dim")):
            raise InputError(
                f"expected a tfra.dynamic_embedding.Variable, not {type(variable).__name__}; "
                "TFRA's Keras layer has its own in `params`"
            )
        if variable.dim != self.dim or not variable.value_dtype.is_floating:
            raise InputError(
                f"{self.name!r} has rows of {self.dim} floats, and the variable of "
                f"{variable.dim} {variable.value_dtype.name}"
            )
