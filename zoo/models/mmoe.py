"""The Multi-gate Mixture-of-Experts (Ma et al., 2018).

            ┌─ experts ─┬─ mixed by task 1's gate ─ tower ─ logit 1
embeddings ─┤           └─ mixed by task 2's gate ─ tower ─ logit 2 ...
            └─ gates
"""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf
import tf_keras as keras

from zoo.data.schema import Schema
from zoo.layers import MLP, SharedDense
from zoo.layers.features import Features
from zoo.models.settings import MMoESettings
from zoo.models.several_labels import SeveralLabels


class MMoE(SeveralLabels):
    """Several labels at once. Each may have a task of its own.

    Args:
        schema: With two labels or more.
        device: Where the dense part runs: `auto`, `cpu` or `gpu`.
        **settings: The model's flags, which `zoo mmoe train --help` lists.

    Example:
        schema = zoo.Schema.infer("log.csv", ["click", "seconds"], task={"seconds": "regression"})
        MMoE(schema, experts=8).fit("log.csv")
    """

    Settings = MMoESettings

    def __init__(self, schema: Schema, *, device: str = "auto", **settings: Any) -> None:
        super().__init__(schema, device=device, **settings)
        chosen = self.settings
        options = {"dropout": chosen.dropout, "batch_norm": chosen.batch_norm}
        self.experts = [MLP(chosen.expert_units, **options) for _ in range(chosen.experts)]
        self.gates = [SharedDense(chosen.experts) for _ in schema.labels]
        self.towers = [MLP(chosen.hidden_units, **options) for _ in schema.labels]
        self.heads = [keras.layers.Dense(head.width) for head in self.task.heads]
        self.add_own_parts()

    def call(self, features: Features) -> tf.Tensor:
        experts = [expert(features) for expert in self.experts]
        ends = zip(self.gates, self.towers, self.heads, strict=True)
        logits = [head(tower(mixed(experts, gate(features)))) for gate, tower, head in ends]
        return tf.concat(logits, axis=1) + self.own_logits(features)


def mixed(experts: Sequence[tf.Tensor], gate: tf.Tensor) -> tf.Tensor:
    """The experts' outputs, weighted by the softmax of a gate's logits."""
    shares = tf.split(tf.nn.softmax(gate), len(experts), axis=1)
    return tf.add_n(list(map(tf.multiply, shares, experts)))
