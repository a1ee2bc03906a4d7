"""Progressive Layered Extraction (Tang et al., 2020). A level, with two tasks:

task 1's input ─ its experts ────┬─ mixed by its gate ─ its next input, or its tower ─ logit 1
shared input ─── shared experts ─┼─ all, mixed by the shared gate ─ the next shared input
task 2's input ─ its experts ────┴─ mixed by its gate ─ its next input, or its tower ─ logit 2

A task's gate mixes only its own experts and the shared ones, so no other task can drown its own.
"""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf
import tf_keras as keras

from zoo.data.schema import Schema
from zoo.layers import MLP, SharedDense
from zoo.layers.dense import Inputs
from zoo.layers.features import Features
from zoo.models.mmoe import mixed
from zoo.models.settings import PLESettings
from zoo.models.several_labels import SeveralLabels


class PLE(SeveralLabels):
    """Several labels at once, as `MMoE`, but each also has experts of its own.

    Args:
        schema: With two labels or more.
        device: Where the dense part runs: `auto`, `cpu` or `gpu`.
        **settings: The model's flags, which `zoo ple train --help` lists.

    Example:
        PLE(zoo.Schema.infer("log.csv", ["click", "like"]), levels=2).fit("log.csv")
    """

    Settings = PLESettings

    def __init__(self, schema: Schema, *, device: str = "auto", **settings: Any) -> None:
        super().__init__(schema, device=device, **settings)
        chosen = self.settings
        mlp = functools.partial(MLP, dropout=chosen.dropout, batch_norm=chosen.batch_norm)
        counts = [*[chosen.task_experts] * len(schema.labels), chosen.experts]
        self.levels = [
            Extraction(lambda: mlp(chosen.expert_units), counts, level + 1 == chosen.levels)
            for level in range(chosen.levels)
        ]
        self.towers = [mlp(chosen.hidden_units) for _ in schema.labels]
        self.heads = [keras.layers.Dense(head.width) for head in self.task.heads]
        self.add_own_parts()

    def call(self, features: Features) -> tf.Tensor:
        inputs = [features] * (len(self.towers) + 1)
        for level in self.levels:
            inputs = level(inputs)
        ends = zip(inputs, self.towers, self.heads, strict=True)
        return tf.concat([head(tower(own)) for own, tower, head in ends], 1) + self.own_logits(
            features
        )


class Extraction(keras.layers.Layer):
    """`counts` of experts, like its inputs and outputs, are the tasks' and then the shared one."""

    def __init__(self, expert: Callable[[], MLP], counts: Sequence[int], is_last: bool) -> None:
        super().__init__()
        self.experts = [[expert() for _ in range(count)] for count in counts]
        self.gates = [SharedDense(count + counts[-1]) for count in counts[:-1]]
        self.shared_gate = None if is_last else SharedDense(sum(counts))

    def call(self, inputs: Sequence[Inputs]) -> list[tf.Tensor]:
        pairs = zip(self.experts, inputs, strict=True)
        *own, shared = ([expert(one) for expert in some] for some, one in pairs)
        outputs = [mixed(own[i] + shared, gate(inputs[i])) for i, gate in enumerate(self.gates)]
        if self.shared_gate:
            outputs.append(mixed([*itertools.chain(*own), *shared], self.shared_gate(inputs[-1])))
        return outputs
