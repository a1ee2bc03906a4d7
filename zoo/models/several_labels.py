"""What ESMM, MMoE and PLE share: to each label's logits, they add a part that is its alone."""

import dataclasses
from typing import Any

import tensorflow as tf

from zoo.artifacts.checkpoint import Checkpoint
from zoo.data.schema import Schema
from zoo.embedding.blocks import EMBEDDING
from zoo.embedding.table import Part
from zoo.layers import Wide
from zoo.layers.features import Features
from zoo.layers.own_towers import OwnTowers, own_part
from zoo.models.base import Model
from zoo.tasks.multitask import MultiTask

_OWN_RATE_FACTOR = 3  # A rare label has few positives to learn from.


class SeveralLabels(Model):
    label_counts = range(2, 100)
    task: MultiTask
    own: OwnTowers | None

    def __init__(self, schema: Schema, *, device: str = "auto", **settings: Any) -> None:
        super().__init__(schema, wide=True, device=device, **settings)

    def add_own_parts(self) -> None:
        """Last in `__init__`: a checkpoint has the optimizer's state in the layers' order."""
        self.wide = Wide()
        widths = [head.width for head in self.task.heads[: len(self.schema.labels)]]
        self.own = OwnTowers(widths) if self.settings.own_size else None

    def row_parts(self, dim: int, wide: bool) -> list[Part]:
        parts, size = super().row_parts(dim, wide), self.settings.own_size
        shared = next(part for part in parts if part.name == EMBEDDING)
        rule = shared.optimizer
        rule = dataclasses.replace(rule, learning_rate=_OWN_RATE_FACTOR * rule.learning_rate)
        labels = range(len(self.schema.labels) if size else 0)
        return [*parts, *(Part(own_part(i), size, rule, shared.init_scale) for i in labels)]

    def as_it_was_then(self, checkpoint: Checkpoint) -> dict[str, Any]:
        older = super().as_it_was_then(checkpoint)
        return older | {"own": None} if older and not older["settings"].own_size else older

    def own_logits(self, features: Features) -> tf.Tensor:
        return self.wide(features) + self.own(features) if self.own else self.wide(features)
