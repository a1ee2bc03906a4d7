"""What the rest of the package asks of any task. Most tasks are of one label: see task.py."""

import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from zoo.artifacts.saved_model import Signatures, column_signatures, output_names
from zoo.core.errors import InputError
from zoo.core.internals import is_activated
from zoo.data.batch import Batch
from zoo.data.inputs import open_source
from zoo.data.reader import Batching
from zoo.data.schema import Schema
from zoo.data.source import Source
from zoo.tasks.collected import Collected
from zoo.tasks.scored import Logs, Scored
from zoo.tasks.tallies import ScoreSample, ScoreTally

Outputs = dict[str, tf.Tensor]  # By name, each with an entry per sample.
Forward = Callable[[Batch], tf.Tensor]  # To logits.
KerasLoss = Callable[[tf.Tensor, tf.Tensor], tf.Tensor]
ClassWeights = Mapping[Any, float]
_STEPS_WANTED = 300


class BaseTask:
    """Knows how the labels are read, the loss, the metrics, and what a prediction holds."""

    schema: Schema
    width = 1  # How many logits `call` gives for each sample.
    batching = Batching()
    scoring_batch_size = 4096
    sample_name = "samples"  # In the progress line.
    best_by = "val_loss"  # What chooses the best epoch. Any but a loss should be high.
    patience = 1  # Epochs without a better one, after which `train` stops.
    dense_rate_factor = row_rate_factor = 1.0  # On the default learning rates.
    open_labelled: Callable[[object], Source] = staticmethod(open_source)
    open_unlabelled: Callable[[object], Source] = staticmethod(open_source)

    # Training.

    def default_batch_size(self, samples: int | None) -> int:
        """Large batches are fast, but a small data set needs enough steps in its one epoch."""
        wanted = (samples or 100_000) / _STEPS_WANTED
        return int(np.clip(2 ** round(math.log2(max(wanted, 1))), 32, 4096))

    def default_epochs(self, samples: int | None) -> int:
        return 1

    def epochs_to_see(self, wanted: int, samples: int | None, most: int) -> int:
        """Enough passes over a small set for `wanted` samples. Statistics allow only one."""
        if self.schema.has_statistics:
            return 1
        return min(math.ceil(wanted / (samples or wanted)), most)

    def check_data(self, source: Source) -> None:
        """Refuses, before training, data that does not suit the task."""

    def checked_logits(self, logits: tf.Tensor, samples: tf.Tensor) -> tf.Tensor:
        if not tf.is_tensor(logits) or (logits.shape[1:].as_list() or [1]) != [self.width]:
            got = type(logits).__name__
            if tf.is_tensor(logits):
                got = f"[{', '.join(['samples', *map(str, logits.shape[1:])])}]"
            raise InputError(
                f"`call` must return logits of shape [samples, {self.width}], not {got}; for any "
                "--task, that width is `self.task.width`"
            )
        if is_activated(logits):
            raise InputError("`call` must return logits: take the sigmoid off the last layer")
        return tf.reshape(tf.cast(logits, tf.float32), [samples, self.width])

    def use_loss(self, loss: KerasLoss | None, factors: Sequence[float] | None) -> None:
        """Takes what was given to `compile`: a loss, and a factor for each label."""
        if loss:
            warnings.warn(
                "this model has a loss of its own; the given one is not used", stacklevel=2
            )

    def summed_loss(self, batch: Batch, logits: tf.Tensor) -> tf.Tensor:
        """Over the batch, with the sample weights."""
        raise NotImplementedError

    def class_factors(self, class_weight: ClassWeights) -> tuple[float, ...]:
        """`fit`'s argument, as `with_class_factors` takes it."""
        raise InputError("class_weight needs one label that is a class; use sample weights")

    def with_class_factors(self, batch: Batch, factors: Sequence[float]) -> Batch:
        by_sample = tf.gather(factors, tf.cast(batch.labels[:, 0], tf.int32))
        return batch._replace(weights=batch.weights * by_sample)

    def start_logits(self, labels: np.ndarray, weights: np.ndarray, rare: float) -> np.ndarray:
        """Where the output bias should start, given some [samples, labels]."""
        return np.zeros(self.width)

    def training_scores(self, batch: Batch, logits: tf.Tensor) -> tf.Tensor | None:
        """What an epoch's tally takes of a step."""
        return None

    def new_tally(self) -> ScoreTally:
        return ScoreSample()

    def training_metrics(self, scored: Scored, names: Sequence[str]) -> Logs:
        return {}

    def diagnose(self, scored: Scored, samples: int, unscaled: str = "") -> str | None:
        """Why an epoch's scores do not look like learning. `unscaled` lists large features."""
        return None

    def diagnose_no_loss(self) -> str | None:
        """Why the loss of an epoch is exactly 0."""
        return None

    # Evaluation.

    def default_metrics(self) -> list[str]:
        return []

    def has_metric(self, name: str) -> bool:
        """Whether it computes this one exactly. `compile` leaves any other to Keras."""
        return name in self.default_metrics()

    def keras_arguments(self, batch: Batch, logits: tf.Tensor) -> tuple[tf.Tensor, ...] | None:
        """The labels, scores and weights for Keras's own metrics."""
        return None

    def observe(self, batch: Batch, logits: tf.Tensor) -> Sequence[tf.Tensor]:
        """In the graph: what `collect` needs of a batch."""
        raise NotImplementedError

    def collect(self, batch: Batch, observed: Sequence[tf.Tensor]) -> Any:
        """What is kept of the batch until `evaluate`."""
        return [Scored.of_columns(one.numpy(), batch.groups.numpy()) for one in observed]

    def new_collection(self, names: Sequence[str]) -> Collected:
        return Collected(lambda parts: self.evaluate(parts, names))

    def evaluate(self, collected: Sequence[Any], names: Sequence[str]) -> Logs:
        raise NotImplementedError

    # Prediction.

    @property
    def output_names(self) -> Sequence[str]:
        return ["score"]

    @property
    def array_names(self) -> Sequence[str]:
        """The outputs that `Model.predict` puts side by side."""
        return self.output_names

    def prediction_inputs(self) -> tuple[Schema, Batching]:
        schema = self.schema.replace(labels=(), weight=None, group=None)
        return schema, Batching(tokenizer=self.batching.tokenizer)

    def outputs(self, logits: tf.Tensor) -> Outputs:
        raise NotImplementedError

    def predict(self, batch: Batch, forward: Forward) -> Outputs:
        return self.outputs(forward(batch))

    def output_cells(self, outputs: Outputs, name: str) -> list[bytes]:
        """A column of `predict`'s CSV."""
        values = outputs[name].numpy().tolist()
        if outputs[name].dtype == tf.string:
            return values
        style = b"%.8g" if outputs[name].dtype.is_floating else b"%d"
        return [style % value for value in values]

    def signatures(self, forward: Forward) -> Signatures:
        """Of an export."""
        served = output_names(self.output_names)

        def score(batch: Batch) -> Outputs:
            return {served[name]: one for name, one in self.predict(batch, forward).items()}

        return column_signatures(self.schema, score)
