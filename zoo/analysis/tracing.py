"""`predict --trace`: what a model makes of each cell."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from zoo.core.errors import InputError
from zoo.data.batch import Batch
from zoo.data.csv_output import Columns
from zoo.data.inputs import open_source
from zoo.data.numbers import scale_numbers
from zoo.data.schema import Schema
from zoo.embedding.blocks import id_blocks
from zoo.models.unseen import Knowing


def trace_names(schema: Schema) -> list[str]:
    names = []
    for feature in schema.features:
        kinds = ["value", *["scaled"] * (not feature.holds_ids)]
        kinds += ["key" if feature.holds_ids else "bucket", "seen"] * feature.is_embedded
        names += [f"{feature.name}.{kind}" for kind in kinds]
    return names + [f"{f.name}.{kind}" for f in schema.cross_features for kind in ("key", "seen")]


def traced_columns(
    model: Any, data: object, batch_size: int | None, keep: Sequence[str]
) -> Iterator[Columns]:
    """The `keep` columns, the score, and `trace_names`. A list's items are joined by `|`."""
    if not hasattr(model, "has_rows") or model.schema.takes_text:
        raise InputError("this model has no features to trace")
    source, schema = open_source(data), model.schema
    spelled = [feature.name for feature in schema.features if source.keeps(feature.name)]
    for batch, outputs in model.predict_batches(source, batch_size, keep=[*keep, *spelled]):
        columns = {f"{f.name}.value": [b""] * int(batch.size) for f in schema.features}
        names = [*keep, *(f"{name}.value" for name in spelled)]
        columns |= zip(names, batch.kept.numpy().T.tolist(), strict=False)
        columns |= {
            name: model.task.output_cells(outputs, name) for name in model.task.output_names
        }
        yield columns | _scaled(batch, schema) | _looked_up(batch, schema, model)


def _scaled(batch: Batch, schema: Schema) -> Columns:
    columns = {}
    for table, layout in zip(batch.tables, batch.layouts(schema), strict=True):
        for feature in layout.number_features:
            numbers = tf.gather(table.numbers, layout.number_columns([feature]), axis=1)
            rows = table.expand(scale_numbers(numbers, [feature])).numpy().tolist()
            columns[f"{feature.name}.scaled"] = [
                b"|".join(b"%.6g" % x for x in row) for row in rows
            ]
    return columns


def _looked_up(batch: Batch, schema: Schema, model: Knowing) -> Columns:
    columns = {}
    for block in id_blocks(batch, schema):
        row_of = block.table.expand(tf.range(block.table.num_rows)).numpy().tolist()
        for slot, feature in enumerate(block.features):
            lists = block.lists.select([slot], len(block.features), block.table.num_rows)
            ids, spans = lists.values.numpy(), list(itertools.pairwise(lists.offsets.numpy()))
            seen = model.has_rows(feature.vocabulary_name, ids).astype(np.int8)
            for kind, values in (("key" if feature.holds_ids else "bucket", ids), ("seen", seen)):
                text = [b"%d" % value for value in values.tolist()]
                columns[f"{feature.name}.{kind}"] = [
                    b"|".join(text[slice(*spans[r])]) for r in row_of
                ]
    return columns
