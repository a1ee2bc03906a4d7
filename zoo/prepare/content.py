"""From texts or pictures to vectors of length 1, by a pretrained model."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from zoo.core.errors import InputError
from zoo.core.extras import from_text_extra
from zoo.core.hub import Pretrained, read_json
from zoo.data.batch import Pieces
from zoo.data.pieces import Tokenizer
from zoo.data.schema import Schema
from zoo.layers.encoders import bert, t5, vit
from zoo.layers.encoders.weights import load_weights

_T5_LONGEST = 512


class TextVectors:
    """The mean of the pieces' states, or the first's if a sentence-transformers model says so."""

    batch_size = 64

    def __init__(self, origin: str) -> None:
        found, schema = (
            Pretrained.find(origin, (*bert.KINDS, *t5.KINDS)),
            Schema((), texts=("text",)),
        )
        some, self.config = (
            Pieces(tf.zeros([1], tf.int32), tf.range(2), tf.zeros([1], tf.int32)),
            found.config,
        )
        if found.config["model_type"] in t5.KINDS:
            network: Any = t5.T5Network(found.config)
            network(some, some)
            self._states, longest = lambda pieces: network.encode(pieces)[0], _T5_LONGEST
        else:
            network = self._states = bert.BertEncoder(found.config)
            network(some)
            longest = network.longest
        load_weights(found, network.pretrained_names())
        self._tokenizer = Tokenizer(found.tokenizer, schema, longest)
        self._takes_first = read_json(origin, "1_Pooling/config.json").get("pooling_mode_cls_token")

    def identity(self, cell: bytes) -> bytes:
        return cell

    def read(self, cell: bytes) -> bytes:
        return cell

    def __call__(self, texts: Sequence[bytes]) -> np.ndarray:
        pieces = self._tokenizer(tf.constant(texts))
        states = tf.RaggedTensor.from_row_splits(self._states(pieces), pieces.offsets)
        firsts = tf.gather(states.values, pieces.offsets[:-1])
        return tf.nn.l2_normalize(
            firsts if self._takes_first else tf.reduce_mean(states, 1), 1
        ).numpy()


class ImageVectors:
    """A cell names a file. A relative name starts at the table's `folder`, or else here."""

    batch_size = 8

    def __init__(self, origin: str, folder: Path) -> None:
        found, self._folder = Pretrained.find(origin, vit.KINDS, text=False), folder
        self._images, self.config = from_text_extra("PIL.Image"), found.config
        self._network = network = vit.VisionEncoder(found.config)
        network(tf.zeros([1, network.size, network.size, 3]))
        load_weights(found, network.pretrained_names())
        self._options = read_json(origin, "preprocessor_config.json")

    def _path(self, cell: bytes) -> Path:
        name = cell.decode(errors="surrogateescape").strip()
        return self._folder / name if (self._folder / name).exists() else Path(name)

    def identity(self, cell: bytes) -> bytes:
        """It changes with the file."""
        try:
            about = self._path(cell).stat()
        except (OSError, ValueError):
            return cell
        return b"%s %d %d" % (cell, about.st_size, about.st_mtime_ns)

    def read(self, cell: bytes) -> np.ndarray:
        size, option = (self._network.size,) * 2, self._options.get
        try:
            with self._images.open(self._path(cell)) as stored:
                upright = from_text_extra("PIL.ImageOps").exif_transpose(stored)
            if upright.mode.startswith("I;16"):  # `convert` would clip it to white.
                upright = self._images.fromarray(np.uint8(np.asarray(upright) >> 8))
            if upright.mode in ("I", "F"):
                raise ValueError("its pixels have 32 bits; save it with 8 or 16")
            upright = upright.convert("RGBA")
            white = self._images.new("RGBA", upright.size, "white")
            picture = self._images.alpha_composite(white, upright).convert("RGB")
        except (OSError, ValueError, SyntaxError, self._images.DecompressionBombError) as error:
            raise InputError(getattr(error, "strerror", None) or str(error)) from None
        pixels = np.asarray(picture.resize(size, option("resample", 2))) / 255
        return ((pixels - option("image_mean", 0.5)) / option("image_std", 0.5)).astype(np.float32)

    def __call__(self, images: Sequence[np.ndarray]) -> np.ndarray:
        return tf.nn.l2_normalize(self._network(np.stack(images)), 1).numpy()
