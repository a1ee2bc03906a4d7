"""Estimates a run's distinct ids from the start of its data, and makes room for their rows."""

import numpy as np
import tensorflow as tf

from zoo.core.memory import available_bytes
from zoo.data.schema import Schema
from zoo.data.source import Source
from zoo.embedding.embedder import Embedder
from zoo.embedding.table import fits_in_caches

_SAMPLES, _IDS = 1 << 17, 1 << 22  # It looks at no more than these.
_FEWEST_SAMPLES = 200_000  # Below that, a table grows in no time.
_SHARE_OF_MEMORY = 0.25
_MOST_ROOM = 2.5  # Bytes of a TFRA table for each byte of the rows that it is made for.


def distinct_ids(counts: np.ndarray, factor: float) -> float:
    """In data `factor` times as large as a sample, whose distinct ids have these `counts`.

    The ids' rates are taken to have a gamma distribution, which covers equally common ids and a
    power law alike (Fisher, 1943; Efron and Thisted, 1976). The numbers of ids seen once, twice and
    three times then tell how fast new ones thin out.
    """
    once, twice, thrice = (np.count_nonzero(counts == times) for times in (1, 2, 3))
    first, second = 2 * twice / max(once, 1), 3 * thrice / max(twice, 1)
    scale = np.clip(second - first, 1e-6, 1)
    shape, more = first / scale - 1 or 1e-9, max(factor - 1, 0)
    return len(counts) - once * np.expm1(-shape * np.log1p(scale * more)) / (shape * scale)


def expected_rows(embedder: Embedder, schema: Schema, source: Source) -> dict[int, int]:
    """By the Tables' widths. It is empty for data that is small, or of unknown size."""
    samples = source.can_peek and source.estimate_samples()
    if not samples or samples < _FEWEST_SAMPLES or not (window := source.first_window(schema)):
        return {}
    ids = sum(len(table.lists.values) for table in window.tables)
    size = int(window.size)
    if not (size := min(size, _SAMPLES, size * _IDS // max(ids, 1))):
        return {}
    blocks = embedder.blocks(window.take(tf.range(size), schema), schema)
    rows = {}
    for dim, own in embedder.by_width(blocks).items():
        vocabularies, counts = map(np.asarray, embedder.locate(own)[1:3])
        each = (counts[vocabularies == number] for number in np.unique(vocabularies))
        rows[dim] = int(sum(distinct_ids(some, samples / size) for some in each))
    return rows


def make_room(embedder: Embedder, rows: dict[int, int]) -> None:
    """An estimate may be far too high, so it gets only a share of the free memory."""
    size = sum(embedder.tables[dim].bytes_for(count) for dim, count in rows.items())
    share = min(_SHARE_OF_MEMORY * available_bytes() / max(_MOST_ROOM * size, 1), 1)
    caches_all = fits_in_caches(size)
    for dim, count in rows.items():
        embedder.tables[dim].reserve(int(share * count), caches_all)
