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
from zoo.models.adapting import RARE_WITHOUT_TOWER, Adaptations
from zoo.models.rocket import Rocket
from zoo.models.settings import DeepCTRSettings

_PARTS = {
    "dnn": {"tower"},
    "wide_deep": {"tower", "wide"},
    "fm": {"wide", "pairs"},
    "deepfm": {"tower", "wide", "pairs"},
    "dcn_v2": {"tower", "crosses"},
}


class DeepCTR(Rocket):
    """`DeepCTR(schema, arch="dcn_v2", embed_size=8)`; the settings are `zoo deepctr`'s flags."""

    Settings = DeepCTRSettings

    def __init__(self, schema: Schema, *, device: str = "auto", **settings: Any) -> None:
        chosen = DeepCTRSettings.from_dict(settings)
        parts = _PARTS[chosen.arch]
        super().__init__(schema, wide="wide" in parts, device=device, **settings)
        self.wide = Wide() if "wide" in parts else None
        self.pairs = FactorizationMachine() if "pairs" in parts else None
        self.tower = self.head = self.crosses = self.cross_head = None
        if "tower" in parts:
            self.make_towers(
                functools.partial(MLP, dropout=chosen.dropout, batch_norm=chosen.batch_norm)
            )
        if "crosses" in parts:
            self.crosses = CrossNetwork(chosen.cross_layers, chosen.cross_rank)
            self.cross_head = keras.layers.Dense(1, use_bias=False)

    @property
    def adapts(self) -> Adaptations:
        return Adaptations() if self.head else Adaptations(rare=RARE_WITHOUT_TOWER)

    def call(self, features: Features, training: bool = False) -> tf.Tensor:
        logits = [part(features) for part in (self.wide, self.pairs) if part]
        if self.head:
            logits.append(self.towers(features, training))
        if self.crosses and self.cross_head:
            logits.append(self.cross_head(self.crosses(features)))
            name_axis(self.cross_head.kernel, 0, features.column_names)
        return functools.reduce(tf.add, logits)
