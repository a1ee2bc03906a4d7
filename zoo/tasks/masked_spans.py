"""The pieces that span corruption has masked, and the blanks of a user's text."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
import tensorflow as tf

from zoo.artifacts.saved_model import Signatures
from zoo.data.batch import Batch, Pieces
from zoo.data.formats.tagged import TEXT
from zoo.data.pieces import PADDED, BlankFiller, unpadded
from zoo.data.reader import Batching
from zoo.data.schema import Schema
from zoo.data.sentence_inputs import open_texts
from zoo.layers.encoders.t5 import T5Network
from zoo.tasks.base import BaseTask, Forward, Outputs
from zoo.tasks.scored import Logs

_PIECES_PER_BLANK = 16  # At most.


class MaskedSpans(BaseTask):
    """The logits are [pieces, vocabulary], for all of a batch's targets end to end."""

    scoring_batch_size = 32
    open_unlabelled = staticmethod(open_texts)

    def __init__(
        self, schema: Schema, network: T5Network, tokenizer: BlankFiller, open_corpus: Callable
    ) -> None:
        self.schema, self._network, self._tokenizer = schema, network, tokenizer
        self.open_labelled = open_corpus

    def checked_logits(self, logits: tf.Tensor, samples: tf.Tensor) -> tf.Tensor:
        return logits

    def summed_loss(self, batch: Batch, logits: tf.Tensor) -> tf.Tensor:
        """Its mean over the batch is the mean over the targets' pieces."""
        losses = tf.nn.sparse_softmax_cross_entropy_with_logits(_targets(batch), logits)
        return tf.reduce_mean(losses) * tf.cast(batch.size, tf.float32)

    def default_metrics(self) -> list[str]:
        return ["masked_loss", "unigram_entropy", "masked_accuracy"]

    def observe(self, batch: Batch, logits: tf.Tensor) -> Sequence[tf.Tensor]:
        targets = _targets(batch)
        losses = tf.nn.sparse_softmax_cross_entropy_with_logits(targets, logits)
        return targets, losses, tf.argmax(logits, 1, tf.int32) == targets

    def collect(self, batch: Batch, observed: Sequence[tf.Tensor]) -> list[np.ndarray]:
        """Sentinels and ends are easy to guess, so only the masked text counts."""
        marks = [*self._tokenizer.sentinels, self._tokenizer.end]
        is_text = ~np.isin(observed[0], marks)
        assert batch.pieces
        every = batch.pieces.ids.numpy()
        return [*(one.numpy()[is_text] for one in observed), every[~np.isin(every, marks)]]

    def evaluate(self, collected: Sequence[list[np.ndarray]], names: Sequence[str]) -> Logs:
        targets, losses, is_right, every = map(np.concatenate, zip(*collected, strict=True))
        unigram = -np.log(np.bincount(every)[targets] / len(every))
        figures = losses.mean(dtype=np.float64), unigram.mean(), is_right.mean()
        return dict(zip(self.default_metrics(), map(float, figures), strict=True))

    @property
    def output_names(self) -> Sequence[str]:
        return ["score", "filled"]

    @property
    def array_names(self) -> Sequence[str]:
        return ["score"]

    def prediction_inputs(self) -> tuple[Schema, Batching]:
        return self.schema, Batching(text=TEXT, tokenizer=self._tokenizer)

    def predict(self, batch: Batch, forward: Forward) -> Outputs:
        assert batch.pieces
        return self._tokenizer.finish({TEXT: batch.text}, self._answers(batch.pieces))

    def signatures(self, forward: Forward) -> Signatures:
        def answer(inputs: Mapping[str, tf.Tensor]) -> Outputs:
            return self._answers(unpadded(inputs))

        return {"serving_default": (answer, PADDED)}

    def _answers(self, inputs: Pieces) -> Outputs:
        """Greedy decoding. An answer starts with the first sentinel, has some text for each blank,
        and ends at the sentinel after the last one. Its `score` is its probability."""
        network, end, rows = self._network, self._tokenizer.end, tf.size(inputs.offsets) - 1
        sentinels, memory = tf.constant(self._tokenizer.sentinels), network.encode(inputs)
        every = np.arange(network.words.shape[0])
        is_mark = tf.cast(np.isin(every, [*self._tokenizer.sentinels, end]), tf.float32)
        is_no_text = tf.cast(~np.isin(every, self._tokenizer.of_text), tf.float32)
        marks_before = tf.pad(tf.cumsum(tf.gather(is_mark, inputs.ids)), [[1, 0]])
        bounds = tf.cast(tf.gather(marks_before, inputs.offsets), tf.int32)
        blanks = tf.clip_by_value(bounds[1:] - bounds[:-1] - 1, 0, tf.size(sentinels) - 1)

        def step(
            ids: tf.Tensor, filled: tf.Tensor, spent: tf.Tensor, total: tf.Tensor
        ) -> list[tf.Tensor]:
            length = tf.shape(ids)[1]
            offsets = length * tf.range(rows + 1)
            states = network.decode(tf.reshape(ids, [-1]), offsets, memory)
            logs = tf.nn.log_softmax(network.logits(tf.gather(states, offsets[1:] - 1)))
            of_text = logs - 1e9 * is_no_text
            of_marks = tf.reduce_logsumexp(logs - 1e9 * (1 - is_mark), 1)
            best = tf.reduce_max(of_text, 1)
            closes = (spent > 0) & (of_marks > best) | (spent >= _PIECES_PER_BLANK)
            is_open = filled < blanks
            filled += tf.cast(closes & is_open, tf.int32)
            chosen = tf.where(closes, tf.gather(sentinels, filled), tf.argmax(of_text, 1, tf.int32))
            ids = tf.concat([ids, tf.where(is_open, chosen, end)[:, None]], 1)
            total += tf.where(is_open, tf.where(closes, of_marks, best), 0)
            return [ids, filled, tf.where(closes, 0, spent + 1), total]

        counts, each = tf.zeros([rows], tf.int32), tf.TensorShape([None])
        ids, _, _, total = tf.while_loop(
            lambda ids, filled, *_: tf.reduce_any(filled < blanks),
            step,
            [
                tf.tile([[network.start, self._tokenizer.sentinels[0]]], [rows, 1]),
                counts,
                counts,
                tf.zeros([rows]),
            ],
            [tf.TensorShape([None, None]), each, each, each],
        )
        return {"output_ids": ids[:, 1:], "score": tf.exp(total)}


def _targets(batch: Batch) -> tf.Tensor:
    assert batch.pieces
    return batch.pieces.of_type(1).ids
