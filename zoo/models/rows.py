"""What every Keras model with Tables has, whatever it is trained on."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import tensorflow as tf
import tf_keras as keras

from zoo.cluster.coordinator import Cluster
from zoo.data.formats import open_source
from zoo.data.source import Source
from zoo.display import table, tag
from zoo.embedding.exchange import Vocabulary
from zoo.embedding.table import HOST, Table
from zoo.loop.backup import Backup
from zoo.loop.loops import Logs
from zoo.loop.state import FitState
from zoo.models.keras_3 import refuse_keras_3
from zoo.models.saving import Saving, check_save_path

SCORING_BATCH = 4096
BLOCKS_PER_WORKER = 32  # Blocks that run side by side are blind to each other, so each is small.


class Predicting:
    """What `predict` asks of a model, or of an export."""

    open_unlabelled: Callable[[Any], Source] = staticmethod(open_source)

    @property
    def score_names(self) -> Sequence[str]:
        return ["score"]

    def score_columns(self, outputs: Mapping[str, Any]) -> list[list[bytes]]:
        return [[b"%.8g" % score for score in one] for one in outputs["score"].numpy().T.tolist()]


class RowModel(Predicting, Saving):
    embedder: Any
    settings: Any
    dense_device = HOST
    fit_state: FitState | None = None
    cluster: Cluster | None = None  # Whose workers train it.
    sample_name = "samples"  # In the progress line.
    patience = 1  # Epochs without a better one, after which `train` stops.
    best_by = "val_loss"  # What `train` chooses the best epoch by; any but a loss should be high.

    @property
    def num_rows(self) -> int:
        """How many ids have a row."""
        return self.embedder.num_rows

    @property
    def tables(self) -> list[Table]:
        """One for each width of embedding."""
        return list(self.embedder.tables.values())

    @property
    def num_workers(self) -> int:
        return len(self.cluster.workers) if self.cluster else 1

    @property
    def steps(self) -> int:
        return int(self.embedder.steps.numpy())

    def reported(self, logs: Logs) -> Logs:
        """What `train` adds to its summary, at the end of the epoch that it keeps."""
        return {}

    def summary(self, *args: Any, print_fn: Any = None, **kwargs: Any) -> None:
        self.build_weights()
        super().summary(*args, print_fn=print_fn, **kwargs)
        for one in self.tables:
            (print_fn or print)(repr(one))

    def __repr__(self) -> str:
        given = self.settings.as_arguments() if "settings" in vars(self) else ""
        return f"{type(self).__name__}({given})"

    def _repr_html_(self) -> str:
        self.build_weights()
        dense = sum(one.shape.num_elements() for one in self.trainable_weights)
        counts = f": {self.steps:,} steps, {self.num_rows:,} rows, {dense:,} dense weights"
        layers = [
            [name, type(one).__name__, one.count_params()]
            for name, value in vars(self).items()
            if not name.startswith("_")
            for one in (tf.nest.flatten(value) if isinstance(value, list) else [value])
            if isinstance(one, keras.layers.Layer) and one.built
        ]
        return tag(
            "div",
            tag("p", tag("b", repr(self)), counts),
            table(["layer", "kind", "weights"], layers) if layers else None,
            *(one._repr_html_() for one in self.tables),
        )

    def copy_to_tfra(self, vocabulary: str, variable: Any) -> int:
        """Writes to a `tfra.dynamic_embedding.Variable`, which keeps the other rows that it has."""
        self.build_weights()
        return Vocabulary(self.embedder, vocabulary).copy_into(variable)

    def keeping_rows(self, callbacks: Sequence[keras.callbacks.Callback] | None) -> list[Any]:
        """The user's callbacks, with ours in the place of one that would lose the rows."""
        listed = tf.nest.flatten(callbacks or [])
        for one in listed:
            if isinstance(one, keras.callbacks.ModelCheckpoint):
                check_save_path(one.filepath)  # Now, rather than after the first epoch.
        stock = keras.callbacks.BackupAndRestore
        return [Backup(one) if isinstance(one, stock) else one for one in listed]

    def _hooks(self, callbacks: Any, **params: Any) -> keras.callbacks.CallbackList:
        refuse_keras_3(callbacks)
        hooks = keras.callbacks.CallbackList(callbacks, model=self, verbose=0, **params)
        hooks._check_timing = False  # Our steps are so short that any callback looks slow.
        return hooks
