"""`--join`: side tables in memory, whose columns a sample gets by its keys."""

import warnings
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import tensorflow as tf

from zoo.core.errors import InputError, within
from zoo.core.settings import ID_RULE
from zoo.data import cells
from zoo.data.batch import Batch, SampleTable
from zoo.data.derived import Derived
from zoo.data.feature import Feature
from zoo.data.kept import read_text
from zoo.data.names import as_spelled
from zoo.data.reader import BatchReader
from zoo.data.schema import Schema
from zoo.data.sharing import Laid, arrange
from zoo.data.source import Source, Units, require_columns
from zoo.data.units import Order

_WHOLE_WINDOW = 2**31 - 1
_MANY_KEYS, _MOST = 100, 0.99


class SideRows(NamedTuple):
    """Some columns of a side table. Its last row is blank, for the keys that it lacks."""

    keys: tf.Tensor  # Sorted.
    rows: tf.Tensor  # Of each key.
    table: SampleTable
    kept: tf.Tensor

    def rows_of(self, ids: tf.Tensor) -> tf.Tensor:
        at = tf.minimum(tf.searchsorted(self.keys, ids), tf.size(self.keys) - 1)
        is_there = tf.gather(self.keys, at) == ids
        return tf.where(is_there, tf.gather(self.rows, at), self.table.num_rows - 1)


class KeyedTable:
    def __init__(self, key: str, source: Source) -> None:
        self.key, self.source = key, source
        sample = source.sample_of([key])
        with source.naming_its_doubt(), within(source.name):
            require_columns([key], list(sample.columns))
        self.columns = [n for n in sample if n not in ("", key) and not n.startswith("Unnamed: ")]
        self._read: dict[object, SideRows] = {}

    def own_name(self, name: str) -> str:
        """A column whose name is taken is called KEY.COLUMN."""
        return name if name in self.columns else name.removeprefix(f"{self.key}.")

    def gave(self, feature: Feature) -> bool:
        """Whether the feature was trained on a side table of this key."""
        return bool(feature.join) and as_spelled(feature.join or "", [self.key]) == self.key

    def read(self, features: Sequence[Feature], keep: Sequence[str], id_rule: int) -> SideRows:
        if (request := (*features, *keep, id_rule)) not in self._read:
            own = [feature.replace(name=self.own_name(feature.name)) for feature in features]
            schema = Schema(tuple(own or [Feature(self.key)]), group=self.key, id_rule=id_rule)
            with tf.init_scope():
                self._read[request] = self._whole(schema.flattened(), [*map(self.own_name, keep)])
        return self._read[request]

    def _whole(self, schema: Schema, keep: Sequence[str]) -> SideRows:
        parts = list(BatchReader(self.source, schema, _WHOLE_WINDOW, keep).read())
        parts.append(Batch.blank(schema, 1)._replace(kept=tf.fill([1, len(keep)], "")))
        while len(parts) > 1:  # In pairs, so that a row is copied only a few times.
            pairs = zip(parts[::2], parts[1::2], strict=False)
            parts = [a.followed_by(b, schema) for a, b in pairs] + parts[-1:] * (len(parts) % 2)
        ids = parts[0].groups.numpy()[:-1]
        rows = np.argsort(ids, kind="stable").astype(np.int32)
        rows = rows[ids[rows] != cells.missing_id()]
        if not len(rows):
            raise InputError(f"{self.source.name}: no row has a {self.key!r}")
        for at in np.flatnonzero(np.diff(ids[rows]) == 0)[:1]:
            raise InputError(
                f"{self.source.name}: rows {rows[at] + 1} and {rows[at + 1] + 1} have the same "
                f"{self.key!r}; a side table needs one row for each key"
            )
        return SideRows(
            tf.constant(ids[rows]), tf.constant(rows), parts[0].tables[0], parts[0].kept
        )

    def text_of(self, ids: np.ndarray) -> pd.DataFrame:
        """A row for each of these keys."""
        found, schema = [], Schema((Feature(self.key),), group=self.key)
        for batch, frame in read_text(self.source, schema, self.columns):
            own = batch.groups.numpy()
            found.append(frame.set_axis(own)[np.isin(own, ids) & (own != cells.missing_id())])
        return pd.concat(found).reindex(ids).apply(cells.as_text)


