"""The Entire Space Multi-Task Model (Ma et al., 2018).

            ┌─ tower ─ P(click) ───────────┬──────────────────── loss on the click
embeddings ─┤                              * ─ P(conversion) ─── loss on the conversion
            └─ tower ─ P(conversion | click)

Both losses are over all impressions, so the second tower also learns about those never clicked.
"""

from typing import Any

import tensorflow as tf
import tf_keras as keras

from zoo.data.schema import Schema
from zoo.layers import MLP
from zoo.layers.features import Features
from zoo.models.settings import ESMMSettings
from zoo.models.several_labels import SeveralLabels
from zoo.tasks.multitask import EntireSpace


class ESMM(SeveralLabels):
    """Gives three probabilities: of a click, of a conversion, and of a conversion given a click.

    Args:
        schema: Its labels are the click and then the conversion.
        device: Where the dense part runs: `auto`, `cpu` or `gpu`.
        **settings: The model's flags, which `zoo esmm train --help` lists.

    Example:
        ESMM(zoo.Schema.infer("log.csv", ["click", "buy"])).fit("log.csv")
    """

    Settings = ESMMSettings
    label_counts = range(2, 3)
    takes_any_task = False

    def __init__(self, schema: Schema, *, device: str = "auto", **settings: Any) -> None:
        super().__init__(schema, device=device, **settings)
        chosen = self.settings
        options = {"dropout": chosen.dropout, "batch_norm": chosen.batch_norm}
        self.towers = [MLP(chosen.hidden_units, **options) for _ in range(2)]
        self.heads = [keras.layers.Dense(1) for _ in range(2)]
        self.add_own_parts()

    def make_task(self) -> EntireSpace:
        return EntireSpace(self.schema)

    def call(self, features: Features) -> tf.Tensor:
        deep = [head(tower(features)) for tower, head in zip(self.towers, self.heads, strict=True)]
        return tf.concat(deep, axis=1) + self.own_logits(features)
