"""BERT (Devlin et al., 2019) and DistilBERT (Sanh et al., 2019), on texts that are not padded."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf
import tf_keras as keras

from zoo.core.errors import InputError
from zoo.core.settings import Json
from zoo.data.batch import Pieces
from zoo.data.tensors import checked
from zoo.layers.encoders.weights import Config, Names, activation_of, under
from zoo.layers.transformer import LayerNorm, Transformer, places_in_lists

_AS_IN_BERT = {  # DistilBERT's names in its config.
    "dim": "hidden_size",
    "hidden_dim": "intermediate_size",
    "n_heads": "num_attention_heads",
    "n_layers": "num_hidden_layers",
    "activation": "hidden_act",
    "dropout": "hidden_dropout_prob",
}
_BLOCK_NAMES = {  # In the order of `names_of`.
    "bert": (
        "encoder.layer",
        "attention.self.query attention.self.key attention.self.value",
        *("attention.output.dense", "intermediate.dense", "output.dense"),
        *("attention.output.LayerNorm", "output.LayerNorm"),
    ),
    "distilbert": (
        "transformer.layer",
        "attention.q_lin attention.k_lin attention.v_lin",
        *("attention.out_lin", "ffn.lin1", "ffn.lin2", "sa_layer_norm", "output_layer_norm"),
    ),
}
KINDS = tuple(_BLOCK_NAMES)


class BertEncoder(keras.layers.Layer):
    """From `Pieces` to a state for each, [pieces, dim]; or only for those that are `wanted`."""

    def __init__(self, given: Json) -> None:
        super().__init__()
        self.kind = given["model_type"]
        config = Config(
            {_AS_IN_BERT.get(name, name): one for name, one in given.items()},
            type_vocab_size=2 * (self.kind == "bert"),
            hidden_act="gelu",
            hidden_dropout_prob=0.1,
            layer_norm_eps=1e-12,
        )
        if config.get("position_embedding_type", "absolute") != "absolute" or config.get(
            "is_decoder"
        ):
            raise InputError("only an encoder with absolute positions is read")
        self.dim, self.longest = config["hidden_size"], config["max_position_embeddings"]
        self.words, self.positions, self.types = (
            self.add_weight(name, [size, self.dim], initializer="zeros") if size else None
            for name, size in (
                ("words", config["vocab_size"]),
                ("positions", self.longest),
                ("types", config["type_vocab_size"]),
            )
        )
        self.norm = LayerNorm(config["layer_norm_eps"])
        self.dropout = keras.layers.Dropout(config["hidden_dropout_prob"])
        self.blocks = blocks_of(config, norm_first=False)

    def call(self, pieces: Pieces, wanted: tf.Tensor | None = None) -> tf.Tensor:
        places, cause = places_in_lists(pieces.offsets), f"a text has over {self.longest} pieces"
        places = checked(places, places < self.longest, "input_ids", cause)
        states = tf.gather(self.words, pieces.ids) + tf.gather(self.positions, places)
        if self.types is not None:
            states += tf.gather(self.types, pieces.types)
        states = self.dropout(self.norm(states))
        for block in self.blocks:
            states = block(states, pieces.offsets, wanted if block is self.blocks[-1] else None)
        return states

    def in_windows(
        self, pieces: Pieces, wanted: tf.Tensor, marks: Sequence[int], length: int
    ) -> tf.Tensor:
        """For texts of any length, which lack the two `marks` that stand around a window.

        Neighbouring windows overlap by a quarter, and each answers for its half of the overlap.
        """
        room, sizes = length - 2, pieces.offsets[1:] - pieces.offsets[:-1]
        margin = room // 8
        stride = room - 2 * margin
        counts = tf.maximum((sizes - 2 * margin + stride - 1) // stride, 1)
        windows = tf.ragged.range(counts, row_splits_dtype=tf.int32)
        texts = windows.value_rowids()
        starts = tf.gather(pieces.offsets, texts) + stride * windows.values
        ends = tf.minimum(starts + room, tf.gather(pieces.offsets, texts + 1))
        places = tf.ragged.range(starts - 1, ends + 1, row_splits_dtype=tf.int32)
        ids, bounds = tf.gather(tf.pad(pieces.ids, [[1, 1]]), places.values + 1), places.row_splits
        for mark, at in zip(marks, (bounds[:-1], bounds[1:] - 1), strict=True):
            ids = tf.tensor_scatter_nd_update(ids, at[:, None], tf.fill(tf.shape(at), mark))

        text = tf.searchsorted(pieces.offsets[1:], wanted, "right")
        number = (wanted - tf.gather(pieces.offsets, text) - margin) // stride
        number = tf.clip_by_value(number, 0, tf.gather(counts, text) - 1)
        window = tf.gather(windows.row_splits, text) + number
        rows = tf.gather(bounds, window) + 1 + wanted - tf.gather(starts, window)
        return self(Pieces(ids, bounds, tf.zeros_like(ids)), rows)

    def pretrained_names(self) -> Names:
        names: dict[str, Any] = {
            "word_embeddings.weight": self.words,
            "position_embeddings.weight": self.positions,
            "LayerNorm": self.norm,
        }
        names |= {} if self.types is None else {"token_type_embeddings.weight": self.types}
        return {**under("embeddings.", names), **names_of(self.blocks, *_BLOCK_NAMES[self.kind])}


def blocks_of(config: Config, *, norm_first: bool) -> list[Transformer]:
    activation: Any = activation_of(config["hidden_act"])
    return [
        Transformer(
            config["num_attention_heads"],
            config["intermediate_size"],
            activation,
            dropout=config["hidden_dropout_prob"],
            norm_first=norm_first,
            epsilon=config["layer_norm_eps"],
        )
        for _ in range(config["num_hidden_layers"])
    ]


def names_of(blocks: Sequence[Transformer], prefix: str, *names: str) -> Names:
    found: dict[str, Any] = {}
    for number, one in enumerate(blocks):
        parts = one.project, one.join, one.widen, one.narrow, *one.norms
        found |= under(f"{prefix}.{number}.", dict(zip(names, parts, strict=True)))
    return found
