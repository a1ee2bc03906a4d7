"""From whatever a user passes as data to a Source."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from zoo.core.encoding import checked_encoding, text_encoding
from zoo.core.errors import InputError, unknown
from zoo.core.files import PathLike, find_files
from zoo.core.settings import Settings, setting
from zoo.data import formats
from zoo.data.bad_rows import Tolerance
from zoo.data.formats.detection import detect_format, evident_format, is_side_file

if TYPE_CHECKING:
    from zoo.data.source import Source

# By name, so that `--help` can list the formats without loading TensorFlow.
FORMATS = {
    "csv": "CsvSource",
    "tsv": "TsvSource",
    "glue": "GlueSource",
    "criteo": "CriteoSource",
    "din": "DinSource",
    "xdl": "XdlSource",
    "xdl_pb": "XdlProtobufSource",
    "libsvm": "LibsvmSource",
    "letor": "LibsvmSource",
    "lightgbm": "LibsvmSource",
    "libffm": "LibffmSource",
    "vw": "VwSource",
    "conll": "ConllSource",
    "paddlenlp": "PaddleSource",
    "lac": "LacSource",
    "lines": "LinesSource",
    "parquet": "ParquetSource",
    "shards": "ShardSource",
}
TAGGED_FORMATS = ("conll", "paddlenlp", "lac")
VOCABULARY_HELP = "Of another tool's indexed corpus: a token on each line, or a vocab.json."


@dataclass(frozen=True)
class Files:
    """Files that are to be read in a given way.

    Args:
        paths: Paths, globs or folders.
        format: Such as `csv` or `criteo`. By default the first file's is detected.
        max_bad_rows: How many rows that cannot be read may be skipped.
        bad_rows_folder: Where those rows are saved.
        encoding: Of text, such as `gbk`. UTF-8, UTF-16 and Windows-1252 are detected.

    Example:
        model.fit(zoo.Files("day_*", "criteo", max_bad_rows=10))
    """

    paths: PathLike | Sequence[PathLike]
    format: str | None = None
    max_bad_rows: int = 0
    bad_rows_folder: PathLike = "bad_rows"
    encoding: str | None = None

    def open(self) -> "Source":
        with text_encoding(self.encoding):
            return self._open()

    def _open(self) -> "Source":
        if self.format and self.format not in FORMATS:
            raise unknown("format", self.format, FORMATS)
        paths = find_files(self.paths)
        first = next(
            (one for one in paths if one.stat().st_size and not is_side_file(one)), paths[0]
        )
        name = evident_format(first) or self.format or detect_format(first)
        for path in paths:
            if name != "parquet" and not isinstance(path, Path):
                raise InputError(f"{path}: only Parquet is read from there; copy this file here")
        source = getattr(formats, FORMATS[name])(paths)
        given: Any = [self.paths] if isinstance(self.paths, str | os.PathLike) else self.paths
        source.format_name, source.named_as = name, ",".join(map(os.fspath, given))
        if self.max_bad_rows:
            source.tolerance = Tolerance(self.max_bad_rows, Path(self.bad_rows_folder))
        return source


def format_setting(help: str) -> Any:
    return setting(None, help, choices=list(FORMATS))


@dataclass(frozen=True, kw_only=True)
class EncodingSettings(Settings):
    encoding: str | None = setting(
        None, "Of text, such as gbk; `bytes` decodes nothing. UTF and Windows-1252 are detected."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        checked_encoding(self.encoding)


@dataclass(frozen=True, kw_only=True)
class ReadingSettings(EncodingSettings):
    max_bad_rows: int = setting(
        0, "Skip up to this many rows that cannot be read, and save them.", minimum=0
    )

    def files(
        self, paths: Sequence[PathLike], format: str | None, bad_rows_folder: PathLike
    ) -> Files:
        return Files(paths, format, self.max_bad_rows, bad_rows_folder, self.encoding)


def open_source(data: object) -> "Source":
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
    paths: list = data if isinstance(data, list) else [data]
    if all(isinstance(path, str | os.PathLike) for path in paths):
        return Files(paths).open()
    raise InputError(
        "data must be a DataFrame, a dict of columns, file names, zoo.Files or a tf.data.Dataset "
        f"of dicts, not {type(data).__name__}"
    )
