"""The variables of an export on disk: one TensorFlow checkpoint, with large tables in slices.

Any loader of SavedModels reads those as whole tensors. Each slice has a data file to itself, so
`zoo serve` can also map a table's slices into memory, end to end.
"""

import ctypes
import mmap
import os
import shutil
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import msgspec
import numpy as np
import tensorflow as tf

from zoo.artifacts.sorted_runs import SortedRuns, slice_spec
from zoo.core.errors import DamagedError, InputError
from zoo.core.settings import Count, Json

FOLDER = "variables"
_MAP_FIXED = 0x10
_CHECK_SECONDS = 0.05  # A large table has too many files to look at for every request.


class OverwrittenError(OSError):
    """The rows that were loaded are gone."""


class Slices(msgspec.Struct):
    """How one variable is cut. A manifest has these by the variables' names."""

    rows: Annotated[int, msgspec.Meta(gt=0)]  # Of each slice but the last.
    files: list[Count]  # The number of each one's data file.


class Variables:
    def __init__(self, export: Path, slices: Mapping[str, Json] | None = None) -> None:
        self._export, self._prefix = export, str(export / FOLDER / "variables")
        self.slices = msgspec.convert(slices or {}, dict[str, Slices])
        self._mapped: dict[Path, os.stat_result] = {}  # As they were.
        self._checked_at = 0.0

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (tf.errors.OpError, ValueError, IndexError) as error:
            raise InputError(f"{self._export} is damaged ({error})") from None

    def specs(self) -> dict[str, tf.TensorSpec]:
        with self._reading():
            reader = tf.train.load_checkpoint(self._prefix)
        types = reader.get_variable_to_dtype_map()
        shapes = reader.get_variable_to_shape_map()
        return {name: tf.TensorSpec(shapes[name], types[name]) for name in sorted(shapes)}

    def read(self, name: str) -> Any:
        with self._reading():
            return tf.train.load_variable(self._prefix, name)

    def read_slices(self, name: str) -> Iterator[np.ndarray]:
        """Or the whole, if it is not cut."""
        if name not in self.slices:
            yield self.read(name)
            return
        spec, size = self.specs()[name], self.slices[name].rows
        for start in range(0, spec.shape[0], size):
            with self._reading():
                part = slice_spec(spec.shape, start, min(start + size, spec.shape[0]))
                (found,) = tf.raw_ops.RestoreV2(
                    prefix=self._prefix,
                    tensor_names=[name],
                    shape_and_slices=[part],
                    dtypes=[spec.dtype],
                )
            yield np.asarray(memoryview(found))

    def write_with(
        self,
        export: Path,
        values: Mapping[str, Any],
        tables: Sequence[tuple[dict[str, str], SortedRuns]],
    ) -> Json:
        """These variables with other `values` and `tables`, in this export or another.

        Each table has the names of its arrays' variables. Returns the manifest's `slices`.
        """
        sliced = {name for arrays, _ in tables for name in arrays.values()}
        names = [name for name in self.specs() if name not in sliced]
        assert {*values} <= {*names}
        tensors = [values[name] if name in values else self.read(name) for name in names]
        shutil.rmtree(folder := export / FOLDER, ignore_errors=True)
        whole, slices = str(folder / ("whole" if tables else "variables")), Json()
        tf.raw_ops.SaveV2(
            prefix=whole, tensor_names=names, shape_and_slices=[""] * len(names), tensors=tensors
        )
        prefixes = [whole]
        for arrays, runs in tables:
            size, bundles = runs.write_slices(arrays)
            for array, name in arrays.items():
                slices[name] = {"rows": size, "files": []}
                for bundle in (Path(one[array]) for one in bundles):
                    slices[name]["files"].append(len(prefixes))
                    prefixes.append(str(folder / bundle.name))
                    for ending in (".index", ".data-00000-of-00001"):  # It may be on another disk.
                        shutil.move(f"{bundle}{ending}", folder)
        if tables:
            tf.raw_ops.MergeV2Checkpoints(
                checkpoint_prefixes=prefixes,
                destination_prefix=str(folder / "variables"),
                delete_old_dirs=False,
            )
        return slices

    def mapped(self, name: str) -> tf.Tensor:
        """A variable in slices, whose rows the system reads from disk when they are used.

        Each slice is read once now, for its checksum.
        """
        spec, (size, numbers) = self.specs()[name], msgspec.structs.astuple(self.slices[name])
        files = sorted((self._export / FOLDER).glob("variables.data-*"), key=_shard_number)
        array = _reserved(spec.shape, spec.dtype.as_numpy_dtype)
        if len(numbers) != -(-len(array) // size) or max(numbers) >= len(files):
            raise DamagedError(f"{self._export} lacks some of the files that its manifest lists")
        for at, (number, rows) in enumerate(zip(numbers, self.read_slices(name), strict=True)):
            own = array[at * size :][:size]
            if files[number].stat().st_size == own.nbytes:
                self._mapped[files[number]] = files[number].stat()
                _map_over(own, files[number])
            if not np.array_equal(own[[0, -1]], rows[[0, -1]], equal_nan=True):
                raise DamagedError(f"{files[number]} is not the slice that the manifest says")
        return tf.experimental.dlpack.from_dlpack(array.__dlpack__())

    def require_unchanged(self) -> None:
        """A mapped file may be removed or replaced, but what is written into it shows at once."""
        if (now := time.monotonic()) < self._checked_at + _CHECK_SECONDS:
            return
        for file, then in self._mapped.items():
            if _was_written(file, then):
                raise OverwrittenError(f"{file} was written over while its rows were mapped")
        self._checked_at = now


def _was_written(file: Path, then: os.stat_result) -> bool:
    """Not by the ctime, which a new link or owner changes too."""
    try:
        now = file.stat()
    except OSError:
        return False
    is_same = (now.st_mtime_ns, now.st_size) == (then.st_mtime_ns, then.st_size)
    return os.path.samestat(now, then) and not is_same


def _shard_number(file: Path) -> int:
    return int(file.name.split("-")[1])


def _reserved(shape: tf.TensorShape, dtype: type) -> np.ndarray:
    """Addresses without memory. NumPy takes them for writable, as DLPack wants."""
    size = shape.num_elements() * np.dtype(dtype).itemsize
    region = mmap.mmap(-1, size, mmap.MAP_PRIVATE, mmap.PROT_READ)
    view = (ctypes.c_char * size).from_address(np.frombuffer(region, np.uint8).ctypes.data)
    view.region = region  # Its end unmaps all that lies there.
    return np.frombuffer(view, dtype).reshape(shape)


def _map_over(array: np.ndarray, file: Path) -> None:
    """Python's mmap takes no address."""
    libc, place = ctypes.CDLL(None, use_errno=True), ctypes.c_void_p(array.ctypes.data)
    libc.mmap.restype, size = ctypes.c_void_p, ctypes.c_size_t(array.nbytes)
    with file.open("rb") as stream:
        how = mmap.PROT_READ, mmap.MAP_SHARED | _MAP_FIXED
        if libc.mmap(place, size, *how, stream.fileno(), ctypes.c_long(0)) != place.value:
            raise OSError(f"cannot map {file} ({os.strerror(ctypes.get_errno())})")
    libc.madvise(place, size, mmap.MADV_RANDOM)  # Reading ahead would push out the rows in use.
