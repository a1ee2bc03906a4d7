"""Delta tables whose Parquet files do not tell the whole story, through `deltalake`."""

import json
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any
from urllib.parse import unquote

import numpy as np

from zoo.core.errors import InputError
from zoo.core.extras import from_extra
from zoo.core.remote import s3_endpoint

_STORED_NAME = "delta.columnMapping.physicalName"


@dataclass(frozen=True)
class TablePart:
    """A Parquet file, with what its table's log says of it. It stands in for a path."""

    file: Any
    version: int
    names: dict[str, str] = field(hash=False)  # The table's columns, by their names in the file.
    partitions: dict[str, str | None] = field(hash=False)
    kept: np.ndarray | None = field(compare=False)  # By row. Those past its end are kept too.

    def open(self, mode: str = "rb") -> Any:
        return self.file.open(mode)

    def stat(self) -> Any:
        status = self.file.stat()
        return SimpleNamespace(st_size=status.st_size, st_mtime=status.st_mtime, of=self.version)

    def __str__(self) -> str:
        return str(self.file)


def table_parts(root: str, feature: str) -> dict[str, TablePart]:
    """By their places, and still without their files."""
    import pyarrow as pa

    deltalake = from_extra("deltalake", "delta", f"Delta tables with {feature}")
    options = {"AWS_ALLOW_HTTP": "true"} if (s3_endpoint() or "").startswith("http:") else {}
    try:
        table = deltalake.DeltaTable(root, storage_options=options if "s3://" in root else None)
        added = pa.table(table.get_add_actions()).to_pylist()
        vectors = pa.table(table.deletion_vectors())
    except Exception as error:  # Its Rust core raises many kinds.
        raise InputError(f"{root} has {feature}, and deltalake cannot read it ({error})") from None
    columns = json.loads(table.schema().to_json())["fields"]
    for one in (one for one in columns if _STORED_NAME in json.dumps(one["type"])):
        raise InputError(f"{root}: {one['name']!r} holds records with column mapping; flatten it")
    names = {one["metadata"].get(_STORED_NAME, one["name"]): one["name"] for one in columns}
    masks = {
        unquote(path.as_py()).rpartition("/")[2]: mask.values.to_numpy(zero_copy_only=False)
        for path, mask in zip(vectors["filepath"], vectors["selection_vector"], strict=True)
    }
    parts = {}
    for action in added:
        values = (action.get("partition") or {}).items()
        partitions = {names.get(key, key): None if one is None else str(one) for key, one in values}
        path = unquote(action["path"])
        kept = masks.pop(path.rpartition("/")[2], None)
        parts[f"{root}/{path}"] = TablePart(None, table.version(), names, partitions, kept)
    if masks:
        raise InputError(f"{root}: no file of the table is named {next(iter(masks))}")
    return parts
