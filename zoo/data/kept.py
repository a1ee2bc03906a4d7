"""Columns of any Source as the text that they hold."""

from collections.abc import Iterator, Sequence

import pandas as pd

from zoo.core.errors import InputError, within
from zoo.data import cells
from zoo.data.batch import Batch
from zoo.data.feature import Feature
from zoo.data.reader import BatchReader
from zoo.data.schema import Schema
from zoo.data.source import Source


def kept_frame(batch: Batch, names: Sequence[str], first_sample: int) -> pd.DataFrame:
    """The batch's kept cells, as bytes, under the samples' numbers from 1."""
    index = pd.RangeIndex(int(batch.size)) + first_sample + 1
    return pd.DataFrame(batch.kept.numpy(), index, list(names), object)


def read_text(
    source: Source, schema: Schema, names: Sequence[str]
) -> Iterator[tuple[Batch, pd.DataFrame]]:
    """Batches of the schema's features, each with the cells of these columns."""
    names, done = list(dict.fromkeys(names)), 0
    for batch in BatchReader(source, schema, 1 << 16, names).read():
        frame = kept_frame(batch, names, done)
        done += len(frame)
        yield batch, frame


def read_by_id(
    source: Source, key: str, names: Sequence[str], id_rule: int, *, skips_empty: bool = False
) -> tuple[pd.Index, pd.DataFrame]:
    """A whole table that has one row for each id in the column `key`: those ids, and its cells."""
    chunks = read_text(source, Schema((Feature(key),), id_rule=id_rule), [key, *names])
    if not (frames := [frame for _, frame in chunks]):
        raise InputError(f"{source.name}: there are no rows")
    table = pd.concat(frames)
    with within(source.name):
        ids = pd.Index(cells.to_ids(table[key], id_rule)[0])
        if (repeats := ids.duplicated() & ~(skips_empty & (table[key] == b"").to_numpy())).any():
            cells.refuse(table[key], repeats, "has an earlier row too")
    return ids, table
