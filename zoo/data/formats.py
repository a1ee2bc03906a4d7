"""From whatever a user passes as data to a Source."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from zoo.errors import InputError, unknown
from zoo.files import PathLike, find_files
from zoo.runtime import import_name

if TYPE_CHECKING:
    from zoo.data.source import Source

# By name, so that `--help` can list the formats without loading TensorFlow.
FORMATS = {
    "csv": "zoo.data.csv:CsvSource",
    "tsv": "zoo.data.csv:TsvSource",
    "criteo": "zoo.data.criteo:CriteoSource",
}


@dataclass(frozen=True)
class Files:
    """Paths, globs or folders in a given format: `model.fit(zoo.Files("day_*", "criteo"))`."""

    paths: PathLike | Sequence[PathLike]
    format: str | None = None

    def open(self) -> "Source":
        name = self.format or "csv"
        if name not in FORMATS:
            raise unknown("format", name, FORMATS)
        return import_name(FORMATS[name])(find_files(self.paths))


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
