"""Generated samples of 40 binary features, whose ids are skewed and spread over a range of 300M."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

import zoo
from benchmarks.harness import skewed_ranks

FIELDS, ID_RANGE, SKEW = 40, 300_000_000, 1.05
GROUP_SIZE = 20
SCHEMA = zoo.Schema((zoo.Feature("features", "ids", combiner="sum"),), ("label",), group="query")
_PER_FIELD = ID_RANGE // FIELDS
_CHUNK = 50_000


class Chunk(NamedTuple):
    ids: np.ndarray  # [samples, FIELDS], rising within a sample
    labels: np.ndarray


def chunks(samples: int, seed: int, *, distinct: bool = False) -> Iterator[Chunk]:
    """Each field has its own fortieth of the range. With `distinct`, no id comes twice."""
    random = np.random.RandomState(seed)
    for start in range(0, samples, _CHUNK):
        size = min(_CHUNK, samples - start)
        if distinct:
            ranks = np.arange(start, start + size)[:, None]
        else:
            ranks = skewed_ranks(random, _PER_FIELD, (size, FIELDS), SKEW)
        ids = ranks * 2654435761 % _PER_FIELD + np.arange(FIELDS) * _PER_FIELD + 1
        effects = (ids.astype(np.uint32) * np.uint32(0x9E3779B1) >> 16).astype(np.float32)
        logits = 0.3 * np.sin(effects).sum(axis=1) - 1.5
        yield Chunk(ids, random.random_sample(size) < 1 / (1 + np.exp(-logits)))


def write_text(path: Path, given: Iterator[Chunk], format: str) -> None:
    """In `vw` or `libsvm` text."""
    start, joint, end = (" | ", " ", "\n") if format == "vw" else (" ", ":1 ", ":1\n")
    with path.open("wb") as stream:
        for ids, labels in given:
            words = pa.FixedSizeListArray.from_arrays(pa.array(ids.ravel()).cast("str"), FIELDS)
            features = pc.binary_join(words.cast(pa.list_(pa.string())), joint)
            lines = pc.binary_join_element_wise(
                pc.if_else(labels, "1", "-1"), start, features, end, ""
            )
            stream.write(lines.buffers()[2][: pc.sum(pc.binary_length(lines)).as_py()])


def write_shards(folder: Path, given: Iterator[Chunk]) -> None:
    """Each run of GROUP_SIZE samples is a query."""
    import tensorflow as tf

    from zoo.data.batch import Batch, SampleTable
    from zoo.data.formats.shard_file import ShardWriter
    from zoo.ops.lists import IdLists

    writer = ShardWriter(folder, SCHEMA)
    for ids, labels in given:
        lists = IdLists.of(tf.constant(ids.ravel()), np.full(len(ids), FIELDS))
        batch = Batch.of(
            SampleTable(lists, tf.zeros([len(ids), 0])),
            labels=tf.constant(labels[:, None].astype(np.float32)),
            groups=tf.constant((writer.samples + np.arange(len(ids))) // GROUP_SIZE),
        )
        writer.write(batch)
    writer.close()
