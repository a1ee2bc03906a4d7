"""Typed spans in text, from a score for each token and tag."""

import collections
import json
import math
from collections.abc import Mapping, Sequence

import numpy as np
import tensorflow as tf

from zoo.artifacts.saved_model import Signatures
from zoo.core.errors import InputError
from zoo.core.settings import Json
from zoo.data.batch import Batch, Pieces
from zoo.data.feature import Feature
from zoo.data.formats.tagged import JOINT, PAIRS, TAGS, TEXT, TOKENS, TaggedSource
from zoo.data.pieces import PADDED, Tokenizer, unpadded
from zoo.data.reader import Batching
from zoo.data.schema import Schema
from zoo.data.sentence_inputs import open_tagged, open_texts
from zoo.data.source import Source
from zoo.data.spans import spans_in, tag_names
from zoo.data.tensors import checked, encode_table
from zoo.data.tokens import Tokens, split_text
from zoo.layers import CRF
from zoo.tasks.base import BaseTask, Forward, Outputs
from zoo.tasks.scored import Logs

OF_SPANS = ("start", "end", "type", "span")


class Tagging(BaseTask):
    """The logits are [tokens, tags], for all of a batch's tokens end to end."""

    best_by, patience, sample_name, scoring_batch_size = "val_f1", 5, "sentences", 512
    open_labelled = staticmethod(open_tagged)
    open_unlabelled = staticmethod(open_texts)
    batching = Batching(by_length=True, text=TAGS)

    def __init__(self, schema: Schema, crf: CRF, tokenizer: Tokenizer | None = None) -> None:
        self.schema, self.crf, self.tags = schema, crf, tag_names(schema.entities)
        if tokenizer:
            self.batching, self.scoring_batch_size = Batching(text=TAGS, tokenizer=tokenizer), 32

    def default_batch_size(self, samples: int | None) -> int:
        return int(np.clip((samples or 0) // 120, 16, 256))

    def default_epochs(self, samples: int | None) -> int:
        return int(np.clip(math.ceil(30_000 / (samples or 1)), 3, 30))

    def check_data(self, source: Source) -> None:
        assert isinstance(source, TaggedSource)
        if others := sorted({*source.entities} - {*self.schema.entities}):
            raise InputError(
                f"{source.name} has the types {', '.join(others)}, which this model lacks"
            )

    def checked_logits(self, logits: tf.Tensor, samples: tf.Tensor) -> tf.Tensor:
        return logits

    def summed_loss(self, batch: Batch, logits: tf.Tensor) -> tf.Tensor:
        given = tf.strings.split(batch.text, JOINT).values
        tags = tf.argmax(tf.boolean_mask(given, given != "")[:, None] == self.tags, 1, tf.int32)
        return -tf.reduce_sum(batch.weights * self.crf(logits, _offsets(batch), tags))

    def observe(self, batch: Batch, logits: tf.Tensor) -> Sequence[tf.Tensor]:
        return [self.crf.viterbi(logits, _offsets(batch))]

    def collect(self, batch: Batch, observed: Sequence[tf.Tensor]) -> collections.Counter:
        """Spans by type: the true ones, those found, and those found rightly."""
        paths = np.split(np.array(self.tags)[observed[0]], _offsets(batch)[1:-1])
        counts = collections.Counter[tuple[str, str]]()
        for path, given in zip(paths, np.asarray(batch.text), strict=True):
            found, true = {*spans_in(path)}, {*spans_in(filter(None, given.decode().split(JOINT)))}
            for name, spans in (("true", true), ("found", found), ("right", true & found)):
                counts.update((name, kind) for span in spans for kind in ("", span.type))
        return counts

    def evaluate(self, collected: Sequence[collections.Counter], names: Sequence[str]) -> Logs:
        counts, logs = sum(collected, collections.Counter()), Logs()
        for kind in sorted({"", *(kind for _, kind in counts)}):
            right, found, true = (counts[name, kind] for name in ("right", "found", "true"))
            figures = {
                "precision": right / (found or 1),
                "recall": right / (true or 1),
                "f1": 2 * right / (found + true or 1),
            }
            logs |= {f"{kind}/{name}" if kind else name: one for name, one in figures.items()}
        return logs

    @property
    def output_names(self) -> Sequence[str]:
        return ["score", "spans"]

    @property
    def array_names(self) -> Sequence[str]:
        return ["score"]

    def prediction_inputs(self) -> tuple[Schema, Batching]:
        schema = Schema((Feature(TEXT),), texts=self.schema.texts)
        return schema, Batching(text=TEXT, tokenizer=self.batching.tokenizer)

    def predict(self, batch: Batch, forward: Forward) -> Outputs:
        return self._tag(batch.text, batch.pieces, forward)

    def output_cells(self, outputs: Outputs, name: str) -> list[bytes]:
        if name != "spans":
            return super().output_cells(outputs, name)
        return [json.dumps(some, ensure_ascii=False).encode() for some in listed_spans(outputs)]

    def signatures(self, forward: Forward) -> Signatures:
        def tag(inputs: Mapping[str, tf.Tensor]) -> dict[str, tf.Tensor]:
            pieces = unpadded(inputs) if self.schema.texts else None
            found = self._tag(inputs[TEXT], pieces, forward).items()
            return {name: one if name == "score" else one.to_tensor() for name, one in found}

        specs = {TEXT: tf.TensorSpec([None], tf.string)} | (PADDED if self.schema.texts else {})
        return {"serving_default": (tag, specs)}

    def _batch_of(self, tokens: Tokens, pieces: Pieces | None) -> Batch:
        spelled = tokens.by_their_text()
        if pieces:
            batch = Batch.blank(self.schema, tf.size(pieces.offsets) - 1)._replace(pieces=pieces)
            fits = tf.cast(spelled.row_splits, tf.int32) == _offsets(batch)
            cause = "it needs a 1 for each of the text's tokens"
            types = checked(pieces.types, fits, "token_type_ids", cause)
            return batch._replace(pieces=pieces._replace(types=types))
        is_last = tokens.rows != tf.pad(tokens.rows, [(0, 1)], constant_values=-1)[1:]
        following = tf.where(is_last, "", tf.pad(spelled.values, [(0, 1)], constant_values="")[1:])
        pairs = spelled.with_values(tf.strings.join([spelled.values, following], JOINT))
        columns = {TOKENS: spelled, PAIRS: pairs}
        return Batch.of(encode_table(columns, self.schema.flat_layout, self.schema.id_rule))

    def _tag(self, texts: tf.Tensor, pieces: Pieces | None, forward: Forward) -> Outputs:
        tokens = split_text(texts, self.schema.words, pieces=self.schema.pieces)
        batch = self._batch_of(tokens, pieces)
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
            name: tokens.by_text(one, first) for name, one in zip(OF_SPANS, spans, strict=True)
        } | {"score": tf.exp(self.crf(emissions, offsets, path))}


def _offsets(batch: Batch) -> tf.Tensor:
    """Of the sentences' tokens."""
    if batch.pieces:
        return batch.pieces.of_type(1).offsets
    return batch.tables[0].lists.offsets[: batch.size + 1]


def listed_spans(outputs: Outputs) -> list[list[Json]]:
    def plain(value: object) -> object:
        return value.decode() if isinstance(value, bytes) else value

    by_text = zip(*(outputs[name].to_list() for name in OF_SPANS), strict=True)
    return [
        [dict(zip(OF_SPANS, map(plain, span), strict=True)) for span in zip(*text, strict=True)]
        for text in by_text
    ]
