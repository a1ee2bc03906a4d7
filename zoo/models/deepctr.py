"""The classic click-through models. Each is a sum of logits:

dnn        tower
wide_deep  tower + wide            Cheng et al., 2016
fm         wide + pairs            Rendle, 2010
deepfm     tower + wide + pairs    Guo et al., 2017
dcn_v2     tower + crosses         Wang et al., 2021 (the parallel form)
"""

import functools
from typing import Any

import tensorflow as tf
import tf_keras as keras

from zoo.data.schema import Schema
from zoo.layers import MLP, CrossNetwork, FactorizationMachine, Wide
from zoo.layers.features import Features, name_axis
from zoo.layers.rocket import Rocket
from zoo.models.base import Model
from zoo.models.settings import DeepCTRSettings
from zoo.solvers.adapting import RARE_WITHOUT_TOWER, Adaptations

_PARTS = {
    "dnn": {"tower"},
    "wide_deep": {"tower", "wide"},
    "fm": {"wide", "pairs"},
    "deepfm": {"tower", "wide", "pairs"},
    "dcn_v2": {"tower", "crosses"},
}


class DeepCTR(Model):
    """DNN, Wide & Deep, FM, DeepFM or DCN V2, for a click, a number or a class.

    Args:
        schema: With one label.
        device: Where the dense part runs: `auto`, `cpu` or `gpu`.
        **settings: The model's flags, which `zoo deepctr train --help` lists.

    Example:
        DeepCTR(schema, arch="dcn_v2", embed_size=8).fit("train.csv")
    """

    Settings = DeepCTRSettings

    def __init__(self, schema: Schema, *, device: str = "auto", **settings: Any) -> None:
        chosen = DeepCTRSettings.from_dict(settings)
        parts = _PARTS[chosen.arch]
        super().__init__(schema, wide="wide" in parts, device=device, **settings)
        width = self.task.width
        self.wide = Wide() if "wide" in parts else None
        self.pairs = FactorizationMachine(outputs=width) if "pairs" in parts else None
        self.deep = self.crosses = self.cross_head = None
        if "tower" in parts:
            mlp = functools.partial(MLP, dropout=chosen.dropout, batch_norm=chosen.batch_norm)
            self.deep = Rocket(
                mlp, width, chosen.hidden_units, chosen.light_units, chosen.hint_weight
            )
        else:
            self.solver.adapts = Adaptations(rare=RARE_WITHOUT_TOWER)
        if "crosses" in parts:
            self.crosses = CrossNetwork(chosen.cross_layers, chosen.cross_rank)
            self.cross_head = keras.layers.Dense(width, use_bias=False)

    def call(self, features: Features) -> tf.Tensor:
        logits = [part(features) for part in (self.wide, self.pairs) if part]
        if self.crosses and self.cross_head:
            logits.append(self.cross_head(self.crosses(features)))
            name_axis(self.cross_head.kernel, 0, features.column_names)
        if self.deep:
            return self.deep(features, features.objective, logits)
        return tf.add_n(logits)
