"""Finds the exports in a folder. Nothing here loads TensorFlow."""

from pathlib import Path

from zoo.core.errors import InputError
from zoo.core.files import PathLike, local

GRAPH = "saved_model.pb"
PRECISIONS = ("float32", "float16", "int8")  # That an export's rows may have.


def versions(folder: PathLike) -> dict[int, Path]:
    """The folder's numbered exports, the newest last. An export by itself is its only version."""
    path = local(folder)
    if (path / GRAPH).exists():
        return {int(path.name) if path.name.isdecimal() else 1: path}
    found = [one.parent for one in path.glob(f"*/{GRAPH}") if one.parent.name.isdecimal()]
    return dict(sorted((int(one.name), one) for one in found))


def newest(folder: PathLike) -> Path:
    if not (found := versions(folder)):
        raise InputError(f"{folder} holds no export; make one with `zoo MODEL export`")
    return found[max(found)]
