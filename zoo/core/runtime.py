"""Process-wide matters: imports, threads and memory. Nothing here loads TensorFlow early."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

_T = TypeVar("_T")
_Item = TypeVar("_Item")
_LOG_LEVEL = "TF_CPP_MIN_LOG_LEVEL"
_came_too_late = False


def hide_tensorflow_noise() -> None:
    """Errors still arrive as exceptions. Set TF_CPP_MIN_LOG_LEVEL=0 to see the logs."""
    global _came_too_late
    _came_too_late = "tensorflow" in sys.modules and _LOG_LEVEL not in os.environ
    os.environ.setdefault(_LOG_LEVEL, "3")


def leave_out_keras_3() -> None:
    """TensorFlow would import it, and it imports SciPy, scikit-learn and Matplotlib if it finds
    them, which takes seconds. This changes what `tf.keras` is, so it is for our commands alone."""
    if "tensorflow" not in sys.modules:
        os.environ.setdefault("TF_USE_LEGACY_KERAS", "1")


def mutes_stderr() -> bool:
    """Whether `without_native_logs` does, for all threads."""
    return _came_too_late


@contextmanager
def without_native_logs() -> Iterator[None]:
    """For a moment only, and only if TensorFlow had read its log level before we could set it."""
    if not _came_too_late:
        yield
        return
    with os.fdopen(os.dup(2), "wb") as kept, Path(os.devnull).open("wb") as nowhere:
        os.dup2(nowhere.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(kept.fileno(), 2)


def limit_threads(threads: int) -> None:
    """Sizes TensorFlow's pools, which it makes on its first op. 0 leaves them at every core."""
    if threads:
        import tensorflow as tf

        tf.config.threading.set_intra_op_parallelism_threads(threads)
        tf.config.threading.set_inter_op_parallelism_threads(threads)


def compute_threads() -> int:
    import tensorflow as tf

    return tf.config.threading.get_intra_op_parallelism_threads() or len(os.sched_getaffinity(0))


def in_background(work: Callable[[], _T]) -> Future[_T]:
    thread = ThreadPoolExecutor(1)
    started = thread.submit(work)
    thread.shutdown(wait=False)
    return started


def at_once(work: Callable[[_Item], _T], items: Iterable[_Item]) -> list[_T]:
    """A thread for each item, for work that waits on a disk or on other machines."""
    listed = list(items)
    with ThreadPoolExecutor(len(listed)) as threads:
        return list(threads.map(work, listed))


def one_ahead(make: Callable[[int], _T], numbers: Iterable[int]) -> Iterator[_T]:
    """Each `make(number)` in turn. A thread makes the next while this one is in use."""
    with ThreadPoolExecutor(1) as maker:
        ahead: Future[_T] | None = None
        for number in numbers:
            ready = [ahead.result()] if ahead else []
            ahead = maker.submit(make, number)
            yield from ready
        if ahead:
            yield ahead.result()
