"""Several labels at once, each with a task of its own."""

from collections.abc import Iterator, Sequence

import numpy as np
import tensorflow as tf

from zoo.core.errors import InputError
from zoo.data.batch import Batch
from zoo.data.schema import Schema
from zoo.data.targets import Target
from zoo.tasks.base import BaseTask, KerasLoss, Outputs
from zoo.tasks.collected import Collected, CollectedScores
from zoo.tasks.scored import Logs, Scored
from zoo.tasks.tallies import ScoreTally
from zoo.tasks.task import Task


class MultiTask(BaseTask):
    """Its logits are its heads', side by side. The first head's outputs and metrics are unnamed."""

    def __init__(self, schema: Schema) -> None:
        self.schema = schema
        self.heads = [Task.of(schema, target) for target in schema.label_targets]
        self.width = sum(head.width for head in self.heads)

    def head_logits(self, logits: tf.Tensor) -> list[tf.Tensor]:
        return tf.split(logits, [head.width for head in self.heads], axis=1)

    def head_batches(self, batch: Batch) -> list[Batch]:
        """Each with one label."""
        return [batch._replace(labels=one) for one in tf.split(batch.labels, len(self.heads), 1)]

    def _by_head(self, batch: Batch, logits: tf.Tensor) -> Iterator[tuple[Task, Batch, tf.Tensor]]:
        return zip(self.heads, self.head_batches(batch), self.head_logits(logits), strict=True)

    def default_epochs(self, samples: int | None) -> int:
        return min(head.default_epochs(samples) for head in self.heads)

    def use_loss(self, loss: KerasLoss | None, factors: Sequence[float] | None) -> None:
        if loss and len({head.name for head in self.heads}) > 1:
            raise InputError("loss: one cannot serve different tasks; subclass zoo.Task instead")
        for at, head in enumerate(self.heads):
            head.use_loss(loss, factors and factors[at : at + 1])

    def summed_loss(self, batch: Batch, logits: tf.Tensor) -> tf.Tensor:
        """A head without a label of its own is only evaluated."""
        trained = list(self._by_head(batch, logits))[: len(self.schema.labels)]
        return tf.add_n([head.summed_loss(*own) for head, *own in trained])

    def start_logits(self, labels: np.ndarray, weights: np.ndarray, rare: float) -> np.ndarray:
        pairs = zip(self.heads, labels.T[:, :, None], strict=True)
        return np.concatenate([head.start_logits(own, weights, rare) for head, own in pairs])

    def training_scores(self, batch: Batch, logits: tf.Tensor) -> tf.Tensor:
        head, *own = next(self._by_head(batch, logits))
        return head.training_scores(*own)

    def keras_arguments(self, batch: Batch, logits: tf.Tensor) -> tuple[tf.Tensor, ...]:
        head, *own = next(self._by_head(batch, logits))
        return head.keras_arguments(*own)

    def new_tally(self) -> ScoreTally:
        return self.heads[0].new_tally()

    def training_metrics(self, scored: Scored, names: Sequence[str]) -> Logs:
        return self.heads[0].training_metrics(scored, names)

    def diagnose(self, scored: Scored, samples: int, unscaled: str = "") -> str | None:
        return self.heads[0].diagnose(scored, samples, unscaled)

    def default_metrics(self) -> list[str]:
        return list(dict.fromkeys(name for head in self.heads for name in head.default_metrics()))

    def has_metric(self, name: str) -> bool:
        return any(head.has_metric(name) for head in self.heads)

    def observe(self, batch: Batch, logits: tf.Tensor) -> Sequence[tf.Tensor]:
        return [head.training_scores(*own) for head, *own in self._by_head(batch, logits)]

    def new_collection(self, names: Sequence[str]) -> Collected:
        return CollectedScores(self.heads, names, self._by_label)

    def evaluate(self, collected: Sequence[Sequence[Scored]], names: Sequence[str]) -> Logs:
        by_head = zip(self.heads, zip(*collected, strict=True), strict=True)
        return self._by_label([head.metrics_of(Scored.join(own), names) for head, own in by_head])

    def _by_label(self, each: list[Logs]) -> Logs:
        pairs = zip(self.heads, each, strict=True)
        return each[0] | {f"{h.target.name}/{n}": one for h, own in pairs for n, one in own.items()}

    def _named(self, head: Task, output: str) -> str:
        """For the label `buy`, `score` becomes `score_buy`, and `score_A` `score_buy_A`."""
        first, joint, rest = output.partition("_")
        return output if head is self.heads[0] else f"{first}_{head.target.name}{joint}{rest}"

    @property
    def output_names(self) -> Sequence[str]:
        names = [self._named(head, name) for head in self.heads for name in head.output_names]
        for name in (name for name in names if names.count(name) > 1):
            raise InputError(f"two outputs would be named {name!r}; rename a label or a class")
        return names

    @property
    def array_names(self) -> Sequence[str]:
        return [self._named(head, name) for head in self.heads for name in head.array_names]

    def outputs(self, logits: tf.Tensor) -> Outputs:
        pairs = zip(self.heads, self.head_logits(logits), strict=True)
        return {self._named(h, n): one for h, own in pairs for n, one in h.outputs(own).items()}


class EntireSpace(MultiTask):
    """ESMM's task. The logits are of a click, and of a conversion given a click.

    The losses are of the click and of the two together, both over all impressions.
    """

    def __init__(self, schema: Schema) -> None:
        super().__init__(schema)
        self.heads.append(Task.of(schema, Target("{1}_given_{0}".format(*schema.labels))))

    def head_logits(self, logits: tf.Tensor) -> list[tf.Tensor]:
        click, given_click = tf.split(logits, 2, axis=1)
        # The logit of sigmoid(a) sigmoid(b) is -log(e^-a + e^-b + e^-(a + b)).
        both = -tf.reduce_logsumexp(tf.stack([-click, -given_click, -click - given_click]), axis=0)
        return [click, both, given_click]

    def head_batches(self, batch: Batch) -> list[Batch]:
        """A conversion counts only after a click."""
        click, conversion = tf.split(batch.labels, 2, axis=1)
        clicked = batch._replace(labels=conversion, weights=batch.weights * click[:, 0])
        return [batch._replace(labels=click), batch._replace(labels=click * conversion), clicked]

    def start_logits(self, labels: np.ndarray, weights: np.ndarray, rare: float) -> np.ndarray:
        pairs = (labels[:, :1], weights), (labels[:, 1:], weights * labels[:, 0])
        return np.concatenate([self.heads[0].start_logits(one, own, rare) for one, own in pairs])
