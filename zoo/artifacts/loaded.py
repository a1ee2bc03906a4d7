"""An export in memory, with the deltas that have been applied to it."""

import copy
import logging
import tempfile
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from zoo.artifacts.export import (
    EXTRA,
    ITEM_VECTORS,
    MANIFEST,
    SCHEMA,
    TOKENIZER,
    Delta,
    Export,
    array_names,
    merged,
)
from zoo.artifacts.item_index import INSTALL, ItemIndex, has_faiss
from zoo.artifacts.saved_model import input_name
from zoo.core.errors import DamagedError, InputError
from zoo.core.internals import argument_names, call_config, call_flat, calling_with
from zoo.data.pieces import PADDED, TOKENIZERS, Tokenizer, digest_of, padded
from zoo.data.schema import Schema
from zoo.embedding.blocks import salt_of
from zoo.embedding.frozen import Rows, resizable, search

log = logging.getLogger(__name__)


class LoadedExport:
    """It never changes. `with_delta` gives another, which shares its graph and its base rows, so a
    request needs no lock to see one whole state."""

    def __init__(self, path: Path, *, indexed: bool = False, mapped: bool = False) -> None:
        self.export, self.delta = Export(path), 0
        self.delta_id: str | None = None
        try:
            self._root = (
                _with_mapped_rows(self.export) if mapped else tf.saved_model.load(str(path))
            )
        except Exception as error:  # Its loader raises many kinds.
            raise InputError(f"{path} does not load ({str(error)[:300]})") from None
        self._functions = dict(self._root.signatures)
        self.inputs: dict[str, dict[str, tf.TensorSpec]] = {
            name: one.structured_input_signature[1] for name, one in self._functions.items()
        }
        self.outputs = {name: [*one.structured_outputs] for name, one in self._functions.items()}
        self._stand_ins: dict[int, tf.Variable] = {}  # By the id of a loaded variable's handle.
        self._views: dict[int, list[Rows]] = {}
        stored = path / EXTRA / SCHEMA
        self.schema = Schema.load(stored) if stored.exists() else None
        has_lists = not self.schema or any(f.is_list for f in self.schema.features)
        self._may_fuse = self.export.about.get("takes_empty_lists") or not has_lists
        self.tokenizer = self._take_raw_text() if "tokenizer" in self.export.about else None
        self.index: ItemIndex | None = None
        if indexed and self.export.has_index:
            if has_faiss():
                self.index = ItemIndex.read(self.export.index_path)
            else:
                log.warning("warning: without faiss, every item is scored. Run: %s", INSTALL)

    def _take_raw_text(self) -> Tokenizer:
        """The signatures then seem to take the texts in the place of their pieces."""
        path, about = self.export.path / EXTRA / TOKENIZER, self.export.about["tokenizer"]
        if not (self.schema and path.exists()):
            raise InputError(f"{self.missing_file or path} is missing; copy the whole export")
        if digest_of(definition := path.read_text("utf-8", "replace")) != about["digest"]:
            raise DamagedError(f"{path} is not the tokenizer that the model was exported with")
        texts = dict.fromkeys(map(input_name, self.schema.texts), tf.TensorSpec([None], tf.string))
        for name, specs in self.inputs.items():
            self.inputs[name] = {n: one for n, one in specs.items() if n not in PADDED} | texts
        return TOKENIZERS[about["kind"]](definition, self.schema)

    @property
    def missing_file(self) -> Path | None:
        """It scores without these, but takes no deltas, and its requests are not understood."""
        names = [SCHEMA, *[MANIFEST] * hasattr(self._root, "tables")]
        files = (self.export.path / EXTRA / name for name in names)
        return next((file for file in files if not file.exists()), None)

    @property
    def vocabulary_size(self) -> int:
        """Of a skip-gram."""
        return self._root.units.shape[0]

    def arrays(self, dim: int) -> list[Rows]:
        """Views of a table's base, and of its overlay."""
        if dim not in self._views:
            table = self._root.tables[list(self.export.formats).index(dim)]
            own = table.keys, table.weights, table.new_keys, table.new_weights
            views = [np.asarray(memoryview(self._current(one).read_value()))[:-1] for one in own]
            self._views[dim] = [(views[0], views[1]), (views[2], views[3])]
        return self._views[dim]

    @property
    def item_dim(self) -> int:
        return self.export.formats[ITEM_VECTORS].widths[0]

    @property
    def num_items(self) -> int:
        """In the base of a retrieval model."""
        return len(self.arrays(ITEM_VECTORS)[0][0])

    def call(self, signature: str, inputs: Mapping[str, tf.Tensor]) -> dict[str, tf.Tensor]:
        """The inputs must fit their specs."""
        if not self.tokenizer:
            return self._call_graph(signature, inputs)
        texts = (inputs[input_name(name)] for name in self.tokenizer.schema.texts)
        outputs = self._call_graph(signature, {**inputs} | padded(self.tokenizer(*texts)))
        return self.tokenizer.finish(inputs, outputs)

    def call_on(self, signature: str, arrays: Mapping[str, np.ndarray]) -> dict[str, tf.Tensor]:
        """Arrays that the signature does not take are left out."""
        specs = self.inputs[signature].items()
        return self.call(signature, {n: tf.constant(arrays[n], one.dtype) for n, one in specs})

    def _call_graph(self, signature: str, inputs: Mapping[str, tf.Tensor]) -> dict[str, tf.Tensor]:
        self.export.variables.require_unchanged()
        function, stand_ins = self._functions[signature], self._stand_ins
        handles = [
            stand_ins[id(one)].handle if id(one) in stand_ins else one
            for one in function.captured_inputs
        ]
        with nullcontext() if self._may_fuse else _without_fusing():
            return call_flat(function, [inputs[name] for name in argument_names(function)], handles)

    def with_delta(self, delta: Delta) -> "LoadedExport":
        changed = copy.copy(self)
        changed.delta, changed.delta_id, changed._stand_ins = delta.number, delta.id, {}
        changed._views = {}
        for variable, array in zip(self._root.dense, delta.dense, strict=True):
            changed._stand_ins[id(variable.handle)] = tf.Variable(array, trainable=False)
        for (dim, format), table in zip(
            self.export.formats.items(), self._root.tables, strict=True
        ):
            overlay = table.new_keys, table.new_weights
            keys, weights = (self._current(variable).numpy()[:-1] for variable in overlay)
            arrays = zip(merged((keys, weights), delta.rows[dim]), format.last_row(), strict=True)
            for variable, pair in zip(overlay, arrays, strict=True):
                changed._stand_ins[id(variable.handle)] = resizable(np.concatenate(pair))
        if self.index:
            changed.index = self.index.with_overlay(changed.arrays(ITEM_VECTORS)[1][1])
        return changed

    def without_deltas(self) -> "LoadedExport":
        base = copy.copy(self)
        base.delta, base.delta_id, base._stand_ins, base._views = 0, None, {}, {}
        base.index = self.index and self.index.with_overlay(np.zeros(0))
        return base

    def has_rows(self, vocabulary: str, ids: np.ndarray) -> np.ndarray:
        if not self.export.about:
            raise InputError("this export does not list its tables; trace the model_dir instead")
        dim, keys = self.export.about["dims"][vocabulary], ids ^ salt_of(vocabulary)
        table = self._root.tables[list(self.export.formats).index(dim)]
        at, is_new = search(self._current(table.new_keys).read_value(), keys)
        is_kept = tf.reduce_any(
            tf.gather(self._current(table.new_weights).read_value(), at) != 0, 1
        )
        return np.where(is_new, is_kept, search(table.keys.read_value(), keys)[1])

    def _current(self, variable: tf.Variable) -> tf.Variable:
        return self._stand_ins.get(id(variable.handle), variable)


def _with_mapped_rows(export: Export) -> Any:
    if not export.variables.slices:
        log.info("%s has no table in slices, so all its rows are read into memory.", export.path)
        return tf.saved_model.load(str(export.path))
    with tempfile.TemporaryDirectory() as folder:
        export.write_without_slices(Path(folder))
        root = tf.saved_model.load(folder)
    for dim, table in zip(export.formats, root.tables, strict=True):
        for array, name in array_names(export.formats, dim).items():
            if name in export.variables.slices:
                getattr(table, array).assign(export.variables.mapped(name))  # It makes no copy.
    return root


def in_one_thread() -> AbstractContextManager[None]:
    """For graphs of many small ops, which a thread pool would only pass back and forth."""
    config = call_config()
    config.experimental.executor_type = "SINGLE_THREADED_EXECUTOR"
    return calling_with(config)


def _without_fusing() -> AbstractContextManager[None]:
    """The first exports of DIN multiply an empty history, and oneDNN's fused product ends the
    process on that."""
    config = call_config()
    config.graph_options.rewrite_options.remapping = config.graph_options.rewrite_options.OFF
    return calling_with(config)
