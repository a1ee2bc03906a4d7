"""Side tables inside an export, so that a request has their keys in the place of their columns."""

import hashlib
from collections.abc import Mapping, Sequence

import numpy as np
import tensorflow as tf

from zoo.core.errors import InputError
from zoo.core.settings import Json
from zoo.data.batch import SampleTable
from zoo.data.joins import KeyedTable, SideRows, without
from zoo.data.names import as_spelled
from zoo.data.schema import Schema
from zoo.data.tensors import Columns, decode_table
from zoo.ops.ids import text_to_ids
from zoo.ops.lists import IdLists


class Lookup:
    def __init__(self, table: KeyedTable, schema: Schema) -> None:
        """A schema that was trained with `--join` says which features came by which key."""
        self.key = as_spelled(
            table.key, [*schema.input_columns, *(f.join or "" for f in schema.features)]
        )
        features = [feature for feature in schema.features if table.gave(feature)]
        if not any(feature.join for feature in schema.features):
            features = [feature for feature in schema.features if feature.name in table.columns]
        if not features:
            raise InputError(f"{table.source.name} gives the model no feature by {table.key!r}")
        self._schema = schema.inputs(features)
        self.side = table.read(features, (), schema.id_rule)

    @property
    def _tensors(self) -> list[tf.Tensor]:
        return [self.side.keys, self.side.rows, *self.side.table.lists, self.side.table.numbers]

    def about(self) -> Json:
        """With each feature's longest list, by which a server counts the work of a request."""
        layout, digest = self._schema.flat_layout, hashlib.blake2b(digest_size=12)
        for tensor in self._tensors:
            digest.update(np.ascontiguousarray(tensor).reshape(-1).data)
        lengths = np.reshape(self.side.table.lists.lengths, [-1, int(self.side.table.num_rows)])
        longest = dict(zip(layout.id_features, lengths.max(axis=1).tolist(), strict=True))
        features = {feature.name: longest.get(feature, 1) for feature in layout.features}
        return {"features": features, "digest": digest.hexdigest()}

    def variables(self) -> list[tf.Variable]:
        """Constants would count towards the graph's limit of 2 GB."""
        return [tf.Variable(tensor, trainable=False) for tensor in self._tensors]

    def columns(self, variables: Sequence[tf.Variable], keys: tf.Tensor) -> Columns:
        known, rows, *lists, numbers = (variable.read_value() for variable in variables)
        side = SideRows(known, rows, SampleTable(IdLists(*lists), numbers), None)
        found = side.rows_of(text_to_ids(keys, self._schema.id_rule))
        layout = self._schema.flat_layout
        return decode_table(side.table.take(found, layout), layout)


def request_schema(schema: Schema, joins: Mapping[str, Json]) -> Schema:
    """What a request holds. `joins` has each Lookup's `about`, by its key."""
    return without(schema, [name for one in joins.values() for name in one["features"]], [*joins])
