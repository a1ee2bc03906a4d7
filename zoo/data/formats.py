"""From whatever a user passes as data to a Source."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from zoo.data.bad_rows import Tolerance
from zoo.data.detection import detect_format
from zoo.errors import InputError, unknown
from zoo.files import DataPath, PathLike, find_files
from zoo.runtime import import_name
from zoo.settings import Settings, setting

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
    "conll": "zoo.data.tagged:ConllSource",
    "paddlenlp": "zoo.data.tagged:PaddleSource",
    "lac": "zoo.data.tagged:LacSource",
    "lines": "zoo.data.tagged:LinesSource",
    "parquet": "zoo.data.parquet:ParquetSource",
    "shards": "zoo.data.shards:ShardSource",
}
TAGGED_FORMATS = ("conll", "paddlenlp", "lac")
VOCABULARY_HELP = "Of another tool's indexed corpus: a token on each line, or a vocab.json."


@dataclass(frozen=True)
class Files:
    """Paths, globs or folders in a given format: `model.fit(zoo.Files("day_*", "criteo"))`.

    Without a format, the first file's is detected. Up to `max_bad_rows` rows that cannot be read
    are skipped, and saved in `bad_rows_folder`.
    """

    paths: PathLike | Sequence[PathLike]
    format: str | None = None
    max_bad_rows: int = 0
    bad_rows_folder: PathLike = "bad_rows"

    def open(self) -> "Source":
        if self.format and self.format not in FORMATS:
            raise unknown("format", self.format, FORMATS)
        paths = find_files(self.paths)
        first: Any = next(
            (one for one in paths if one.stat().st_size and not is_side_file(one)), paths[0]
        )
        name = evident_format(first) or self.format or detect_format(first)
        for path in paths:
            if name != "parquet" and not isinstance(path, Path):
                raise InputError(f"{path}: only Parquet is read from there; copy this file here")
        source = import_name(FORMATS[name])(paths)
        given: Any = [self.paths] if isinstance(self.paths, str | os.PathLike) else self.paths
        source.format_name, source.named_as = name, ",".join(map(os.fspath, given))
        if self.max_bad_rows:
            source.tolerance = Tolerance(self.max_bad_rows, Path(self.bad_rows_folder))
        return source


def format_setting(help: str) -> Any:
    return setting(None, help, choices=list(FORMATS))


@dataclass(frozen=True, kw_only=True)
class BadRowSettings(Settings):
    max_bad_rows: int = setting(
        0, "Skip up to this many rows that cannot be read, and save them.", minimum=0
    )

    def files(self, paths: Any, format: str | None, bad_rows_folder: PathLike) -> Files:
        return Files(paths, format, self.max_bad_rows, bad_rows_folder)


def is_side_file(path: DataPath) -> bool:
    """LightGBM's, which stand beside a file of samples."""
    return str(path).removesuffix(".gz").endswith((".query", ".weight"))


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
