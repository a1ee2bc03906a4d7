"""The Multi-gate Mixture-of-Experts (Ma et al., 2018).

            ┌─ experts ─┬─ mixed by task 1's gate ─ tower ─ logit 1
embeddings ─┤           └─ mixed by task 2's gate ─ tower ─ logit 2 ...
            └─ gates
"""

from typing import Any

import tensorflow as tf
import tf_keras as keras

from zoo.data.schema import Schema
from zoo.layers import MLP, SharedDense, Wide
from zoo.layers.features import Features
from zoo.models.base import Model
from zoo.models.settings import MMoESettings
from zoo.tasks.multitask import MultiTask


class MMoE(Model):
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
    label_counts = range(2, 100)
    task: MultiTask

    def __init__(self, schema: Schema, *, device: str = "auto", **settings: Any) -> None:
        super().__init__(schema, wide=True, device=device, **settings)
        chosen = self.settings
        options = {"dropout": chosen.dropout, "batch_norm": chosen.batch_norm}
        self.experts = [MLP(chosen.expert_units, **options) for _ in range(chosen.experts)]
        self.gates = [SharedDense(chosen.experts) for _ in schema.labels]
        self.towers = [MLP(chosen.hidden_units, **options) for _ in schema.labels]
        self.heads = [keras.layers.Dense(head.width) for head in self.task.heads]
        self.wide = Wide()

    def call(self, features: Features) -> tf.Tensor:
        experts, logits = [expert(features) for expert in self.experts], []
        for gate, tower, head in zip(self.gates, self.towers, self.heads, strict=True):
            shares = tf.split(tf.nn.softmax(gate(features)), len(experts), axis=1)
            logits.append(head(tower(tf.add_n(list(map(tf.multiply, shares, experts))))))
        return tf.concat(logits, axis=1) + self.wide(features)
