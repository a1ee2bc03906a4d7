"""What differs when a model's labels are spans: its data, loss, metrics, and what it predicts."""

import collections
import json
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import tensorflow as tf

from zoo.artifacts.saved_model import Signatures
from zoo.data.batch import Batch
from zoo.data.feature import Feature
from zoo.data.reader import Batching
from zoo.data.schema import Schema
from zoo.data.spans import spans_in, tag_names
from zoo.data.tagged import JOINT, PAIRS, TAGS, TEXT, TOKENS, open_tagged, open_texts
from zoo.data.tensors import encode_table
from zoo.data.tokens import split_text
from zoo.errors import InputError
from zoo.loop.loops import Logs
from zoo.loop.state import EpochTally
from zoo.models.base import Model

_OF_SPANS = ("start", "end", "type", "span")


class Tagging(Model):
    """A subclass has a `crf`, and its `call` scores each token for each of the `tags`."""

    best_by, patience, sample_name, scoring_batch = "val_f1", 5, "sentences", 512
    label_columns, score_names = (TAGS,), ("score", "spans")
    open_labelled, open_unlabelled = staticmethod(open_tagged), staticmethod(open_texts)
    batching = Batching(by_length=True)
    crf: Any

    @classmethod
    def check_schema(cls, schema: Schema) -> None:
        if not schema.entities:
            raise InputError("a tagger needs the schema that is inferred from tagged sentences")

    @property
    def tags(self) -> list[str]:
        return tag_names(self.schema.entities)

    def default_batch_size(self, samples: int | None) -> int:
        return int(np.clip((samples or 0) // 120, 16, 256))

    def default_epochs(self, samples: int | None) -> int:
        return int(np.clip(math.ceil(30_000 / (samples or 1)), 3, 30))

    def default_metrics(self) -> list[str]:
        return []

    def check_data(self, source: Any) -> None:
        if others := sorted({*source.entities} - {*self.schema.entities}):
            raise InputError(
                f"{source.name} has the types {', '.join(others)}, which this model lacks"
            )

    def diagnose(self, tally: EpochTally) -> str | None:
        return None

    def checked_logits(self, logits: tf.Tensor, batch: Batch, training: bool) -> tf.Tensor:
        return logits

    def summed_loss(self, batch: Batch, logits: tf.Tensor) -> tf.Tensor:
        given = tf.strings.split(batch.kept[:, -1], JOINT).values
        tags = tf.argmax(tf.boolean_mask(given, given != "")[:, None] == self.tags, 1, tf.int32)
        return -tf.reduce_sum(batch.weights * self.crf(logits, _offsets(batch), tags))

    def observe(self, batch: Batch, logits: tf.Tensor) -> dict[str, Any]:
        return {"samples": batch.size, "metrics": {}, "emissions": logits}

    def test_step(self, batch: Batch) -> dict[str, Any]:
        outputs = super().test_step(batch)
        return outputs | {"path": self.crf.viterbi(outputs["emissions"], _offsets(batch))}

    def evidence(self, batch: Batch, outputs: Mapping[str, Any]) -> collections.Counter:
        """Spans by type: the true ones, those found, and those found rightly."""
        paths = np.split(np.array(self.tags)[outputs["path"]], _offsets(batch)[1:-1])
        counts = collections.Counter[tuple[str, str]]()
        for path, given in zip(paths, batch.kept[:, -1].numpy(), strict=True):
            found, true = {*spans_in(path)}, {*spans_in(filter(None, given.decode().split(JOINT)))}
            for name, spans in (("true", true), ("found", found), ("right", true & found)):
                counts.update((name, kind) for span in spans for kind in ("", span.type))
        return counts

    def verdict(self, evidence: Sequence[collections.Counter]) -> Logs:
        counts, logs = sum(evidence, collections.Counter()), Logs()
        for kind in sorted({"", *(kind for _, kind in counts)}):
            right, found, true = (counts[name, kind] for name in ("right", "found", "true"))
            figures = {
                "precision": right / (found or 1),
                "recall": right / (true or 1),
                "f1": 2 * right / (found + true or 1),
            }
            logs |= {f"{kind}/{name}" if kind else name: one for name, one in figures.items()}
        return logs

    def prediction_inputs(self) -> tuple[Schema, Sequence[str]]:
        return Schema((Feature(TEXT),)), [TEXT]

    def predict_step(self, batch: Batch) -> dict[str, Any]:
        return self._tag(batch.kept[:, -1], lambda own: self._forward(own)[0])

    def signatures(self, forward: Callable[[Batch], tf.Tensor]) -> Signatures:
        def tag(inputs: Mapping[str, tf.Tensor]) -> dict[str, tf.Tensor]:
            found = self._tag(inputs[TEXT], forward).items()
            return {name: one if name == "score" else one.to_tensor() for name, one in found}

        return {"serving_default": (tag, {TEXT: tf.TensorSpec([None], tf.string)})}

    def _tag(self, texts: tf.Tensor, forward: Callable[[Batch], tf.Tensor]) -> dict[str, Any]:
        tokens = split_text(texts, self.schema.words, pieces=self.schema.pieces)
        spelled = tokens.by_their_text()
        is_last = tokens.rows != tf.pad(tokens.rows, [(0, 1)], constant_values=-1)[1:]
        following = tf.where(is_last, "", tf.pad(spelled.values, [(0, 1)], constant_values="")[1:])
        pairs = spelled.with_values(tf.strings.join([spelled.values, following], JOINT))
        columns = {TOKENS: spelled, PAIRS: pairs}
        batch = Batch.of(encode_table(columns, self.schema.flat_layout, self.schema.id_rule))
        emissions, offsets = forward(batch), _offsets(batch)
        path = self.crf.viterbi(emissions, offsets)

        def where(places: str) -> tf.Tensor:
            return tf.where(tf.gather([tag[0] in places for tag in self.tags], path))[:, 0]

        first, last = where("BS"), where("ES")
        types = tf.gather([tag[2:] for tag in self.tags], tf.gather(path, first))
        spans = (
            tokens.place(tokens.begins, first),
            tokens.place(tokens.ends, last),
            types,
            tokens.spelled(first, last),
        )
        return {
            name: tokens.by_text(one, first) for name, one in zip(_OF_SPANS, spans, strict=True)
        } | {"score": tf.exp(self.crf(emissions, offsets, path))}

    def predict(self, x: Any, batch_size: int | None = None, verbose: Any = 0) -> pd.DataFrame:  # type: ignore[override]
        """A row for each span: its text's `row`, `start` and `end` in characters, `type`, `span`.

        `x` is a text, a list of them, a DataFrame with a column `text`, a Path or `zoo.Files`.
        """
        by_text = (
            some for _, outputs in self.predict_batches(x, batch_size) for some in _spans(outputs)
        )
        found = [{"row": row, **span} for row, spans in enumerate(by_text) for span in spans]
        return pd.DataFrame(found, columns=["row", *_OF_SPANS])

    def score_columns(self, outputs: Mapping[str, Any]) -> list[list[bytes]]:
        spans = [json.dumps(some, ensure_ascii=False).encode() for some in _spans(outputs)]
        return [[b"%.8g" % score for score in outputs["score"].numpy().tolist()], spans]


def _offsets(batch: Batch) -> tf.Tensor:
    return batch.tables[0].lists.offsets[: batch.size + 1]


def _spans(outputs: Mapping[str, Any]) -> list[list[dict[str, Any]]]:
    def plain(value: Any) -> Any:
        return value.decode() if isinstance(value, bytes) else value

    by_text = zip(*(outputs[name].to_list() for name in _OF_SPANS), strict=True)
    return [
        [dict(zip(_OF_SPANS, map(plain, span), strict=True)) for span in zip(*text, strict=True)]
        for text in by_text
    ]
