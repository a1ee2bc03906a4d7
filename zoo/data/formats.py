"""From whatever a user passes as data to a Source."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from zoo.errors import InputError, unknown
from zoo.files import DataPath, PathLike, find_files
from zoo.runtime import import_name

if TYPE_CHECKING:
    from zoo.data.source import Source

# By name, so that `--help` can list the formats without loading TensorFlow.
FORMATS = {
    "csv": "zoo.data.csv:CsvSource",
    "tsv": "zoo.data.csv:TsvSource",
    "criteo": "zoo.data.criteo:CriteoSource",
    "din": "zoo.data.din:DinSource",
    "xdl": "zoo.data.xdl:XdlSource",
    "xdl_pb": "zoo.data.xdl_pb:XdlProtobufSource",
    "libsvm": "zoo.data.sparse_text:LibsvmSource",
    "letor": "zoo.data.sparse_text:LibsvmSource",
    "lightgbm": "zoo.data.sparse_text:LibsvmSource",
    "libffm": "zoo.data.sparse_text:LibffmSource",
    "vw": "zoo.data.sparse_text:VwSource",
    "parquet": "zoo.data.parquet:ParquetSource",
    "shards": "zoo.data.shards:ShardSource",
}
VOCABULARY_HELP = "Of another tool's indexed corpus: a token on each line, or a vocab.json."


@dataclass(frozen=True)
class Files:
    """Paths, globs or folders in a given format: `model.fit(zoo.Files("day_*", "criteo"))`."""

    paths: PathLike | Sequence[PathLike]
    format: str | None = None

    def open(self) -> "Source":
        if self.format and self.format not in FORMATS:
            raise unknown("format", self.format, FORMATS)
        paths = find_files(self.paths)
        name = evident_format(paths[0]) or self.format or "csv"
        for path in paths:
            if name != "parquet" and not isinstance(path, Path):
                raise InputError(f"{path}: only Parquet is read from there; copy this file here")
        return import_name(FORMATS[name])(paths)


def evident_format(path: DataPath) -> str | None:
    """These win over a given format, so that a model trained on text also scores them."""
    with path.open("rb") as stream:
        head = stream.read(64)
    if str(path).endswith(".zoo") or head[12:].startswith(b'{"format": "sparse-zoo shard"'):
        return "shards"
    return "parquet" if head.startswith(b"PAR1") else None


def open_source(data: Any) -> "Source":
    import pandas as pd
    import tensorflow as tf

    from zoo.data.dataset import DatasetSource
    from zoo.data.frame import FrameSource
    from zoo.data.source import Source

    if isinstance(data, Source):
        return data
    if isinstance(data, Files):
        return data.open()
    if isinstance(data, pd.DataFrame | Mapping):
        return FrameSource(data)
    if isinstance(data, tf.data.Dataset):
        return DatasetSource(data)
    paths = data if isinstance(data, list) else [data]
    if all(isinstance(path, str | os.PathLike) for path in paths):
        return Files(data).open()
    raise InputError(
        "data must be a DataFrame, a dict of columns, file names, zoo.Files or a tf.data.Dataset "
        f"of dicts, not {type(data).__name__}"
    )
