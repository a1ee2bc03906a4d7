"""Reads shards, by ops alone. A work unit is a list of blocks."""

import functools
import math
import warnings
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import tensorflow as tf

from zoo.core.errors import InputError, within
from zoo.core.mirror import url_of
from zoo.data.arrow import arrow_to_frame, batch_to_arrow
from zoo.data.bad_rows import BadRow
from zoo.data.batch import Batch, SampleTable
from zoo.data.cells import missing_id
from zoo.data.feature import MAIN, Feature
from zoo.data.formats.shard_file import ShardFile, column_numbers
from zoo.data.schema import Schema, TableLayout
from zoo.data.sharing import Laid, arrange
from zoo.data.source import Source, Units, require_columns
from zoo.data.tensors import to_labels
from zoo.data.units import Order, deal_units
from zoo.ops.library import kernels, plain_errors
from zoo.ops.lists import shaped_lists

_BLOCKS_IN_ORDER = 32


def _storage(feature: Feature) -> tuple[object, ...]:
    """What a shard fixes about a feature. Its scale, combiner, dim and table are still free."""
    width = None if feature.holds_ids else feature.width
    return feature.holds_ids, feature.is_list, width, bool(feature.weights)


class ShardSource(Source):
    def __init__(self, paths: Sequence[Path]) -> None:
        self.name, self.files = self.name_for(paths), [ShardFile(path) for path in paths]
        self.stored, self.kept = self.files[0].schema, self.files[0].keep

        def shape(file: ShardFile) -> object:
            features = [(f.name, f.table, _storage(f)) for f in file.schema.features]
            return (
                file.schema.columns,
                [(t.kind, t.classes) for t in file.schema.label_targets],
                features,
                file.keep,
            )

        for file in self.files:
            if shape(file) != shape(self.files[0]):
                raise InputError(
                    f"{file.path} has other columns, tables or classes than {paths[0]}; convert "
                    "both with one --config, such as the _schema.yaml that convert leaves"
                )
        self.id_rule = self.stored.id_rule
        self._targets = {target.name: target for target in self.stored.label_targets}
        self.numbers = column_numbers(self.stored, self.kept)
        self.paths = tf.constant([bytes(path.absolute()) for path in paths])
        self.owners = np.repeat(np.arange(len(paths)), [len(file.starts) for file in self.files])
        self.starts = np.concatenate([file.starts for file in self.files])

    @functools.cached_property
    def _sample(self) -> pd.DataFrame:
        flat = self.stored.flattened()
        spread = np.unique(np.linspace(0, len(self.starts) - 1, 8).astype(int))
        with plain_errors():
            return arrow_to_frame(batch_to_arrow(self._reader(flat, ())(spread), flat))

    def bad_rows(self, schema: Schema, order: Order, keep: Sequence[str]) -> Iterator[BadRow]:
        return iter(())  # They were checked as they were written.

    def keeps(self, name: str) -> bool:
        return name in self.kept

    def sample(self) -> pd.DataFrame:
        return self._sample

    def default_schema(self) -> Schema:
        return self.stored

    def estimate_samples(self) -> int:
        return sum(file.samples for file in self.files)

    def units(self, schema: Schema, order: Order, keep: Sequence[str]) -> Units:
        with within(self.name):
            self._check(schema, keep)
        if order.shuffle:
            dealt = deal_units(np.concatenate([file.sizes for file in self.files]), order)
        else:
            dealt = np.arange(math.ceil(len(self.starts) / _BLOCKS_IN_ORDER) * _BLOCKS_IN_ORDER)
            dealt = np.where(dealt < len(self.starts), dealt, -1).reshape(-1, _BLOCKS_IN_ORDER)
        plan, read = tf.constant(dealt), self._reader(schema, keep)

        def windows(unit: tf.Tensor) -> tf.data.Dataset:
            return tf.data.Dataset.from_tensors(read(tf.boolean_mask(plan[unit], plan[unit] >= 0)))

        are_shared = not url_of(self.files[0].path)
        return Units(len(dealt), windows, are_shared, are_shared)

    def _check(self, schema: Schema, keep: Sequence[str]) -> None:
        require_columns(schema.columns, self.stored.columns)
        for feature in schema.features:
            if _storage(feature) != _storage(self.stored[feature.name]):
                raise InputError(
                    f"{feature.name!r} is stored as another kind than the schema wants; convert "
                    "the data with this schema as --config"
                )
        for wanted in schema.label_targets:
            kind = self._targets.get(wanted.name, wanted).kind
            if kind == "grade" and wanted.kind == "binary":
                raise InputError(
                    "its labels are grades, for `rank` or --task=regression; --label_from makes "
                    "them 0 and 1"
                )
            if wanted.positive and kind != "binary":
                raise InputError(
                    f"{wanted.name!r} is not stored as 0 and 1; convert with --positive"
                )
            if (kind == "class") != (wanted.kind == "class"):
                raise InputError(
                    f"{wanted.name!r} is stored for another --task; convert with that of training"
                )
        for file in [file for file in self.files if file.schema.id_rule != schema.id_rule][:1]:
            warnings.warn(
                f"{file.path} was converted under id_rule {file.schema.id_rule}, and is read with "
                f"a schema of id_rule {schema.id_rule}. Ids that were booleans, decimals or times "
                "will not match; if there are any, convert with that schema as --config",
                stacklevel=2,
            )
        ids = [feature.name for feature in self.stored.features if feature.kind == "id"]
        roles = {
            "--label": (schema.labels, self.stored.labels),
            "--weight": ([schema.weight], [None, self.stored.weight]),
            "--group": ([schema.group], [None, self.stored.group, *ids]),
            "--keep": (keep, self.kept),
        }
        for flag, (names, offered) in roles.items():
            for name in set(names) - set(offered):
                raise InputError(f"{name!r} is not stored for that use; convert with {flag}={name}")

    def _reader(self, schema: Schema, keep: Sequence[str]) -> Callable[[tf.Tensor], Batch]:
        owners, starts, no_group = tf.constant(self.owners), tf.constant(self.starts), missing_id()
        at = self.numbers

        def read(blocks: tf.Tensor) -> Batch:
            places = tf.gather(self.paths, tf.gather(owners, blocks)), tf.gather(starts, blocks)
            decode = functools.partial(_decode, kernels().zoo_read_records(*places), *places)
            floats = [at["weight", ""], *(at["label", name] for name in schema.labels)]
            own = decode(at["weight", ""], [at["group", ""]], floats, [at["text", n] for n in keep])

            def table(name: str, features: Sequence[Feature]) -> Laid:
                layout = TableLayout.of(name, features)
                lists = [at["feature", feature.name] for feature in layout.id_features]
                numbers = [
                    at["feature", f.name] + i
                    for f in layout.number_features
                    for i in range(f.width)
                ]
                rows = decode(at["size", name], lists, numbers, weighted=layout.weighted)
                row_of = None
                if name != MAIN:
                    in_block = tf.cast(decode(at["weight", ""], [at["row_of", name]]).ids, tf.int32)
                    row_of = in_block + tf.repeat(tf.cumsum(rows.sizes, exclusive=True), own.sizes)
                packed = shaped_lists(*rows[:3], weighted=layout.weighted)
                return Laid(SampleTable(packed, rows.numbers, row_of), layout)

            homes: dict[str, list[Feature]] = {MAIN: []}
            for feature in schema.features:
                homes.setdefault(self.stored[feature.name].table, []).append(feature)
            groups = own.ids if schema.group else None
            if schema.group and schema.group != self.stored.group:
                key = self.stored[schema.group]
                keys = table(key.table, [key]).table
                ragged = tf.RaggedTensor.from_row_splits(keys.lists.values, keys.lists.offsets)
                groups = keys.expand(ragged.to_tensor(no_group, shape=[None, 1])[:, 0])
            return Batch.of(
                *arrange([table(*home) for home in homes.items()], schema),
                labels=self._as_wanted(own.numbers[:, 1:], schema),
                weights=own.numbers[:, 0] if schema.weight else None,
                groups=groups,
                kept=own.kept,
            )

        return read

    def _as_wanted(self, labels: tf.Tensor, schema: Schema) -> tf.Tensor:
        """Checked again if they were stored for another task, or numbered by other classes."""
        pairs = [(self._targets[wanted.name], wanted) for wanted in schema.label_targets]
        if all((old.kind, old.classes) == (new.kind, new.classes) for old, new in pairs):
            return labels
        pairs = [(old, new.replace(positive=None, negative=None)) for old, new in pairs]
        columns = [
            to_labels(tf.gather(old.classes, tf.cast(one, tf.int32)) if old.classes else one, new)
            for one, (old, new) in zip(tf.unstack(labels, axis=1), pairs, strict=True)
        ]
        return tf.stack(columns, axis=1)


def _decode(
    blocks: tf.Tensor,
    paths: tf.Tensor,
    starts: tf.Tensor,
    size: int,
    lists: Sequence[int],
    numbers: Sequence[int] = (),
    text: Sequence[int] = (),
    weighted: bool = False,
) -> Any:
    decoded = kernels().zoo_decode_table(
        blocks, paths, starts, size, lists, numbers, text, weighted
    )
    decoded.ids.set_shape([None])
    decoded.sizes.set_shape([None])
    decoded.numbers.set_shape([None, len(numbers)])
    decoded.kept.set_shape([None, len(text)])
    return decoded
