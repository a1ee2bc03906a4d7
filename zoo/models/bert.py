"""Fine-tunes BERT (Devlin et al., 2019) on a text or a pair, with any ids and numbers beside it.

[CLS] text [SEP] second text [SEP] ─ encoder ─ the state of [CLS] ─┬─ head ──┬─ + ─ logits
ids and numbers ───────────────────────────────────────────────────┴─ tower ─┘
"""

from typing import Any

import tensorflow as tf
import tf_keras as keras

from zoo.core.errors import InputError, listed
from zoo.core.hub import Pretrained
from zoo.data.names import as_spelled
from zoo.data.pieces import Tokenizer
from zoo.data.schema import Schema
from zoo.data.targets import Tasks
from zoo.layers import MLP
from zoo.layers.encoders.bert import KINDS, BertEncoder
from zoo.layers.features import Features, name_axis
from zoo.models.encoding import EncoderModel
from zoo.models.settings import BertSettings
from zoo.solvers.settings import CoreSettings
from zoo.tasks.base import BaseTask

_TEXT_UNITS = 32  # What the tower gets of the text.
_BEST_BY = ("auc", "accuracy", "pearson")  # The loss rises again while these still improve.


class _FineTuned(BaseTask):
    patience = 3  # The rate falls until the last epoch, so that is often the best.


class Bert(EncoderModel):
    """Predicts a click, a number or a class from text. It needs the extra `text`.

    Args:
        schema: With `texts`, as `Schema.infer(..., text=...)` gives it.
        device: Where the dense part runs: `auto`, `cpu` or `gpu`.
        **settings: The model's flags, which `zoo bert train --help` lists.

    Example:
        schema = zoo.Schema.infer(reviews, "stars", text="review", task="regression")
        Bert(schema, encoder="sentence-transformers/all-MiniLM-L6-v2").fit(reviews)
    """

    Settings, task_class = BertSettings, _FineTuned
    label_counts = range(1, 100)

    def __init__(self, schema: Schema, *, device: str = "auto", **settings: Any) -> None:
        stored = settings.pop("_pretrained", None)
        self.pretrained = stored or Pretrained.find(BertSettings.from_dict(settings).encoder, KINDS)
        super().__init__(schema, device=device, **settings)
        self.encoder = BertEncoder(self.pretrained.config)
        self.tokenizer = Tokenizer(self.pretrained.tokenizer, self.schema, self.longest_text())
        dense, width = keras.layers.Dense, self.task.width
        self.head = dense(width, kernel_initializer=keras.initializers.RandomNormal(0, 0.02))
        if self.schema.features:
            self.narrow, self.deep = dense(_TEXT_UNITS), MLP(self.settings.hidden_units)
            self.deep_head = dense(width, use_bias=False)

    @classmethod
    def checked_schema(cls, schema: Schema, settings: CoreSettings, tasks: Tasks = None) -> Schema:
        given = tuple(as_spelled(name, schema.texts) for name in getattr(settings, "text", ()))
        if given and schema.texts and given != schema.texts:
            raise InputError(f"text: the schema has other `texts`, {listed(schema.texts)}")
        texts = schema.texts or given
        if not texts:
            raise InputError(
                "name the column of the text with --text, or with `Schema.infer`'s `text`"
            )
        return super().checked_schema(schema.replace(texts=texts), settings, tasks)

    def make_task(self) -> BaseTask:
        task = super().make_task()
        task.batching, task.scoring_batch_size = (
            task.batching._replace(tokenizer=self.tokenizer),
            32,
        )
        best = (f"val_{name}" for name in _BEST_BY if name in task.default_metrics())
        task.best_by = next(best, task.best_by) if len(self.schema.labels) == 1 else task.best_by
        return task

    def output_biases(self) -> list[tf.Variable]:
        return [self.head.bias]

    def usual_epochs(self, samples: int | None) -> int:
        """A small set needs enough steps too."""
        return 6 if samples and samples < 3000 else super().usual_epochs(samples)

    def call(self, features: Features) -> tf.Tensor:
        pieces = features.pieces_of_text
        text = self.encoder.dropout(self.encoder(pieces, pieces.offsets[:-1]))
        if not self.schema.features:
            return self.head(text)
        hidden = self.deep(tf.concat([features.concat(), self.narrow(text)], 1))
        columns = [*features.column_names, *(f"(text) {at}" for at in range(_TEXT_UNITS))]
        name_axis(self.deep.weights[0], 0, columns)
        return self.head(text) + self.deep_head(hidden)
