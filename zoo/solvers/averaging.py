"""A moving average of the weights that every step moves: the dense ones, and the commonest ids'.

The last few batches leave their noise in those, and so in every score. Their average has less.
"""

from collections.abc import Mapping

import numpy as np
import tensorflow as tf

from zoo.data.batch import Batch
from zoo.embedding.table import HOST, Uses
from zoo.engine.trainable import Trainable

_SHARE_OF_EPOCH, _LONGEST = 0.15, 400  # How many steps it looks back over.
_SNAPSHOTS = 8  # In that many steps.
_COMMON = 0.02  # The share of a batch's samples that hold such an id.
_BEGUN = "has_begun"


class WeightAverage:
    """It is kept in variables, so that a burst of steps can add to it."""

    def __init__(self, model: Trainable) -> None:
        self._model, self._kept = model, dict[str, tf.Variable]()
        self._weights: list[tf.Variable] = []

    @staticmethod
    def stride(steps_per_epoch: float) -> int:
        """From one snapshot to the next. It is 0 for an epoch that is too short to average."""
        return round(min(_SHARE_OF_EPOCH * steps_per_epoch, _LONGEST) / _SNAPSHOTS - 0.49)

    def build(self) -> None:
        """For the weights that are trainable now. `add` would be traced twice if it did this."""
        self._weights = self._model.trainable_weights
        for name, dtype in (self._dtypes | {_BEGUN: tf.bool}).items():
            if name not in self._kept:
                with tf.device(HOST):
                    zero = tf.zeros([], dtype)
                    self._kept[name] = tf.Variable(zero, False, shape=tf.TensorShape(None))

    @property
    def _dtypes(self) -> dict[str, tf.DType]:
        dense = {f"dense_{at}": one.dtype for at, one in enumerate(self._weights)}
        rows = {f"rows_{dim}": tf.float32 for dim in self._dims}
        return dense | rows | {f"ids_{dim}": tf.int64 for dim in self._dims}

    @property
    def _dims(self) -> list[int]:
        return sorted({*self._model.embedder.dims.values()})

    @property
    def has_begun(self) -> bool:
        return bool(self._kept and self._kept[_BEGUN].numpy())

    @property
    def state(self) -> dict[str, np.ndarray]:
        return {name: self._kept[name].numpy() for name in self._dtypes if self.has_begun}

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        if state:
            self.build()
        fits = (
            bool(state) and state.keys() == self._dtypes.keys()
        )  # Unless other layers are frozen.
        for name in state if fits else ():
            self._kept[name].assign(state[name])
        if self._kept:
            self._kept[_BEGUN].assign(fits)

    def add(self, batch: Batch) -> None:
        """In the graph, after the step on this batch."""
        model = self._model

        def start() -> None:
            least = tf.maximum(
                tf.constant(_COMMON, tf.float64) * tf.cast(batch.size, tf.float64), 2
            )
            for dim, uses in model.embedder.pull(batch, model.schema, training=False).uses.items():
                ids = tf.stack([uses.keys, tf.cast(uses.vocabularies, tf.int64)])
                is_common = tf.cast(uses.counts, tf.float64) >= least
                self._kept[f"ids_{dim}"].assign(tf.gather(ids, tf.where(is_common)[:, 0], axis=1))
            for mean, value in self._with_values():
                mean.assign(value)
            self._kept[_BEGUN].assign(True)

        def go_on() -> None:
            for mean, value in self._with_values():
                mean.assign(mean + (value - mean) / _SNAPSHOTS)

        with tf.device(HOST):
            tf.cond(self._kept[_BEGUN], go_on, start)

    def assign(self) -> None:
        """Gives the model its average, and starts afresh."""
        state, embedder = self.state, self._model.embedder
        for number, weight in enumerate(self._weights if state else ()):
            weight.assign(state[f"dense_{number}"])
        for dim in self._dims if state else ():
            keys, vocabularies = state[f"ids_{dim}"]
            uses = Uses(keys, vocabularies.astype("i4"), np.zeros(len(keys), "i4"))
            embedder.tables[dim].push_state(uses, state[f"rows_{dim}"], embedder.steps)
        self.restore({})

    def _with_values(self) -> list[tuple[tf.Variable, tf.Tensor]]:
        """Each mean, with what it is the mean of."""
        values = {f"dense_{at}": one.value() for at, one in enumerate(self._weights)}
        for dim in self._dims:
            keys = tf.ensure_shape(self._kept[f"ids_{dim}"], [2, None])[0]
            values[f"rows_{dim}"] = self._model.embedder.tables[dim].pull_state(keys)
        return [(self._kept[name], value) for name, value in values.items()]
