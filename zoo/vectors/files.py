"""A file of vectors by id: in one of word2vec's formats, or Parquet with `id` and `vector`."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from zoo.core.errors import InputError
from zoo.core.files import PathLike, atomic
from zoo.data.formats.detection import evident_format
from zoo.vectors.word2vec import read_word2vec, write_word2vec


def is_word2vec(path: PathLike) -> bool:
    return str(path).removesuffix(".gz").endswith((".txt", ".vec", ".bin"))


def write_vectors(path: PathLike, ids: Sequence[bytes], vectors: np.ndarray) -> None:
    """The file's name decides the format."""
    if is_word2vec(path):
        return write_word2vec(path, ids, vectors, binary=".bin" in Path(path).suffixes)
    rows = pa.FixedSizeListArray.from_arrays(vectors.reshape(-1), vectors.shape[1])
    with atomic(path) as temporary:
        pq.write_table(
            pa.table({"id": pa.array(ids, pa.large_string()), "vector": rows}), temporary
        )


def read_vectors(path: PathLike) -> tuple[list[bytes], np.ndarray]:
    if not Path(path).is_file() or evident_format(Path(path)) != "parquet":
        return read_word2vec(path)
    try:
        table = pq.read_table(path, columns=["id", "vector"])
        ids = table["id"].cast(pa.large_string()).cast(pa.large_binary()).to_pylist()
        vectors = np.stack(table["vector"].to_numpy()).astype(np.float32, copy=False)
        if vectors.ndim == 2 and None not in ids:
            return ids, vectors
    except (pa.ArrowException, ValueError, TypeError):
        pass
    raise InputError(
        f"{path}: each row needs an `id`, and a `vector` that is as long as the others"
    )
