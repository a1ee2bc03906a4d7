"""The packages that few users need, which an extra installs."""

import importlib
from typing import Any

from zoo.core.errors import InstallError


def from_text_extra(name: str) -> Any:
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError:
        raise InstallError(
            f"pretrained encoders need {name.partition('.')[0]}, which is in the extra `text`. "
            "In sparse-zoo's folder, run: pip install '.[text]'"
        ) from None
