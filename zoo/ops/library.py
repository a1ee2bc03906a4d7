"""Loads the compiled ops, and chooses between them and their twins."""

import ctypes
import functools
import importlib.util
import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import tensorflow as tf

from zoo.core.errors import InputError, InstallError

_LIBRARY = Path(__file__).with_name(f"libzoo_ops-{tf.__version__}.so")
_TFRAS_TENSORFLOW = "2.16.2"
_TFRA = "tensorflow_recommenders_addons"
_use_twins = ContextVar("use_twins", default=False)
_is_ahead = ContextVar("is_ahead", default=False)


def _load(path: Path, remedy: str) -> Any:
    if not path.exists():
        raise InstallError(f"{path} is missing. {remedy}")
    try:
        return tf.load_op_library(str(path))
    except tf.errors.NotFoundError as error:
        raise InstallError(f"{path} does not load ({error.message}). {remedy}") from None


@functools.cache
def kernels() -> Any:
    remedy = "Compile the ops with `make setup` or `pip install .`"
    built = sorted(one.stem.partition("-")[2] for one in _LIBRARY.parent.glob("libzoo_ops-*.so"))
    if built and not _LIBRARY.exists():
        raise InstallError(
            f"sparse-zoo's ops are built for TensorFlow {' and '.join(built)}, but "
            f"{tf.__version__} is installed. Run: pip install tensorflow=={built[-1]}"
        )
    return _load(_LIBRARY, remedy)


def set_last_words(line: str) -> None:
    """From now on, a crash in native code prints this and exits with 1."""
    kernels()
    ctypes.CDLL(str(_LIBRARY)).ZooSetLastWords(f"{line}\n".encode())


@functools.cache
def has_bfloat16() -> bool:
    """Whether this CPU multiplies bfloat16s itself."""
    kernels()
    ask = ctypes.CDLL(str(_LIBRARY)).ZooHasBfloat16
    ask.restype = ctypes.c_bool
    return ask()


def has_tfra() -> bool:
    return tf.__version__ == _TFRAS_TENSORFLOW and importlib.util.find_spec(_TFRA) is not None


@functools.cache
def tfra_kernels() -> Any:
    """TFRA's hash tables without its Python package, whose import breaks Keras 3."""
    remedy = f"Use --store=flat, or on x86 with Python 3.10 or 3.11: pip install {_TFRA}==0.8.1"
    package = importlib.util.find_spec(_TFRA)
    if not (has_tfra() and package and package.origin):
        raise InstallError(f"TFRA is not installed. {remedy}")
    folder = Path(package.origin).parent / "dynamic_embedding" / "core"
    return _load(folder / "_cuckoo_hashtable_ops.so", remedy)


@contextmanager
def stock_ops(enabled: bool = True) -> Iterator[None]:
    """Code traced inside uses the twins, as an export and a GPU need."""
    token = _use_twins.set(enabled or _use_twins.get())
    try:
        yield
    finally:
        _use_twins.reset(token)


def using_twins() -> bool:
    return _use_twins.get()


@contextmanager
def working_ahead(enabled: bool) -> Iterator[None]:
    """Code traced inside prepares a later batch, so its ops give way to those of the step."""
    token = _is_ahead.set(enabled)
    try:
        yield
    finally:
        _is_ahead.reset(token)


def is_ahead() -> bool:
    return _is_ahead.get()


def marked(message: tf.Tensor) -> tf.Tensor:
    """Marks the message of an assertion in a graph, for `plain_errors` to find."""
    return tf.strings.join(["<zoo>", message, "</zoo>"])


@contextmanager
def marked_errors() -> Iterator[None]:
    """For Python that TensorFlow calls: lets an InputError find its way to `plain_errors`."""
    try:
        yield
    except InputError as error:
        raise ValueError(f"<zoo>{error}</zoo>") from None


@contextmanager
def plain_errors() -> Iterator[None]:
    """Raises an op's complaint about its input as an InputError, without TensorFlow's wrapping."""
    try:
        yield
    except tf.errors.InvalidArgumentError as error:
        message = re.search("<zoo>(.*?)</zoo>", error.message, re.DOTALL)
        if not message:
            raise
        raise InputError(message[1]) from None
