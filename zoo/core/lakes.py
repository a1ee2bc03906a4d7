"""Which of a table's files count. Delta Lake leaves overwritten files where they were.

The layout is that of Delta's PROTOCOL.md: `_delta_log` holds a JSON commit for each version, and
now and then a Parquet checkpoint that sums up those before it. A table that needs more than its
list of files is left to delta.py.
"""

import dataclasses
import json
import os
import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from zoo.core.delta import TablePart, table_parts
from zoo.core.errors import InputError
from zoo.core.remote import DataPath, list_remote

_LOG = "_delta_log"
_OTHER_KINDS = {".hoodie": "Hudi", "metadata/*.metadata.json": "Iceberg"}
_REWRITE = "write its current rows out as plain Parquet"


def current_files(files: Sequence[DataPath], listed_folder: str) -> Sequence[DataPath]:
    """Without those that their table has removed, or has not committed.

    If they are all that `listed_folder` holds, none of the table's files there may be missing.
    """
    folders = {_place(file).rpartition("/")[0] for file in files if str(file).endswith(".parquet")}
    roots = {root for folder in folders for root in _possible_roots(folder)}
    roots |= {listed_folder} if "://" in listed_folder and folders else set()
    # Each look at a remote folder is a request, so one partition below speaks for the rest.
    below = {one for one in roots if "://" in one and "=" in one[len(listed_folder) :]}
    tried = below & {*_possible_roots(max(below, default=""))}
    for root in roots if any(map(is_delta_table, tried)) else roots - below:
        if (live := _live_files(root)) is None:
            continue
        by_place = {_place(file): file for file in files}
        inside = _place(f"{listed_folder.rstrip('/')}/_").removesuffix("_")
        for lost in sorted(one for one in live.keys() - by_place.keys() if one.startswith(inside))[
            :1
        ]:
            raise InputError(f"{lost} is missing, though the Delta table's log lists it")
        described: Any = [
            dataclasses.replace(part, file=file) if (part := live.get(place)) else file
            for place, file in by_place.items()
            if place in live or not place.startswith(f"{root}/")
        ]
        files = described
    return files


def is_delta_table(folder: Path | str) -> bool:
    place = f"{str(folder).rstrip('/')}/{_LOG}"
    return bool(list_remote(place)) if "://" in place else Path(place).is_dir()


def _place(path: DataPath | str) -> str:
    """With the links among its folders followed."""
    folder, name = os.path.split(str(path))
    return str(path) if "://" in folder else str(Path(folder).resolve() / name)


def _possible_roots(folder: str) -> Iterator[str]:
    """Up through the partitions, and the short random names that Delta may spread files over."""
    yield folder
    above, _, name = folder.rpartition("/")
    if "=" in name or (len(name) == 2 and "://" not in folder):
        yield from _possible_roots(above)


def _live_files(root: str) -> Mapping[str, TablePart | None] | None:
    """None, unless it is a Delta table."""
    if "://" in root:
        log: list[Any] = [*list_remote(f"{root}/{_LOG}").values()]
    else:
        log = sorted(Path(root, _LOG).glob("*"))
        _warn_of_other_kinds(Path(root))
    if any(re.search(r"_sidecars|\.checkpoint\.[\w-]{36}\.", str(file)) for file in log):
        return table_parts(root, "checkpoints of version 2")
    live: dict[str, Any] = {}
    settings: dict[str, str] = {}
    try:
        for commit in _commits(root, log):
            for removed in (action["remove"] for action in commit if action.get("remove")):
                live.pop(removed["path"], None)
            live |= {one["add"]["path"]: one["add"] for one in commit if one.get("add")}
            for described in (action["metaData"] for action in commit if action.get("metaData")):
                settings = dict(described.get("configuration") or {})
    except InputError:
        raise
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{root}/{_LOG} is damaged ({error})") from None
    if any(re.match(r"/|\w+:/", name) for name in live):
        raise InputError(f"{root} is a Delta table with files elsewhere; {_REWRITE}")
    if any(added.get("deletionVector") for added in live.values()):
        return table_parts(root, "deletion vectors")
    if settings.get("delta.columnMapping.mode", "none") != "none":
        return table_parts(root, "column mapping")
    return dict.fromkeys(f"{root}/{unquote(name)}" for name in live) if log else None


def _commits(root: str, log: Sequence[Any]) -> Iterator[list[dict[str, Any]]]:
    """The actions of the latest whole checkpoint, and then of each later version."""
    commits, checkpoints = {}, dict[tuple[int, int], list[Any]]()
    for file in log:
        name = str(file).rpartition("/")[2]
        if found := re.fullmatch(r"(\d{20})\.json", name):
            commits[int(found[1])] = file
        elif found := re.fullmatch(r"(\d{20})\.checkpoint(?:\.\d{10}\.(\d{10}))?\.parquet", name):
            checkpoints.setdefault((int(found[1]), int(found[2] or 1)), []).append(file)
    start = max(
        (key for key, parts in checkpoints.items() if len(parts) == key[1]), default=(-1, 0)
    )
    for file in checkpoints.get(start, ()):
        import pyarrow.parquet as pq

        with file.open("rb") as stream:
            actions = pq.read_table(stream).to_pylist()
        if any(action.get("sidecar") for action in actions):
            raise InputError(
                f"{root} has a checkpoint with sidecars, which is not read; {_REWRITE}"
            )
        yield [action for action in actions if not action.get("remove")]
    for version in range(start[0] + 1, max(commits, default=-1) + 1):
        if version not in commits:
            raise InputError(f"{root}/{_LOG} lacks version {version}; {_REWRITE}")
        with commits[version].open("rb") as stream:
            yield [json.loads(line) for line in stream.read().splitlines() if line.strip()]


def _warn_of_other_kinds(root: Path) -> None:
    root = root.parent if root.name == "data" else root
    for marker, kind in _OTHER_KINDS.items():
        if any(root.glob(marker)):
            warnings.warn(
                f"{root} is a table of {kind}, whose log is not read. If rows were ever changed or "
                f"removed, their old versions are read too; then {_REWRITE}",
                stacklevel=2,
            )
