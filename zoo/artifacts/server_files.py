"""A checkpoint's rows as servers write them: a TensorFlow bundle for each partition.

A bundle has `keys` and `rows`, each with a CRC-32C. No row passes through the coordinator.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from zoo.core.errors import DamagedError
from zoo.core.runtime import at_once
from zoo.embedding.table import HOST, VOCABULARY, Table

_NAMES = ["keys", "rows"]
_LOST = (tf.errors.UnavailableError, tf.errors.AbortedError, tf.errors.CancelledError)


def write_bundles(
    table: Table, folder: Path, stem: str, vocabularies: int
) -> tuple[list[str], list[np.ndarray]]:
    """Their names, and each server's rows by vocabulary."""
    (folder / stem).mkdir()

    def write(server: int) -> tuple[list[str], np.ndarray]:
        shard, names, counts = table.shards[server], [], np.zeros(vocabularies, np.int64)
        for partition in range(shard.partitions):
            with tf.device(shard.device), as_error(OSError, f"server {server}"):
                keys, rows = shard.partition(partition)
                if keys.shape[0]:
                    names.append(f"{stem}/{server}-{partition}")
                    prefix = str(folder.absolute() / names[-1])
                    tf.raw_ops.SaveV2(
                        prefix=prefix,
                        tensor_names=_NAMES,
                        shape_and_slices=["", ""],
                        tensors=[keys, rows],
                    )
                    counts += tf.math.bincount(rows[:, VOCABULARY], minlength=vocabularies).numpy()
        return names, counts

    names, counts = zip(*at_once(write, range(len(table.shards))), strict=True)
    return [name for some in names for name in some], list(counts)


def read_bundle(prefix: Path) -> list[tf.Tensor]:
    with as_error(DamagedError, f"{prefix} is damaged or missing"):
        return tf.raw_ops.RestoreV2(
            prefix=str(prefix.absolute()),
            tensor_names=_NAMES,
            shape_and_slices=["", ""],
            dtypes=[tf.int64, tf.int32],
        )


def use_bundles(prefixes: Sequence[Path], use: Callable[[Any, Any], None]) -> int:
    """Each is read by a server: the one that wrote it, if that is there. Returns their rows."""
    devices = [one.name for one in tf.config.list_logical_devices("CPU")]
    servers = sorted(
        (one for one in devices if "/job:ps/" in one), key=lambda one: (len(one), one)
    ) or [HOST]
    writers = [int(prefix.name.partition("-")[0]) for prefix in prefixes]
    readers = writers if len(set(writers)) == len(servers) else range(len(prefixes))

    def read(server: int) -> int:
        total = 0
        for prefix, reader in zip(prefixes, readers, strict=True):
            if reader % len(servers) == server:
                with tf.device(servers[server]):
                    keys, rows = read_bundle(prefix)
                    use(keys, rows)
                total += keys.shape[0]
        return total

    return sum(at_once(read, range(len(servers))))


@contextmanager
def as_error(kind: type[Exception], place: str) -> Iterator[None]:
    try:
        yield
    except tf.errors.OpError as error:
        if (
            isinstance(error, _LOST)
            or "remote_handle" in error.message
            or "context_id" in error.message
        ):
            raise  # The server is at fault, not the file.
        cause = error.message.partition("\n")[0].rpartition("}} ")[2]
        raise kind(f"{place} ({cause[:300]})") from None
