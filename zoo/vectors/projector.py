"""A folder for TensorBoard's embedding projector."""

import numpy as np

from zoo.core.files import PathLike, atomic, require_replaceable
from zoo.vectors.lexicon import Lexicon
from zoo.vectors.word2vec import joined_numbers

MOST_POINTS = 100_000  # It shows no more.
_CONFIG_FILE = "projector_config.pbtxt"
_CONFIG = """embeddings {
  tensor_name: "tokens"
  tensor_path: "vectors.tsv"
  metadata_path: "metadata.tsv"
}
"""


def write_projector(path: PathLike, lexicon: Lexicon, vectors: np.ndarray) -> None:
    """Of the lexicon's first tokens."""
    require_replaceable(path, _CONFIG_FILE, "a folder for the projector")
    rows = zip(lexicon.tokens[: len(vectors)], lexicon.types, lexicon.counts, strict=False)
    lines = [
        b"\t".join(cell.replace(b"\t", b" ") for cell in (token, kind.encode(), b"%d" % count))
        for token, kind, count in rows
    ]
    with atomic(path) as folder:
        folder.mkdir()
        (folder / "vectors.tsv").write_bytes(b"\n".join([*joined_numbers(vectors, "\t"), b""]))
        (folder / "metadata.tsv").write_bytes(b"\n".join([b"token\ttype\tcount", *lines, b""]))
        (folder / _CONFIG_FILE).write_text(_CONFIG)
