"""BiGRU-CRF (Huang et al., 2015; Jiao et al., 2018), which marks typed spans in text.

token, and token with the next ─ embeddings ─ GRUs both ways ─ a score for each tag ─ CRF
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf
import tf_keras as keras

from zoo.data.schema import Schema
from zoo.data.tagged import PAIRS, TOKENS
from zoo.layers import CRF, GRU
from zoo.layers.features import Features
from zoo.models.settings import TaggerSettings
from zoo.models.tagging import Tagging


class Tagger(Tagging):
    """`Tagger(zoo.Schema.infer("train.conll"))`; the settings are `zoo tagger`'s flags."""

    Settings = TaggerSettings

    def __init__(self, schema: Schema, *, device: str = "auto", **settings: Any) -> None:
        super().__init__(schema, device=device, **settings)
        chosen = self.settings
        # An unseen token embeds as zeros, so training shows some as such.
        self.hide = [keras.layers.Dropout(rate, (None, 1)) for rate in (0.05, chosen.dropout)]
        self.dropout = keras.layers.Dropout(chosen.dropout)
        self.grus = [[GRU(units), GRU(units, backwards=True)] for units in chosen.hidden_units]
        self.head = keras.layers.Dense(len(self.tags))
        self.crf = CRF(_may_follow(self.tags))

    def call(self, features: Features) -> tf.Tensor:
        lists = [features.history(name) for name in (TOKENS, PAIRS)]
        states = tf.concat([hide(one.keys) for hide, one in zip(self.hide, lists, strict=True)], 1)
        for both_ways in self.grus:
            states = self.dropout(states)
            states = tf.concat([gru(states, lists[0].offsets) for gru in both_ways], axis=1)
        return self.head(self.dropout(states))


def _may_follow(tags: Sequence[str]) -> np.ndarray:
    def fits(tag: str, following: str) -> bool:
        if tag[0] in "BI":
            return following[0] in "IE" and following[1:] == tag[1:]
        return following[0] not in "IE"

    return np.array([[fits(tag, following) for following in tags] for tag in tags])
