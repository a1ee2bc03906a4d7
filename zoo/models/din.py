"""The Deep Interest Network (Zhou et al., 2018).

history ──┐
          ├─ local activation ─ interest ─┬──────────────┐
candidate ┴───────────────────────────────┴─ product ────┼─ tower ─ logit
all the features but the histories ──────────────────────┘
"""

import functools
from typing import Any

import tensorflow as tf
import tf_keras as keras

from zoo.core.errors import InputError
from zoo.data.feature import MAIN
from zoo.data.schema import Schema
from zoo.layers import MLP, LocalActivation
from zoo.layers.features import Features
from zoo.layers.rocket import Rocket
from zoo.models.base import Model
from zoo.models.settings import DINSettings, HistorySettings


class DIN(Model):
    """Attends to the items of a user's history that are like the candidate.

    Args:
        schema: With one label, and a sequence that shares its vocabulary with an id feature,
            its candidate. The setting `history` can name the two.
        device: Where the dense part runs: `auto`, `cpu` or `gpu`.
        **settings: The model's flags, which `zoo din train --help` lists.

    Example:
        DIN(schema, history="seen_items:item").fit("train.csv")
    """

    Settings: type[HistorySettings] = DINSettings

    def __init__(self, schema: Schema, *, device: str = "auto", **settings: Any) -> None:
        chosen = self.Settings.from_dict(settings)
        for pair in chosen.history:
            schema = _paired(schema, *pair.rsplit(":", 1))
        histories, candidates = zip(*_histories(schema).items(), strict=True)
        table = schema[histories[0]].table
        for name in histories:
            schema = schema.with_feature(name, table="history" if table == MAIN else table)
        super().__init__(schema, device=device, **settings)

        self.candidates, self.histories = candidates, histories
        self.attention = self.make_attention()
        self.attended = histories[0] if self.attention else None
        options = {name: vars(chosen)[name] for name in ("activation", "dropout", "batch_norm")}
        units = chosen.hidden_units, chosen.light_units
        self.deep = Rocket(
            functools.partial(MLP, **options), self.task.width, *units, chosen.hint_weight
        )

    def make_attention(self) -> keras.layers.Layer | None:
        chosen = self.settings
        if not chosen.attention:
            return None
        return LocalActivation(
            chosen.attention_units, chosen.attention_activation, softmax=chosen.softmax
        )

    def call(self, features: Features) -> tf.Tensor:
        query = tf.concat([features[name] for name in self.candidates], axis=1)
        if self.attention:
            history = features.history(*self.histories)
            interest, weights = self.attention(query, history)
            features.notes.update(attention=weights, attended=history.sample_ids())
        else:
            interest = tf.concat([features[name] for name in self.histories], axis=1)
        inputs = [features.without(*self.histories), interest, interest * query]
        return self.deep(inputs, features.objective)


def _paired(schema: Schema, history: str, candidate: str) -> Schema:
    if not schema[history].is_list:
        raise InputError(
            f"no list was seen in {history!r}; give it `kind: sequence` and its `separator`"
        )
    schema = schema.with_feature(candidate, kind="id")
    vocabulary = schema[candidate].vocabulary_name
    return schema.with_feature(history, kind="sequence", vocabulary=vocabulary)


def _histories(schema: Schema) -> dict[str, str]:
    """Each history's candidate."""
    ids = {f.vocabulary_name: f.name for f in reversed(schema.features) if f.kind == "id"}
    sequences = [f for f in schema.features if f.kind == "sequence" and f.vocabulary_name in ids]
    if not sequences:
        raise InputError(
            "DIN needs a history and its candidate: name them with --history=HISTORY:CANDIDATE, "
            "or give a feature `kind: sequence` and the candidate's `vocabulary`"
        )
    return {feature.name: ids[feature.vocabulary_name] for feature in sequences}
