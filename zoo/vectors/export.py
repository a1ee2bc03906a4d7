"""Skip-gram's SavedModel, of stock TensorFlow ops."""

from collections.abc import Mapping

import numpy as np
import tensorflow as tf

from zoo.artifacts.saved_model import write_saved_model
from zoo.core.files import PathLike
from zoo.data.schema import Schema
from zoo.ops.ids import WORD_RULE, text_to_ids
from zoo.vectors.lexicon import Lexicon, folded
from zoo.vectors.neighbours import unit_length

Tensors = Mapping[str, tf.Tensor]


class _Served(tf.Module):
    def __init__(
        self, lexicon: Lexicon, vectors: np.ndarray, outputs: np.ndarray | None, lowercase: bool
    ) -> None:
        super().__init__()

        def stored(values: np.ndarray, dtype: tf.DType | None = None) -> tf.Variable:
            return tf.Variable(values, trainable=False, dtype=dtype)

        order = np.argsort(lexicon.ids)
        self._lowercase = lowercase
        self.sorted_ids, self.places = stored(lexicon.ids[order]), stored(order)
        self.lengths = stored(np.sqrt(np.einsum("ij,ij->i", vectors, vectors)))
        self.units = stored(unit_length(vectors))
        self.outputs = None if outputs is None else stored(outputs)
        self.tokens = stored(lexicon.tokens, tf.string)
        self.type_names = stored(lexicon.types.categories.to_numpy(object), tf.string)
        self.types = stored(lexicon.types.codes.astype(np.int32))

    def _find(self, tokens: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        """Their places, whether those are theirs, and their vectors at length 1, or zeros."""
        ids = text_to_ids(folded(tokens, self._lowercase), WORD_RULE)
        sorted_ids = self.sorted_ids.read_value()
        at = tf.minimum(tf.searchsorted(sorted_ids[None], ids[None])[0], tf.size(sorted_ids) - 1)
        places, known = tf.gather(self.places.read_value(), at), tf.gather(sorted_ids, at) == ids
        units = tf.where(known[:, None], tf.gather(self.units.read_value(), places), 0.0)
        return places, known, units

    def score(self, inputs: Tensors) -> Tensors:
        one, other = (self._find(inputs[name])[2] for name in ("token", "context"))
        return {"score": tf.reduce_sum(one * other, axis=1)}

    def embed(self, inputs: Tensors) -> Tensors:
        places, known, units = self._find(inputs["token"])
        lengths = tf.gather(self.lengths.read_value(), places)
        return {"vector": units * lengths[:, None], "known": known}

    def top_k(self, inputs: Tensors) -> Tensors:
        """`k` and `type` are scalars, or have an entry for each token."""
        places, known, units = self._find(inputs["token"])
        count, ks = self.units.shape[0], tf.reshape(inputs["k"], [-1, 1])
        wanted = tf.reshape(folded(inputs["type"], self._lowercase), [-1, 1])
        fits = (self.type_names.read_value() == wanted) | (wanted == "")
        fits = tf.gather(fits, self.types.read_value(), axis=1)
        is_own = tf.range(count, dtype=tf.int64) == places[:, None]
        scores = tf.matmul(units, self.units.read_value(), transpose_b=True)
        if self.outputs is not None:
            with_bias = tf.pad(self.embed(inputs)["vector"], [(0, 0), (0, 1)], constant_values=1)
            logits = tf.matmul(with_bias, self.outputs.read_value(), transpose_b=True)
            probabilities = tf.nn.softmax(tf.where(fits, logits, tf.float32.min))
            scores = tf.where(tf.reduce_any(fits & is_own, 1, keepdims=True), scores, probabilities)
        most = tf.minimum(tf.reduce_max(tf.pad(ks, [(0, 1), (0, 0)])), count)
        scores, best = tf.math.top_k(tf.where(fits & known[:, None] & ~is_own, scores, -2.0), most)
        scores = tf.where(tf.range(most) < ks, scores, -2.0)
        tokens = tf.where(scores > -2, tf.gather(self.tokens.read_value(), best), "")
        return {"tokens": tokens, "scores": scores}


def export_vectors(
    path: PathLike,
    schema: Schema,
    lexicon: Lexicon,
    vectors: np.ndarray,
    outputs: np.ndarray | None,
    lowercase: bool,
) -> None:
    served, text = _Served(lexicon, vectors, outputs, lowercase), tf.TensorSpec([None], tf.string)
    options = {"k": tf.TensorSpec([], tf.int32), "type": tf.TensorSpec([], tf.string)}
    signatures = {
        "serving_default": (served.score, {"token": text, "context": text}),
        "embed": (served.embed, {"token": text}),
        "top_k": (served.top_k, {"token": text} | options),
        "similar": (
            served.top_k,
            {"token": text, "k": tf.TensorSpec([None], tf.int32), "type": text},
        ),
    }
    write_saved_model(path, served, signatures, schema)
