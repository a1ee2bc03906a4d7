"""BiGRU-CRF (Huang et al., 2015; Jiao et al., 2018), which marks typed spans in text.

token, and token with the next ─ embeddings ─ GRUs both ways ─ a score for each tag ─ CRF

With an encoder, each token's state is instead that of its first word piece in BERT.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import tensorflow as tf
import tf_keras as keras

from zoo.core.errors import InputError
from zoo.core.hub import Pretrained
from zoo.data.formats.tagged import PAIRS, TEXT, TOKENS
from zoo.data.pieces import TokenSplitter
from zoo.data.schema import Schema
from zoo.data.spans import tag_names
from zoo.data.targets import Tasks
from zoo.layers import CRF, GRU
from zoo.layers.encoders.bert import KINDS, BertEncoder
from zoo.layers.features import Features
from zoo.models.encoding import EncoderModel
from zoo.models.settings import TaggerSettings
from zoo.solvers.settings import CoreSettings
from zoo.tasks.tagging import OF_SPANS, Tagging, listed_spans


class Tagger(EncoderModel):
    """Finds the spans of each type in a text.

    Args:
        schema: As `Schema.infer` gives it for tagged sentences.
        device: Where the dense part runs: `auto`, `cpu` or `gpu`.
        **settings: The model's flags, which `zoo tagger train --help` lists.

    Example:
        Tagger(zoo.Schema.infer("train.conll")).fit("train.conll")
    """

    Settings = TaggerSettings
    task_class = Tagging
    tokenizer: TokenSplitter

    def __init__(self, schema: Schema, *, device: str = "auto", **settings: Any) -> None:
        stored, chosen = settings.pop("_pretrained", None), TaggerSettings.from_dict(settings)
        self.pretrained = stored or (
            Pretrained.find(chosen.encoder, KINDS) if chosen.encoder else None
        )
        super().__init__(schema, device=device, **settings)
        if self.pretrained:
            self.encoder = BertEncoder(self.pretrained.config)
            self.tokenizer = TokenSplitter(self.pretrained.tokenizer, self.schema)
            self._window = self.longest_text()
        else:
            # An unseen token embeds as zeros, so training shows some as such.
            self.hide = [keras.layers.Dropout(rate, (None, 1)) for rate in (0.05, chosen.dropout)]
            self.dropout = keras.layers.Dropout(chosen.dropout)
            self.grus = [[GRU(units), GRU(units, backwards=True)] for units in chosen.hidden_units]
        tags = tag_names(schema.entities)
        self.head = keras.layers.Dense(len(tags))
        self.crf = CRF(_may_follow(tags))

    @classmethod
    def checked_schema(cls, schema: Schema, settings: CoreSettings, tasks: Tasks = None) -> Schema:
        if not schema.takes_text:
            raise InputError("a tagger needs the schema that is inferred from tagged sentences")
        if settings.chosen_tasks or settings.regression_options or settings.negative_rate != 1:
            raise InputError("--task, --loss and --negative_rate are not for a tagger")
        if getattr(settings, "encoder", ""):
            return schema.replace(features=(), texts=[TEXT], pieces=True)
        if schema.texts:
            raise InputError("this schema is of a tagger with an --encoder; name that too")
        return schema

    def make_task(self) -> Tagging:
        return Tagging(self.schema, self.crf, self.tokenizer if self.pretrained else None)

    def call(self, features: Features) -> tf.Tensor:
        if self.pretrained:
            pieces = features.pieces_of_text
            firsts = tf.cast(tf.where(pieces.types == 1)[:, 0], tf.int32)
            states = self.encoder.in_windows(pieces, firsts, self.tokenizer.marks, self._window)
            return self.head(self.encoder.dropout(states))
        lists = [features.history(name) for name in (TOKENS, PAIRS)]
        states = tf.concat([hide(one.keys) for hide, one in zip(self.hide, lists, strict=True)], 1)
        for both_ways in self.grus:
            states = self.dropout(states)
            states = tf.concat([gru(states, lists[0].offsets) for gru in both_ways], axis=1)
        return self.head(self.dropout(states))

    def predict(  # type: ignore[override]
        self, x: object, batch_size: int | None = None, verbose: object = 0
    ) -> pd.DataFrame:
        """A row for each span: its text's `row`, `start` and `end` in characters, `type`, `span`.

        Args:
            x: A text, a list of them, a DataFrame with a column `text`, a Path or `zoo.Files`.
        """
        batches = self.predict_batches(x, batch_size)
        by_text = (some for _, outputs in batches for some in listed_spans(outputs))
        found = [{"row": row, **span} for row, spans in enumerate(by_text) for span in spans]
        return pd.DataFrame(found, columns=["row", *OF_SPANS])


def _may_follow(tags: Sequence[str]) -> np.ndarray:
    def fits(tag: str, following: str) -> bool:
        if tag[0] in "BI":
            return following[0] in "IE" and following[1:] == tag[1:]
        return following[0] not in "IE"

    return np.array([[fits(tag, following) for following in tags] for tag in tags])
