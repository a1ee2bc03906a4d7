"""The features of users or of items, by id."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import tensorflow as tf

from zoo.core.errors import InputError, within
from zoo.data import cells
from zoo.data.batch import Batch, SampleTable
from zoo.data.events.log import ID, NAME, find, plain_names
from zoo.data.feature import Feature
from zoo.data.kept import read_text
from zoo.data.schema import Schema, TableLayout
from zoo.data.source import Source
from zoo.ops.lists import IdLists

_VALUES, _WEIGHTS = "values/{}".format, "weights/{}".format


class SideTable:
    """An Arrow table in the order of its ids, with each id's name, and a column of lists for each
    feature. An id without a row, like one whose cells are null, has all its features missing."""

    def __init__(self, key: str, layout: TableLayout, rows: pa.Table | None = None) -> None:
        """`key` names the id's column, which may be a feature too."""
        self.key, self.layout = key, layout
        empty = pa.table({ID: pa.array([], pa.int64()), NAME: pa.array([], pa.large_binary())})
        self.rows = (empty if rows is None else rows).combine_chunks()
        self.ids = self.rows[ID].to_numpy()

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def described_by(self) -> list[Feature]:
        return [feature for feature in self.layout.features if feature.name != self.key]

    def updated(self, source: Source, id_rule: int) -> "SideTable":
        """With the rows of a table. They take the place of the rows of the same ids."""
        schema = Schema((Feature(self.key), *self.described_by), id_rule=id_rule).flattened()
        parts = []
        for batch, raw in read_text(source, schema, [self.key]):
            columns = dict(_columns(batch, schema.flat_layout))
            keys = columns.pop(_VALUES(self.key))
            if (is_empty := keys.value_lengths().to_numpy() == 0).any():
                with within(source.name):
                    cells.refuse(raw[self.key], is_empty, "is empty")
            names = plain_names(pa.array(raw[self.key], pa.large_binary()))
            parts.append(pa.table({ID: keys.flatten(), NAME: names, **columns}))
        if not parts:
            raise InputError(f"{source.name}: there are no rows")
        rows = pa.concat_tables(parts)
        order = np.argsort(ids := rows[ID].to_numpy(), kind="stable")
        if (is_repeated := np.diff(ids[order]) == 0).any():
            at = np.argmax(is_repeated)
            name = rows[NAME][order[at]].as_py().decode(errors="replace")
            raise InputError(
                f"{source.name}: rows {order[at] + 1} and {order[at + 1] + 1} are both of the "
                f"{self.key} {name[:40]!r}"
            )
        return SideTable(self.key, self.layout, rows.take(order)).including(self.rows)

    def including(self, others: pa.Table) -> "SideTable":
        """With those of the rows whose ids it lacks."""
        new = others.filter(find(self.ids, others[ID].to_numpy()) < 0)
        rows = pa.concat_tables([self.rows, new], promote_options="default").sort_by(ID)
        return SideTable(self.key, self.layout, rows)

    def names(self, ids: np.ndarray) -> pa.Array:
        return self.rows[NAME].take(find(self.ids, ids)).combine_chunks()

    def lists(self, feature: Feature, ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The feature's values for all these ids, end to end, and how many each has."""
        if feature.name == self.key:
            return ids, np.ones(len(ids), np.int64)
        return self._lists(_VALUES(feature.name), ids, np.int64 if feature.holds_ids else "f4")

    def _lists(self, column: str, ids: np.ndarray, dtype: object) -> tuple[np.ndarray, np.ndarray]:
        if column not in self.rows.column_names:
            return np.zeros(0, dtype), np.zeros(len(ids), np.int64)  # type: ignore[call-overload]
        at = find(self.ids, ids)
        lists = self.rows[column].take(pa.array(at, mask=at < 0)).combine_chunks()
        return lists.flatten().to_numpy(), pc.list_value_length(lists).fill_null(0).to_numpy()

    def longest(self, feature: Feature) -> int:
        """Of its lists."""
        if (column := _VALUES(feature.name)) not in self.rows.column_names:
            return 1
        return pc.max(pc.list_value_length(self.rows[column])).as_py() or 1

    def has_features(self, ids: np.ndarray) -> np.ndarray:
        """Whether each has a value of any."""
        found = np.zeros(len(ids), bool)
        for feature in self.described_by:
            if feature.holds_ids:
                found |= self.lists(feature, ids)[1] > 0
            else:
                found |= ~np.isnan(self.numbers(feature, ids)).all(axis=1)
        return found

    def numbers(self, feature: Feature, ids: np.ndarray) -> np.ndarray:
        """[ids, width], with NaN where they are missing."""
        values, lengths = self.lists(feature, ids)
        numbers = np.full([len(ids), feature.width], np.nan, np.float32)
        numbers[lengths > 0] = values.reshape(-1, feature.width)
        return numbers

    def sample_table(self, ids: np.ndarray) -> SampleTable:
        """With a row for each id."""
        values, lengths, weights = [np.zeros(0, np.int64)], [[0]], [np.zeros(0, np.float32)]
        for feature in self.layout.id_features:
            own, each = self.lists(feature, ids)
            values.append(own)
            lengths.append(each)  # type: ignore[arg-type]
            if feature.weights:
                weights.append(self._lists(_WEIGHTS(feature.name), ids, "f4")[0])
            elif self.layout.weighted:
                weights.append(np.ones(len(own), np.float32))
        offsets = np.cumsum(np.concatenate(lengths), dtype=np.int32)
        numbers = [self.numbers(feature, ids) for feature in self.layout.number_features]
        lists = map(tf.constant, (np.concatenate(values), offsets, np.concatenate(weights)))
        return SampleTable(
            IdLists(*lists), tf.constant(np.hstack([np.zeros([len(ids), 0], "f4"), *numbers]))
        )

    def to_array(self) -> np.ndarray:
        """Arrow's stream format, as bytes."""
        with pa.ipc.new_stream(sink := pa.BufferOutputStream(), self.rows.schema) as stream:
            stream.write_table(self.rows)
        return np.frombuffer(sink.getvalue(), np.uint8)

    def from_array(self, stored: np.ndarray) -> "SideTable":
        (rows := pa.ipc.open_stream(pa.py_buffer(stored)).read_all()).validate(full=True)
        return SideTable(self.key, self.layout, rows)


def _columns(batch: Batch, layout: TableLayout) -> Iterator[tuple[str, pa.Array]]:
    table, rows = batch.tables[0], int(batch.size)
    values, offsets, weights = (one.numpy() for one in table.lists)
    for number, feature in enumerate(layout.id_features):
        own = offsets[number * rows : (number + 1) * rows + 1].astype(np.int64)
        yield _VALUES(feature.name), pa.LargeListArray.from_arrays(own, values)
        if feature.weights:
            yield _WEIGHTS(feature.name), pa.LargeListArray.from_arrays(own, weights)
    for feature in layout.number_features:
        numbers = table.numbers.numpy()[:, layout.number_columns([feature])].ravel()
        own = np.arange(rows + 1) * feature.width
        yield _VALUES(feature.name), pa.LargeListArray.from_arrays(own, numbers)
