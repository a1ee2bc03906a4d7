"""The click-through models of feature interactions. Each is a sum of logits:

dnn        tower
wide_deep  tower + wide              Cheng et al., 2016
fm         wide + pairs              Rendle, 2010
deepfm     tower + wide + pairs      Guo et al., 2017
dcn_v2     tower + crosses           Wang et al., 2021 (the parallel form)
xdeepfm    tower + wide + CIN        Lian et al., 2018
autoint    tower + field attention   Song et al., 2019 (AutoInt+)
dlrm, masknet, finalmlp              a tower of their own, in zoo/layers
"""

import functools
from collections.abc import Callable
from typing import Any

import tensorflow as tf
import tf_keras as keras

from zoo.data.schema import Schema
from zoo.layers import MLP, CrossNetwork, FactorizationMachine, Wide
from zoo.layers.autoint import FieldAttention
from zoo.layers.cin import CompressedInteractions
from zoo.layers.dlrm import DLRM
from zoo.layers.features import Features, name_axis
from zoo.layers.finalmlp import FinalMLP
from zoo.layers.masknet import MaskNet
from zoo.layers.rocket import Rocket
from zoo.models.base import Model
from zoo.models.settings import DeepCTRSettings
from zoo.solvers.adapting import RARE_WITHOUT_TOWER, Adaptations

_WITH_WIDE = ("wide_deep", "fm", "deepfm", "xdeepfm")
_WITH_PAIRS = ("fm", "deepfm")
_TOWERS = {"dlrm": DLRM, "masknet": MaskNet, "finalmlp": FinalMLP}
_CROSSES: dict[str, Callable[[DeepCTRSettings], keras.layers.Layer]] = {
    "dcn_v2": lambda chosen: CrossNetwork(chosen.cross_layers, chosen.cross_rank),
    "xdeepfm": lambda chosen: CompressedInteractions([chosen.cin_units] * chosen.cross_layers),
    "autoint": lambda chosen: FieldAttention(chosen.cross_layers, chosen.heads),
}


class DeepCTR(Model):
    """DeepFM or one of its kin, chosen by `arch`, for a click, a number or a class.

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
        arch = chosen.arch
        super().__init__(schema, wide=arch in _WITH_WIDE, device=device, **settings)
        width = self.task.width
        self.wide = Wide() if arch in _WITH_WIDE else None
        self.pairs = FactorizationMachine(outputs=width) if arch in _WITH_PAIRS else None
        self.deep = self.crosses = self.cross_head = None
        if arch == "fm":
            self.solver.adapts = Adaptations(rare=RARE_WITHOUT_TOWER)
        else:
            mlp = functools.partial(MLP, dropout=chosen.dropout, batch_norm=chosen.batch_norm)
            tower = functools.partial(_TOWERS[arch], mlp=mlp) if arch in _TOWERS else mlp
            self.deep = Rocket(
                tower, width, chosen.hidden_units, chosen.light_units, chosen.hint_weight
            )
        if arch in _CROSSES:
            self.crosses = _CROSSES[arch](chosen)
            self.cross_head = keras.layers.Dense(width, use_bias=False)

    def call(self, features: Features) -> tf.Tensor:
        logits = [part(features) for part in (self.wide, self.pairs) if part]
        if self.crosses and self.cross_head:
            logits.append(self.cross_head(crossed := self.crosses(features)))
            if not isinstance(self.crosses, CompressedInteractions):  # Its columns are no inputs'.
                name_axis(self.cross_head.kernel, 0, features.column_names[: crossed.shape[1]])
        if self.deep:
            return self.deep(features, features.objective, logits)
        return tf.add_n(logits)
