"""Between Arrow tables and our samples, without rounding an id or boxing a list."""

import numpy as np
import pandas as pd
import pyarrow as pa

from zoo.data.batch import Batch
from zoo.data.cells import from_arrow
from zoo.data.schema import Schema


def arrow_to_frame(table: pa.Table, first_row: int = 0) -> pd.DataFrame:
    frame = pd.DataFrame(
        {number: from_arrow(column) for number, column in enumerate(table.columns)},
        index=pd.RangeIndex(len(table)),
    )
    frame.columns, frame.index = table.column_names, frame.index + first_row
    return frame


def batch_to_arrow(batch: Batch, schema: Schema) -> pa.Table:
    """A flat batch as the schema's columns, with ids as int64."""
    (table,), layout, size = batch.tables, schema.flat_layout, int(batch.size)
    values, offsets, weights = (part.numpy() for part in table.lists)
    columns = {}
    for number, feature in enumerate(layout.id_features):
        own = offsets[number * size : (number + 1) * size + 1]
        span = slice(own[0], own[-1])
        if feature.is_list:
            columns[feature.name] = pa.ListArray.from_arrays(own - own[0], values[span])
        else:
            at = pa.array(own[:-1] - own[0], mask=np.diff(own) == 0)
            columns[feature.name] = pa.array(values[span]).take(at)
        if feature.weights:
            columns[feature.weights] = pa.ListArray.from_arrays(own - own[0], weights[span])
    all_numbers = table.numbers.numpy()
    for feature in layout.number_features:
        numbers = all_numbers[:, layout.number_columns([feature])].reshape(-1)
        bounds = np.arange(size + 1, dtype=np.int32) * feature.width
        is_vector = feature.is_list
        columns[feature.name] = pa.ListArray.from_arrays(bounds, numbers) if is_vector else numbers
    for target, labels in zip(schema.label_targets, batch.labels.numpy().T, strict=False):
        names = pa.array(target.classes)
        columns[target.name] = names.take(labels.astype(int)) if target.classes else labels
    for name, column in ((schema.weight, batch.weights), (schema.group, batch.groups)):
        if name:
            columns.setdefault(name, column.numpy())
    return pa.table(columns)
