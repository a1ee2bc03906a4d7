"""A moving average of the weights that every step moves: the dense ones, and the commonest ids'.

The last few batches leave their noise in those, and so in every score. Their average has less.
"""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from zoo.data.batch import Batch
from zoo.embedding.table import Uses
from zoo.engine.trainable import Trainable

_SHARE_OF_EPOCH, _LONGEST = 0.15, 400  # How many steps it looks back over.
_SNAPSHOTS = 8  # In that many steps.
_COMMON = 0.02  # The share of a batch's samples that hold such an id.


class WeightAverage:
    def __init__(self, model: Trainable) -> None:
        self._model, self.state = model, dict[str, np.ndarray]()

    @staticmethod
    def stride(steps_per_epoch: float) -> int:
        """From one snapshot to the next. It is 0 for an epoch that is too short to average."""
        return round(min(_SHARE_OF_EPOCH * steps_per_epoch, _LONGEST) / _SNAPSHOTS - 0.49)

    def choose_ids(self, batch: Batch) -> None:
        for dim, uses in self._model.embedder.pull(
            batch, self._model.schema, training=False
        ).uses.items():
            keys, vocabularies, counts = map(np.asarray, uses)
            is_common = counts >= max(_COMMON * len(batch.weights), 2)
            self.state[f"ids_{dim}"] = np.stack([keys, vocabularies])[:, is_common]

    def add(self, weights: Sequence[tf.Variable]) -> None:
        """`weights` are the trainable ones, which Keras is slow to list."""
        now = {f"dense_{number}": weight.value().numpy() for number, weight in enumerate(weights)}
        for dim, (keys, _) in self._ids().items():
            now[f"rows_{dim}"] = self._model.embedder.tables[dim].pull_state(keys).numpy()
        for name, value in now.items():
            mean = self.state.get(name, value)
            self.state[name] = mean + (value - mean) / _SNAPSHOTS

    def assign(self) -> None:
        """Gives the model its average, and starts afresh."""
        for number, weight in enumerate(self._model.trainable_weights if self.state else ()):
            weight.assign(self.state[f"dense_{number}"])
        for dim, (keys, vocabularies) in self._ids().items():
            uses = Uses(keys, vocabularies.astype("i4"), np.zeros(len(keys), "i4"))
            table = self._model.embedder.tables[dim]
            table.push_state(uses, self.state[f"rows_{dim}"], self._model.embedder.steps)
        self.state = {}

    def _ids(self) -> dict[int, np.ndarray]:
        """By Table: the keys, and their vocabularies."""
        found = {dim: self.state.get(f"ids_{dim}") for dim in self._model.embedder.tables}
        return {dim: ids for dim, ids in found.items() if ids is not None}
