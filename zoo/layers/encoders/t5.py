"""T5 (Raffel et al., 2020), and its version 1.1, whose feed-forward nets are gated."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf
import tf_keras as keras

from zoo.core.settings import Json
from zoo.data.batch import Pieces
from zoo.layers.encoders.weights import Config, Names, activation_of, under
from zoo.layers.transformer import LayerNorm, Linear, Transformer
from zoo.ops.mixed_product import product
from zoo.ops.self_attention import attend_padded

KINDS = ("t5",)
_QUIET = 0.1  # On a new block's outputs, which would otherwise drown the embeddings.
_FIRST_MATCH = 8  # The score that a piece gives its like, at the start.
Memory = tuple[tf.Tensor, tf.Tensor]  # The encoder's states, and their offsets.


def _normal(deviation: float) -> keras.initializers.Initializer:
    return keras.initializers.RandomNormal(0, deviation)


class T5Block(Transformer):
    """It has no biases, and its scores have a term for the distance. A decoder's is `causal`, and
    attends to the encoder's states too."""

    def __init__(self, config: Config, *, causal: bool) -> None:
        kind, dim = config["feed_forward_proj"], config["d_model"]
        activation: Any = activation_of(
            "gelu_new" if kind == "gated-gelu" else kind.removeprefix("gated-")
        )
        options = {"dropout": config["dropout_rate"], "causal": causal, "norm_first": True}
        super().__init__(config["num_heads"], config["d_ff"], activation, **options)
        self.size, epsilon = config["d_kv"], config["layer_norm_epsilon"]
        self.norms = [LayerNorm(epsilon, centered=False) for _ in range(2 + causal)]

        def linear(units: int, deviation: float, activation: object = None) -> Linear:
            return Linear(units, activation, False, _normal(deviation))

        inner, hidden, usual = self.heads * self.size, config["d_ff"], dim**-0.5
        # For each attention: the queries, the keys with the values, and what joins the heads.
        self.attentions = [
            [
                linear(inner, usual * self.size**-0.5),
                linear(2 * inner, usual),
                linear(dim, _QUIET * inner**-0.5),
            ]
            for _ in range(1 + causal)
        ]
        self.widen, self.narrow = (
            linear(hidden, usual, activation),
            linear(dim, _QUIET * hidden**-0.5),
        )
        self.gate = linear(hidden, usual) if kind.startswith("gated-") else None

    def build(self, items_shape: tf.TensorShape) -> None:
        """A new decoder starts by attending to the input's piece that equals its own, so that a
        sentinel finds its blank. From random weights, that takes thousands of steps to learn."""
        if self.causal:
            ask, describe, _ = self.attentions[1]
            for layer in (ask, describe):
                with tf.name_scope(layer.name):
                    layer.build(items_shape)
            with tf.init_scope():
                ask.kernel.assign(describe.kernel[:, : ask.units] * _FIRST_MATCH / self.size)

    def call(  # type: ignore[override]
        self,
        items: tf.Tensor,
        offsets: tf.Tensor,
        bias: Callable[[tf.Tensor], tf.Tensor],
        memory: Memory | None = None,
    ) -> tf.Tensor:
        def attend(number: int, inputs: tf.Tensor, seen: Memory, **options: Any) -> tf.Tensor:
            ask, describe, join = self.attentions[number]
            queries = tf.reshape(ask(inputs), [-1, self.heads, self.size])
            pairs = tf.reshape(describe(seen[0]), [-1, 2, self.heads, self.size])
            attended = attend_padded(queries, offsets, pairs, seen[1], **options)
            return join(tf.reshape(attended, [-1, self.heads * self.size]))

        options = {"causal": self.causal, "bias": bias}
        items = self.added(items, self.norms[0], lambda x: attend(0, x, (x, offsets), **options))
        if memory:
            items = self.added(items, self.norms[1], lambda x: attend(1, x, memory))
        return self.added(items, self.norms[-1], self.feed_forward)

    def feed_forward(self, inputs: tf.Tensor) -> tf.Tensor:
        hidden = self.widen(inputs)
        return self.narrow(self.dropout(hidden * self.gate(inputs) if self.gate else hidden))

    def pretrained_names(self) -> Names:
        names: dict[str, Any] = {f"{at}.layer_norm": one for at, one in enumerate(self.norms)}
        kinds = "0.SelfAttention.", "1.EncDecAttention."
        for kind, layers in zip(kinds, self.attentions, strict=False):
            names |= under(kind, dict(zip(("q", "k v", "o"), layers, strict=True)))
        own = {"wi_0": self.widen, "wi_1": self.gate} if self.gate else {"wi": self.widen}
        return {
            **names,
            **under(f"{len(self.attentions)}.DenseReluDense.", own | {"wo": self.narrow}),
        }