class Joined(Derived):
    def __init__(self, origin: Source, open_tables: Callable[[], Sequence[KeyedTable]]) -> None:
        super().__init__(origin)
        self._open_tables, self._taken = open_tables, list(origin.sample().columns)
        self._take_tables()

    def _take_tables(self) -> None:
        self._tables, self._table_of = self._open_tables(), dict[str, KeyedTable]()
        for table in self._tables:
            for name in table.columns:
                is_taken = as_spelled(name, self._taken) in self._taken or name in self._table_of
                self._table_of[f"{table.key}.{name}" if is_taken else name] = table

    def holding(self, records: bytes) -> "Joined":
        """With the side tables as they are now."""
        other = super().holding(records)
        other._take_tables()
        return other

    def adds(self, name: str) -> bool:
        return name in self._table_of

    def keeps(self, name: str) -> bool:
        return self.adds(name) or super().keeps(name)

    def join_keys(self) -> dict[str, str]:
        return {name: table.key for name, table in self._table_of.items()}

    def incidental_columns(self) -> dict[str, str]:
        copies = [name for name, table in self._table_of.items() if name not in table.columns]
        reason = "The side tables' {} have names that are taken"
        return super().incidental_columns() | dict.fromkeys(copies, reason)

    def typed_features(self) -> dict[str, Feature]:
        columns, found = list(self.origin.sample().columns), super().typed_features()
        for table in self._tables:
            found = table.source.typed_features() | found
            found[as_spelled(table.key, columns)] = Feature(as_spelled(table.key, columns))
        return found

    def extended(self, sample: pd.DataFrame) -> pd.DataFrame:
        parts = [sample]
        for table in self._tables:
            with self.origin.naming_its_doubt(), within(self.name):
                require_columns([table.key], list(own := self.origin.sample_of([table.key])))
            ids, present = cells.to_ids(own[table.key])
            is_known = np.isin(ids[present], table.read((), (), ID_RULE).keys)
            if len(np.unique(ids[present])) >= _MANY_KEYS and not is_known.any():
                raise InputError(
                    f"{table.source.name}: none of its {table.key!r} is in {self.name}"
                )
            names = [name for name, its in self._table_of.items() if its is table]
            parts.append(table.text_of(ids).set_axis(names, axis=1).set_axis(sample.index))
        return pd.concat(parts, axis=1)

    def _owners(self, schema: Schema) -> dict[str, KeyedTable]:
        """A feature comes from where it did in training, whatever names are taken by now."""
        owners = dict(self._table_of)
        if not any(feature.join for feature in schema.features):
            return owners
        for one in schema.features:
            if table := next((table for table in self._tables if table.gave(one)), None):
                owners[one.name] = table
            elif one.name in owners:
                origin = f"the side table of {one.join!r}" if one.join else "the data itself"
                raise InputError(
                    f"{self.name}: {one.name!r} is in {owners[one.name].source.name}, but the "
                    f"schema takes it from {origin}; see the feature's `join`"
                )
        return owners

    def _used(self, owners: dict[str, KeyedTable], names: Sequence[str]) -> list[KeyedTable]:
        wanted = {*map(owners.get, names)}
        return [table for table in self._tables if table in wanted]

    def asked(self, schema: Schema, keep: Sequence[str]) -> tuple[Schema, list[str]]:
        owners = self._owners(schema)
        if not (tables := self._used(owners, [*schema.input_columns, *keep])):
            return schema, list(keep)
        for name in filter(self.adds, [*schema.labels, schema.weight or "", schema.group or ""]):
            raise InputError(f"{name!r} is of a side table, which can give only features")
        own = without(schema, [*owners], [table.key for table in tables])
        return own, [name for name in keep if name not in owners]

    def units(self, schema: Schema, order: Order, keep: Sequence[str]) -> Units:
        (own, own_keep), owners = self.asked(schema, keep), self._owners(schema)
        units, sides = self.origin.units(own, order, own_keep), []
        for table in self._used(owners, [*schema.input_columns, *keep]):
            features = [f for f in schema.features if owners.get(f.name) is table]
            texts = [name for name in keep if owners.get(name) is table]
            side = table.read(features, texts, schema.id_rule)
            sides.append((table.key, features, texts, side))
            self._check_coverage(table, side, schema.id_rule)

        def joined(window: Batch) -> Batch:
            given, names, kept = (
                [Laid(window.tables[0], own.flat_layout)],
                [*own_keep],
                [window.kept],
            )
            for key, features, texts, side in sides:
                rows = side.rows_of(_key_ids(window, own, key))
                if features:
                    layout = schema.inputs(features).flat_layout
                    used = side.table._replace(row_of=rows).take(tf.range(window.size), layout)
                    given.append(Laid(used, layout))
                names += texts
                kept.append(tf.gather(side.kept, rows))
            places = tf.constant([names.index(name) for name in keep], tf.int32)
            return window._replace(
                tables=arrange(given, schema), kept=tf.gather(tf.concat(kept, 1), places, axis=1)
            )

        return units.mapped(joined) if sides else units

    def _check_coverage(self, table: KeyedTable, side: SideRows, id_rule: int) -> None:
        ids, present = cells.to_ids(self.origin.peek(table.key), id_rule)
        if present.any() and (found := np.isin(ids[present], side.keys).mean()) < _MOST:
            warnings.warn(
                f"{table.source.name} has a row for {found:.0%} of the {table.key!r} in "
                f"{self.name}; the others get missing values",
                stacklevel=2,
            )


def without(schema: Schema, joined: Sequence[str], keys: Sequence[str]) -> Schema:
    """A flat schema that reads the keys in the place of the features that they lead to."""
    own = [feature for feature in schema.features if feature.name not in joined]
    for feature in (one for one in own if one.name in keys and one.kind != "id"):
        raise InputError(f"the join key {feature.name!r} must have `kind: id`")
    added = [Feature(key) for key in dict.fromkeys(keys) if key not in [one.name for one in own]]
    return schema.with_only([*own, *added]).flattened()


def _key_ids(window: Batch, flat: Schema, key: str) -> tf.Tensor:
    features = flat.flat_layout.id_features
    lists = window.tables[0].lists.select([features.index(flat[key])], len(features), window.size)
    ragged = tf.RaggedTensor.from_row_splits(lists.values, lists.offsets, validate=False)
    with tf.init_scope():
        missing = cells.missing_id()
    return ragged.to_tensor(missing, shape=[None, 1])[:, 0]
