"""Columns of any Source as the text that they hold."""

from collections.abc import Iterator, Sequence

import pandas as pd

from zoo.data.batch import Batch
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
