"""The packages that few users need, which an extra installs."""

import importlib
from typing import Any

from zoo.core.errors import InstallError


def from_extra(name: str, extra: str, needed_by: str) -> Any:
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError:
        raise InstallError(
            f"{needed_by} need {name.partition('.')[0]}, which is in the extra `{extra}`. "
            f"In sparse-zoo's folder, run: pip install '.[{extra}]'"
        ) from None


def from_text_extra(name: str) -> Any:
    return from_extra(name, "text", "pretrained encoders")
