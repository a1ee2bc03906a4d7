"""Rocket Launching (Zhou et al., 2018), for a model that ends in a tower.

          ┌─ the tower, as a booster ─ logit ─ loss
the rest ─┤                              │ hint
          └─ a light tower ─────────── logit ─ loss

Only the light tower scores, and only it is exported.
"""

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf
import tf_keras as keras

from zoo.data.batch import Batch
from zoo.models.base import Model


class Rocket(Model):
    def __init__(self, *arguments: Any, **settings: Any) -> None:
        super().__init__(*arguments, **settings)
        self.light: Any = None  # Keras would not train a layer that hides a class's attribute.

    def make_towers(self, make: Callable[[Sequence[int]], keras.layers.Layer]) -> None:
        self.tower, self.head = make(self.settings.hidden_units), keras.layers.Dense(1)
        if self.settings.light_units:
            self.light, self.light_head = make(self.settings.light_units), keras.layers.Dense(1)

    def towers(self, inputs: Any, training: bool) -> tf.Tensor:
        """The logit. While a light tower trains, the booster's stands beside its own."""
        if self.light is None:
            return self.head(self.tower(inputs))
        light = self.light_head(self.light(inputs))
        if training or not self.head.built:
            booster = self.head(self.tower(inputs))
        return tf.concat([light, booster], axis=1) if training else light

    def output_biases(self) -> list[tf.Variable]:
        heads = [self.head, *([self.light_head] if self.light else [])]
        return super().output_biases() or [head.bias for head in heads]

    def logit_width(self, training: bool) -> int:
        return 2 if training and self.light else 1

    def judge(self, batch: Batch, logits: tf.Tensor) -> dict[str, Any]:
        if logits.shape[1] == 1:
            return super().judge(batch, logits)
        light, booster = tf.split(logits, 2, axis=1)
        gaps = tf.square(light - tf.stop_gradient(booster))[:, 0]  # The booster takes no hint.
        added = self.summed_loss(batch, booster) + self.settings.hint_weight * tf.reduce_sum(
            gaps * batch.weights
        )
        outputs = super().judge(batch, light)
        return outputs | {
            "objective": outputs["loss"] + added / tf.cast(tf.maximum(batch.size, 1), tf.float32)
        }

    def served_weights(self) -> list[tf.Variable]:
        named = self.named_weights().items()
        return [
            one for name, one in named if not (self.light and name.startswith(("tower/", "head/")))
        ]
