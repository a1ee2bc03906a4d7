"""Rocket Launching (Zhou et al., 2018), for a model that ends in a tower.

          ┌─ the tower, as a booster ─ logits ─ loss
the rest ─┤                              │ hint
          └─ a light tower ─────────── logits ─ loss

Only the light tower scores, and only it is exported. Without one, this is a plain tower.
"""

from collections.abc import Callable, Sequence

import tensorflow as tf
import tf_keras as keras

from zoo.layers.features import Objective


class Rocket(keras.layers.Layer):
    def __init__(
        self,
        make_tower: Callable[[Sequence[int]], keras.layers.Layer],
        width: int,
        units: Sequence[int],
        light_units: Sequence[int],
        hint_weight: float,
    ) -> None:
        super().__init__()
        self.tower, self.head = make_tower(units), keras.layers.Dense(width)
        self.light = make_tower(light_units) if light_units else None
        self.light_head = keras.layers.Dense(width) if light_units else None
        self.hint_weight = hint_weight

    def call(
        self, inputs: object, objective: Objective | None, rest: Sequence[tf.Tensor] = ()
    ) -> tf.Tensor:
        """`rest` are the logits of the model's other parts, which both towers add to."""
        if not (self.light and self.light_head):
            return sum(rest, self.head(self.tower(inputs)))
        light = sum(rest, self.light_head(self.light(inputs)))
        if objective or not self.head.built:
            booster = sum(rest, self.head(self.tower(inputs)))
        if objective:
            gaps = tf.square(light - tf.stop_gradient(booster))  # The booster takes no hint.
            hint = self.hint_weight * tf.reduce_sum(gaps * objective.weights[:, None])
            objective.added.append(objective.summed_loss(booster) + hint)
        return light

    @property
    def output_biases(self) -> list[tf.Variable]:
        return [head.bias for head in (self.head, self.light_head) if head]

    @property
    def unserved_weights(self) -> list[tf.Variable]:
        return [*self.tower.weights, *self.head.weights] if self.light else []
