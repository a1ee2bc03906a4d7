"""The Entire Space Multi-Task Model (Ma et al., 2018).

            ┌─ tower ─ P(click) ───────────┬──────────────────── loss on the click
embeddings ─┤                              * ─ P(conversion) ─── loss on the conversion
            └─ tower ─ P(conversion | click)

Both losses are over all impressions, so the second tower also learns about those never clicked.
"""

from typing import Any

import numpy as np
import tensorflow as tf
import tf_keras as keras

from zoo.data.batch import Batch
from zoo.data.schema import Schema
from zoo.layers import MLP, Wide
from zoo.layers.features import Features
from zoo.models.base import Model
from zoo.models.settings import ESMMSettings


class ESMM(Model):
    """`ESMM(schema)`, whose labels are the click and then the conversion."""

    Settings = ESMMSettings
    label_counts = range(2, 3)

    def __init__(self, schema: Schema, *, device: str = "auto", **settings: Any) -> None:
        super().__init__(schema, wide=True, device=device, **settings)
        chosen = self.settings
        options = {"dropout": chosen.dropout, "batch_norm": chosen.batch_norm}
        self.towers = [MLP(chosen.hidden_units, **options) for _ in range(2)]
        self.heads = [keras.layers.Dense(1) for _ in range(2)]
        self.wide = Wide()

    @property
    def tasks(self) -> tuple[str, ...]:
        click, conversion = self.schema.labels
        return click, conversion, f"{conversion}_given_{click}"

    def call(self, features: Features) -> tf.Tensor:
        deep = [head(tower(features)) for tower, head in zip(self.towers, self.heads, strict=True)]
        click, given_click = tf.split(tf.concat(deep, axis=1) + self.wide(features), 2, axis=1)
        # The logit of sigmoid(a) sigmoid(b) is -log(e^-a + e^-b + e^-(a + b)).
        both = -tf.reduce_logsumexp(tf.stack([-click, -given_click, -click - given_click]), axis=0)
        return tf.concat([click, both, given_click], axis=1)

    def base_rates(self, labels: np.ndarray, weights: np.ndarray) -> np.ndarray:
        click, both = super().base_rates(np.logical_and.accumulate(labels, axis=1), weights)
        return np.array([click, both / (click or 1)])

    def targets(self, batch: Batch) -> tuple[tf.Tensor, tf.Tensor]:
        """A conversion counts only after a click."""
        click, conversion = tf.unstack(batch.labels, axis=1)
        labels = [click, click * conversion, click * conversion]
        weights = [batch.weights, batch.weights, batch.weights * click]
        return tf.stack(labels, axis=1), tf.stack(weights, axis=1)
