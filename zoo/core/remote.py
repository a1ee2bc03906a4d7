"""Files at s3:// and hdfs://, through pyarrow's file systems."""

import os
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from zoo.core.errors import InputError

SCHEMES = ("s3://", "s3a://", "hdfs://")


@dataclass(frozen=True)
class RemoteFile:
    """The little of `pathlib.Path` that a reader needs."""

    uri: str
    system: Any
    path: str
    size: int
    mtime: float

    def open(self, mode: str = "rb") -> Any:
        return self.system.open_input_file(self.path)

    def stat(self) -> Any:
        return SimpleNamespace(st_size=self.size, st_mtime=self.mtime)

    def __str__(self) -> str:
        return self.uri


DataPath = Path | RemoteFile


def list_remote(uri: str) -> list[tuple[RemoteFile, list[str]]]:
    """The file at `uri`, or those under it, each with the names that lead there from `uri`."""
    import pyarrow as pa
    from pyarrow import fs

    uri = uri.replace("s3a://", "s3://", 1).rstrip("/")
    try:
        system, root = _file_system(uri)
        found = [system.get_file_info(root)]
        if found[0].type == fs.FileType.Directory:
            found = system.get_file_info(fs.FileSelector(root, recursive=True))
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{uri}: {error}") from None
    below = {one.path.removeprefix(root): one for one in found if one.is_file}
    return [
        (
            RemoteFile(uri + rest, system, one.path, one.size, (one.mtime_ns or 0) / 1e9),
            rest.split("/"),
        )
        for rest, one in sorted(below.items())
    ]


def _file_system(uri: str) -> tuple[Any, str]:
    from pyarrow import fs

    region = os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION")
    endpoint = os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")
    if uri.startswith("s3://") and (region or endpoint):
        # `from_uri` would ask Amazon for the bucket's region, whatever the environment says.
        system = fs.S3FileSystem(region=region or "us-east-1", endpoint_override=endpoint)
        return system, uri.removeprefix("s3://")
    return fs.FileSystem.from_uri(uri)
