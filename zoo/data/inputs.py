"""From whatever a user passes as data to a Source."""

import dataclasses
import functools
import os
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from zoo.core.encoding import checked_encoding, text_encoding
from zoo.core.errors import InputError, unknown
from zoo.core.files import DataPath, PathLike, fetched, find_files, place_of
from zoo.core.settings import Json, Settings, setting
from zoo.data import formats
from zoo.data.bad_rows import Tolerance
from zoo.data.formats.detection import detect_format, evident_format, is_side_file
from zoo.data.options import Joins, column_names, join_pairs, label_conditions

if TYPE_CHECKING:
    from zoo.data.joins import KeyedTable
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
    "libfm": "LibfmSource",
    "libffm": "LibffmSource",
    "vw": "VwSource",
    "conll": "ConllSource",
    "paddlenlp": "PaddleSource",
    "lac": "LacSource",
    "lines": "LinesSource",
    "jsonl": "JsonLinesSource",
    "tfrecord": "TfRecordSource",
    "parquet": "ParquetSource",
    "shards": "ShardSource",
}
_TAKE_NAMES = ("csv", "tsv", "libfm")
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
        columns: The names of the columns, for files without a header; or a file of those names.
        label_from: An SQL condition that makes the column `label`, such as `rating >= 4`. Others
            are named as in `rating >= 4 AS liked, price > 0 AS bought`.
        join: Side tables by their keys, such as `{"user_id": "users.csv"}`.

    Example:
        model.fit(zoo.Files("day_*", "criteo", max_bad_rows=10))
    """

    paths: PathLike | Sequence[PathLike]
    format: str | None = None
    max_bad_rows: int = 0
    bad_rows_folder: PathLike = "bad_rows"
    encoding: str | None = None
    columns: PathLike | Sequence[str] = ()
    label_from: str = ""
    join: Joins | None = None

    def open(self) -> "Source":
        if self.format and self.format not in FORMATS:
            raise unknown("format", self.format, FORMATS)
        return self._open(find_files(self.paths))

    def _open(self, paths: Sequence[DataPath]) -> "Source":
        with text_encoding(self.encoding):
            source = self._in_format(paths)
        if self.join:
            from zoo.data.joins import Joined

            source = Joined(source, functools.partial(keyed_tables, self.join, self.encoding))
        if self.label_from:
            from zoo.data.label_rules import WithLabels

            source = WithLabels(source, label_conditions(self.label_from))
        source.opened_by = {
            "arguments": dict(vars(self)),
            "found": list(map(str, paths)),
            "id": uuid.uuid4().hex,  # So that no worker goes on with what an earlier chief opened.
        }
        return source

    def _in_format(self, paths: Sequence[DataPath]) -> "Source":
        first = next(
            (one for one in paths if one.stat().st_size and not is_side_file(one)), paths[0]
        )
        names = column_names(self.columns)
        name = evident_format(first) or self.format or _detected(first, has_names=bool(names))
        arguments = [names] if name in _TAKE_NAMES else []
        source = getattr(formats, FORMATS[name])(
            paths if name == "parquet" else fetched(paths), *arguments
        )
        given: Any = [self.paths] if isinstance(self.paths, str | os.PathLike) else self.paths
        source.format_name, source.named_as = name, ",".join(map(os.fspath, given))
        if self.max_bad_rows:
            place = "record" if name == "tfrecord" else "line"
            source.tolerance = Tolerance(self.max_bad_rows, place_of(self.bad_rows_folder), place)
        return source


def open_again(opened_by: Json) -> "Source":
    """In another process, without the files that have arrived since."""
    files, wanted = Files(**opened_by["arguments"]), {*opened_by["found"]}
    if len(paths := [one for one in find_files(files.paths) if str(one) in wanted]) < len(wanted):
        raise InputError(
            f"{min(wanted - {*map(str, paths)})}: the chief has it, but no worker does"
        )
    return files._open(paths)


def _detected(path: DataPath, *, has_names: bool) -> str:
    name = detect_format(path)
    if has_names and name in ("criteo", "din", "glue", *TAGGED_FORMATS):
        return "csv"
    return "libfm" if has_names and name == "libsvm" else name


def keyed_tables(joins: Joins, encoding: str | None = None) -> list["KeyedTable"]:
    """A table is read again only if its files have changed."""
    stamps = {
        key: [(str(one), one.stat().st_size, one.stat().st_mtime) for one in find_files(path)]
        for key, path in joins.items()
    }
    return _keyed_tables(
        tuple((key, str(path)) for key, path in joins.items()), encoding, repr(stamps)
    )


@functools.lru_cache(1)
def _keyed_tables(joins: tuple, encoding: str | None, stamps: str) -> list["KeyedTable"]:
    from zoo.data.joins import KeyedTable

    return [KeyedTable(key, Files(path, encoding=encoding).open()) for key, path in joins]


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
    columns: tuple[str, ...] = setting(
        (), "For files without a header: the names of their columns, or a file of those."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "columns", column_names(self.columns))

    def files(
        self, paths: Sequence[PathLike], format: str | None, bad_rows_folder: PathLike
    ) -> Files:
        return Files(paths, format, self.max_bad_rows, bad_rows_folder, self.encoding, self.columns)


@dataclass(frozen=True, kw_only=True)
class DerivingSettings(ReadingSettings):
    """A run remembers these, and its `columns` and `format`, for the commands that follow."""

    label_from: str = setting(
        "", "SQL conditions that make the labels, such as 'rating >= 4'; or 'a > 0 AS x, b AS y'."
    )
    join: tuple[str, ...] = setting((), "KEY=FILE pairs: side tables, with a row for each key.")

    def files(
        self, paths: Sequence[PathLike], format: str | None, bad_rows_folder: PathLike
    ) -> Files:
        plain = super().files(paths, format, bad_rows_folder)
        return dataclasses.replace(plain, label_from=self.label_from, join=join_pairs(self.join))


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
