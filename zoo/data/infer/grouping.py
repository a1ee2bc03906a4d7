"""Finds which features the consecutive samples of a group have in common."""

from typing import NamedTuple

import numpy as np

from zoo.data.feature import MAIN
from zoo.data.schema import Schema
from zoo.data.sharing import Laid, arrange
from zoo.data.source import Source

_WORTHWHILE_RUN = 1.5
_CONSTANT = 0.98  # A rare change only starts a new shared row.
_OFTEN = 0.3  # Enough for a list, which costs many ids.


class Grouping(NamedTuple):
    schema: Schema  # With the shared tables that were found.
    run: float  # Consecutive samples of one group, on average.
    regrouped_run: float  # What it would be at least, with each group in one place.

    @property
    def is_scattered(self) -> bool:
        return self.run < _WORTHWHILE_RUN


def find_grouping(schema: Schema, source: Source) -> Grouping:
    """Looks at the start of the data. A wrong guess costs speed, and never changes a sample."""
    flat = schema.flattened()
    window = source.first_window(flat)
    if window is None or not len(groups := window.groups.numpy()):
        return Grouping(schema, 1, 1)
    continues = groups[1:] == groups[:-1]
    runs = len(groups) - continues.sum()
    found = Grouping(schema, len(groups) / runs, len(groups) / len(np.unique(groups)))
    if found.is_scattered:
        return found
    name = schema.group if schema.group != MAIN else "group"
    for feature in schema.features:
        alone = Schema((feature.replace(table="shared"),))
        _, table = arrange([Laid(window.tables[0], flat.flat_layout)], alone)
        repeats = np.mean(np.diff(np.asarray(table.row_of))[continues] == 0)
        # A feature with one usual value repeats too, but no more than between any two samples.
        by_chance = np.sum((np.bincount(np.asarray(table.row_of)) / len(groups)) ** 2)
        if feature.table == MAIN and repeats >= max(_CONSTANT, (1 + by_chance) / 2):
            schema = schema.with_feature(feature.name, table=name)
        elif feature.table == MAIN and feature.is_list and repeats >= _OFTEN:
            schema = schema.with_feature(feature.name, table=f"{name}_lists")
    return found._replace(schema=schema)


def with_shared_tables(schema: Schema, source: Source) -> Schema:
    """Detects them for a schema that has a group key and declares none."""
    if not schema.group or len(schema.layouts) > 1:
        return schema
    return find_grouping(schema, source).schema
