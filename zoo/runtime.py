"""Process-wide matters that must be settled before TensorFlow loads."""

import importlib
import os
import sys
from collections.abc import Callable, Mapping
from typing import Any


def hide_tensorflow_noise() -> None:
    """Errors still arrive as exceptions. Set TF_CPP_MIN_LOG_LEVEL=0 to see the logs."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")


def import_name(target: str) -> Any:
    """Imports `package.module` or `package.module:name`."""
    module, _, name = target.partition(":")
    loaded = importlib.import_module(module)
    return getattr(loaded, name) if name else loaded


def lazy_names(
    package: str, targets: Mapping[str, str]
) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """The `__getattr__` and `__dir__` of a package whose names are imported on first use."""

    def get(name: str) -> Any:
        if name not in targets:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return import_name(targets[name])

    return get, lambda: sorted({*vars(sys.modules[package]), *targets})


def limit_threads(threads: int) -> None:
    """Sizes TensorFlow's pools, which it makes on its first op. 0 leaves them at every core."""
    if threads:
        import tensorflow as tf

        tf.config.threading.set_intra_op_parallelism_threads(threads)
        tf.config.threading.set_inter_op_parallelism_threads(threads)