class T5Stack(keras.layers.Layer):
    """The encoder or, if `causal`, the decoder."""

    def __init__(self, config: Config, blocks: int, *, causal: bool) -> None:
        super().__init__()
        buckets = config["relative_attention_num_buckets"]
        self._reach = config["relative_attention_max_distance"]
        self._buckets = _distance_buckets(buckets, self._reach, causal)
        start = keras.initializers.Constant(self._fading(buckets, config["num_heads"]))
        self.by_distance = self.add_weight("by_distance", start.value.shape, initializer=start)
        self.blocks = [T5Block(config, causal=causal) for _ in range(blocks)]
        self.norm = LayerNorm(config["layer_norm_epsilon"], centered=False)
        self.dropout = keras.layers.Dropout(config["dropout_rate"])

    def _fading(self, buckets: int, heads: int) -> np.ndarray:
        """From zeros, a new model would take long to find that neighbours matter. So each head
        starts with a term that falls with the distance, at a rate of its own."""
        nearest = np.full(buckets, self._reach)
        np.minimum.at(nearest, self._buckets, np.abs(np.arange(-self._reach, self._reach + 1)))
        return -np.minimum(np.outer(nearest, np.geomspace(1, 1 / 32, heads)), 8)

    def call(self, items: tf.Tensor, offsets: tf.Tensor, memory: Memory | None = None) -> tf.Tensor:
        terms: list[tf.Tensor] = []

        def bias(distances: tf.Tensor) -> tf.Tensor:
            if not terms:  # All the blocks share it.
                near = tf.clip_by_value(distances, -self._reach, self._reach) + self._reach
                found = tf.gather(self.by_distance, tf.gather(self._buckets, near))
                terms.append(tf.transpose(found, [2, 0, 1]))
            return terms[0]

        items = self.dropout(items)
        for block in self.blocks:
            items = block(items, offsets, bias, memory)
        return self.dropout(self.norm(items))

    def pretrained_names(self) -> Names:
        names: dict[str, Any] = {"final_layer_norm": self.norm}
        names["block.0.layer.0.SelfAttention.relative_attention_bias.weight"] = self.by_distance
        for number, block in enumerate(self.blocks):
            names |= under(f"block.{number}.layer.", block.pretrained_names())
        return names


def _distance_buckets(buckets: int, reach: int, causal: bool) -> np.ndarray:
    """For each distance from -reach to reach. Far ones share buckets, by their logarithm."""
    distances, buckets = np.arange(-reach, reach + 1), buckets if causal else buckets // 2
    away, exact = np.maximum(-distances, 0) if causal else np.abs(distances), buckets // 2
    shares = np.log(np.maximum(away, 1) / exact) / math.log(reach / exact)
    far = np.minimum(exact + (shares * (buckets - exact) + 1e-6).astype(int), buckets - 1)
    return np.where(away < exact, away, far) + buckets * (distances > 0) * (not causal)


class T5Network(keras.layers.Layer):
    """From inputs and their targets to the logits of each target's pieces, [pieces, vocabulary]."""

    def __init__(self, given: Json) -> None:
        super().__init__()
        config = Config(
            given,
            relative_attention_num_buckets=32,
            relative_attention_max_distance=128,
            layer_norm_epsilon=1e-6,
            feed_forward_proj="relu",
            dropout_rate=0.1,
            decoder_start_token_id=0,
        )
        self.dim, self.start = config["d_model"], config["decoder_start_token_id"]
        shape, layers = [config["vocab_size"], self.dim], config["num_layers"]
        self.words = self.add_weight("words", shape, initializer=_normal(0.16))
        # Only a model from scratch has a scale, and its sentinels have none.
        self._scales = np.full([shape[0], 1], config.get("embedding_scale", 1), np.float32)
        self._scales[config.get("sentinels", [])] = 1
        is_tied = config.get("tie_word_embeddings", True)
        self.head = None if is_tied else Linear(shape[0], None, False, _normal(self.dim**-0.5 / 4))
        self.encoder = T5Stack(config, layers, causal=False)
        self.decoder = T5Stack(config, config.get("num_decoder_layers", layers), causal=True)

    def call(self, inputs: Pieces, targets: Pieces) -> tf.Tensor:
        starts = targets.offsets[:-1]
        earlier = tf.tensor_scatter_nd_update(
            tf.roll(targets.ids, 1, 0), starts[:, None], tf.fill(tf.shape(starts), self.start)
        )
        return self.logits(self.decode(earlier, targets.offsets, self.encode(inputs)))

    def _embedded(self, ids: tf.Tensor) -> tf.Tensor:
        return tf.gather(self._scales, ids) * tf.gather(self.words, ids)

    def encode(self, inputs: Pieces) -> Memory:
        return self.encoder(self._embedded(inputs.ids), inputs.offsets), inputs.offsets

    def decode(self, ids: tf.Tensor, offsets: tf.Tensor, memory: Memory) -> tf.Tensor:
        return self.decoder(self._embedded(ids), offsets, memory)

    def logits(self, states: tf.Tensor) -> tf.Tensor:
        if self.head:
            return self.head(states)
        return product(states * self.dim**-0.5, self.words, transpose=True)

    def pretrained_names(self) -> Names:
        return {
            "shared.weight": self.words,
            **({"lm_head": self.head} if self.head else {}),
            **under("encoder.", self.encoder.pretrained_names()),
            **under("decoder.", self.decoder.pretrained_names()),
        }
