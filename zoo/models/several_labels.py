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

# Factors on the rate and the forgetting of a label's own embeddings. A later label is usually the
# rarer: it has few positives to learn from, and an id needs more samples before it can be trusted.
_OF_FIRST_LABEL, _OF_LATER_LABELS = (1, 1), (10, 8)
_IN_OLDER_DEFAULTS = (3, 1)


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
        for label in range(len(self.schema.labels) if size else 0):
            faster, forgetting = _OF_LATER_LABELS if label else _OF_FIRST_LABEL
            if self.settings.defaults_version < 3:
                faster, forgetting = _IN_OLDER_DEFAULTS
            rule = dataclasses.replace(
                shared.optimizer, learning_rate=faster * shared.optimizer.learning_rate
            )
            parts.append(Part(own_part(label), size, rule, shared.init_scale, forgetting))
        return parts

    def as_it_was_then(self, checkpoint: Checkpoint) -> dict[str, Any]:
        older = super().as_it_was_then(checkpoint)
        return older | {"own": None} if older and not older["settings"].own_size else older

    def own_logits(self, features: Features) -> tf.Tensor:
        return self.wide(features) + self.own(features) if self.own else self.wide(features)
