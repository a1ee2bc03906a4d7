"""The Vision Transformer (Dosovitskiy et al., 2021)."""

import tensorflow as tf
import tf_keras as keras

from zoo.core.settings import Json
from zoo.layers.encoders.bert import blocks_of, names_of
from zoo.layers.encoders.weights import Config, Names
from zoo.layers.transformer import LayerNorm, Linear

KINDS = ("vit",)
_BLOCK_NAMES = (
    "attention.attention.query attention.attention.key attention.attention.value",
    *("attention.output.dense", "intermediate.dense", "output.dense"),
    *("layernorm_before", "layernorm_after"),
)


class VisionEncoder(keras.layers.Layer):
    """From images, [images, size, size, 3], to the state of each one's class token."""

    def __init__(self, given: Json) -> None:
        super().__init__()
        config = Config(given, hidden_act="gelu", hidden_dropout_prob=0.0, layer_norm_eps=1e-12)
        self.size, self.patch, self.dim = (
            config[name] for name in ("image_size", "patch_size", "hidden_size")
        )
        self.length = 1 + (self.size // self.patch) ** 2
        self.first = self.add_weight("first", [1, self.dim], initializer="zeros")
        self.positions = self.add_weight("positions", [self.length, self.dim], initializer="zeros")
        self.project, self.norm = Linear(self.dim), LayerNorm(config["layer_norm_eps"])
        self.blocks = blocks_of(config, norm_first=True)

    def call(self, images: tf.Tensor) -> tf.Tensor:
        side, patch, count = self.size // self.patch, self.patch, tf.shape(images)[0]
        grid = tf.reshape(images, [count, side, patch, side, patch, 3])
        patches = tf.reshape(tf.transpose(grid, [0, 1, 3, 5, 2, 4]), [-1, 3 * patch**2])
        states = tf.reshape(self.project(patches), [count, side**2, self.dim])
        states = tf.concat([tf.tile(self.first[None], [count, 1, 1]), states], 1) + self.positions
        states, offsets = tf.reshape(states, [-1, self.dim]), self.length * tf.range(count + 1)
        for block in self.blocks:
            states = block(states, offsets, offsets[:-1] if block is self.blocks[-1] else None)
        return self.norm(states)

    def pretrained_names(self) -> Names:
        return {
            "embeddings.cls_token": self.first,
            "embeddings.position_embeddings": self.positions,
            "embeddings.patch_embeddings.projection": self.project,
            "layernorm": self.norm,
            **names_of(self.blocks, "encoder.layer", *_BLOCK_NAMES),
        }
