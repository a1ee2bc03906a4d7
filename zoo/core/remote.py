"""Files at s3://, gs:// and hdfs://, through pyarrow's file systems."""

import fnmatch
import functools
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from urllib.parse import urlsplit

SCHEMES = ("s3://", "s3a://", "gs://", "hdfs://")
_ATTEMPTS, _RETRY_SECONDS = 8, 120  # Of a call to S3, and of one to Google Cloud Storage.
_EMULATOR = "STORAGE_EMULATOR_HOST"  # As Google's own clients call it.


def is_remote(place: object) -> bool:
    return isinstance(place, str) and place.startswith(SCHEMES)


def plain_url(url: str) -> str:
    return re.sub("^s3a:", "s3:", url).rstrip("/")


@dataclass(frozen=True)
class RemoteFile:
    """The little of `pathlib.Path` that a reader needs."""

    uri: str
    stored_at: str  # The same, unless its folder is being replaced.
    size: int
    mtime: float

    def open(self, mode: str = "rb") -> Any:
        system, path = _locate(self.stored_at)
        return system.open_input_file(path)

    def stat(self) -> Any:
        return SimpleNamespace(st_size=self.size, st_mtime=self.mtime)

    def __str__(self) -> str:
        return self.uri


DataPath = Path | RemoteFile
Listing = dict[str, RemoteFile]  # By what follows the listed URL: "" or "/a/b".


def list_remote(url: str) -> Listing:
    """The file at `url`, or all those under it."""
    from pyarrow import fs

    with _reaching(url := plain_url(url)) as (system, root):
        found = [system.get_file_info(root)]
        if found[0].type == fs.FileType.Directory:
            found = system.get_file_info(fs.FileSelector(root, True, recursive=True))
    below = {one.path.removeprefix(root): one for one in found if one.is_file}
    return {
        rest: RemoteFile(url + rest, url + rest, one.size, (one.mtime_ns or 0) / 1e9)
        for rest, one in sorted(below.items())
    }


def split_pattern(url: str) -> tuple[str, list[str]]:
    """The folder above its first wildcard, and the names from there on."""
    parts = plain_url(url).split("/")
    first = next((at for at, one in enumerate(parts) if at > 2 and re.search(r"[*?\[]", one)), None)
    return "/".join(parts[:first]), parts[first:] if first else []


def matches(names: list[str], patterns: list[str]) -> bool:
    """Whether the names lead to something that matches, or into it. `**` is any folders."""
    if patterns[:1] == ["**"]:
        return any(matches(names[at:], patterns[1:]) for at in range(len(names)))
    if not (names and patterns):
        return not patterns
    is_match = names[0] == patterns[0] or fnmatch.fnmatchcase(names[0], patterns[0])
    return is_match and matches(names[1:], patterns[1:])


def read_bytes(url: str) -> bytes | None:
    with _reaching(url) as (system, path), suppress(FileNotFoundError):
        return system.open_input_file(path).read()
    return None


def download(file: RemoteFile, target: Path) -> None:
    from pyarrow import fs

    with _reaching(file.stored_at) as (system, path):
        fs.copy_files(path, str(target), system, fs.LocalFileSystem(), chunk_size=16 << 20)


def upload(source: Path, url: str) -> None:
    """The file appears whole or not at all."""
    from pyarrow import fs

    with _reaching(url) as (system, path):
        folder, _, name = path.rpartition("/")
        grows = system.type_name == "hdfs"  # An object store shows an object only at its end.
        first = f"{folder}/.{name}.tmp" if grows else path
        fs.copy_files(str(source), first, fs.LocalFileSystem(), system)
        if grows:
            system.move(first, path)


def delete(url: str) -> None:
    with _reaching(url) as (system, path), suppress(FileNotFoundError):
        system.delete_file(path)


def delete_folder(url: str) -> None:
    with _reaching(url) as (system, path), suppress(FileNotFoundError):
        system.delete_dir(path)


def s3_endpoint() -> str | None:
    return os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")


@contextmanager
def _reaching(url: str) -> Iterator[tuple[Any, str]]:
    import pyarrow as pa

    try:
        yield _locate(url)
    except (pa.ArrowException, OSError) as error:
        raise OSError(f"{url}: {error}") from None


def _locate(url: str) -> tuple[Any, str]:
    scheme, _, place = url.partition("://")
    host, _, path = place.partition("/")
    chosen = frozenset(one for one in os.environ.items() if one[0].startswith(("AWS_", _EMULATOR)))
    return _file_system(scheme, host, chosen), f"/{path}" if scheme == "hdfs" else place


@functools.lru_cache(16)
def _file_system(scheme: str, host: str, environment: object) -> Any:
    from pyarrow import fs

    if scheme == "hdfs":
        return fs.FileSystem.from_uri(f"hdfs://{host}/")[0]
    if scheme == "gs":
        emulator = urlsplit(os.environ.get(_EMULATOR, ""))
        return fs.GcsFileSystem(
            anonymous=bool(emulator.netloc),
            scheme=emulator.scheme or "https",
            endpoint_override=emulator.netloc or None,
            retry_time_limit=timedelta(seconds=_RETRY_SECONDS),
        )
    region = os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION")
    return fs.S3FileSystem(
        region=region or ("us-east-1" if s3_endpoint() else fs.resolve_s3_region(host)),
        endpoint_override=s3_endpoint(),
        retry_strategy=fs.AwsStandardS3RetryStrategy(_ATTEMPTS),
    )
