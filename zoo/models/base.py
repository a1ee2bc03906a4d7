"""The base class: fill in `call`, and get training, checkpoints, export and flags."""

import functools
import math
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import tensorflow as tf
import tf_keras as keras

from zoo.artifacts.checkpoint import open_checkpoint
from zoo.artifacts.contents import Contents
from zoo.artifacts.publishing import Publisher
from zoo.artifacts.saved_model import Signatures, column_signatures, export_model, input_name
from zoo.data.batch import Batch
from zoo.data.reader import BatchReader
from zoo.data.schema import Schema
from zoo.embedding.blocks import salt_of
from zoo.embedding.embedder import Embedder, Pulled
from zoo.embedding.exchange import Vocabulary
from zoo.embedding.frozen import FrozenTable
from zoo.embedding.table import HOST, Part
from zoo.errors import InputError
from zoo.files import PathLike
from zoo.layers.features import EMBEDDING, WIDE, Features
from zoo.layers.randomness import seed_by_step, seeded
from zoo.layers.wide import Wide
from zoo.models.devices import find_device
from zoo.models.explaining import scored_columns
from zoo.models.fitting import Fitting
from zoo.models.keras_3 import refuse_keras_3, refuse_keras_3_layers
from zoo.models.settings import CoreSettings, ModelSettings
from zoo.models.unseen import warn_of_unseen_at_start
from zoo.models.warm_start import check_scores, warm_start
from zoo.ops.library import stock_ops


class Model(Fitting):
    """A Keras model whose ids have their rows in Tables.

    Subclass it with a `call` from `zoo.Features` to logits, [samples, 1]. Or pass as `tower` any
    Keras model from `features.concat()` to logits. `wide=True` gives each id a weight for
    `zoo.layers.Wide`. The other arguments are the fields of the class's `Settings`.
    """

    Settings: type[CoreSettings] = ModelSettings
    label_counts = range(1, 2)  # With several labels, `call` gives a column for each.
    graded = False  # Whether its labels are grades.
    attended: str | None = None  # The history whose `attention` and `attended` ids `call` notes.
    _publisher: Publisher | None = None

    def __init__(
        self,
        schema: Schema,
        tower: keras.layers.Layer | None = None,
        *,
        wide: bool = False,
        device: str = "auto",
        **settings: Any,
    ) -> None:
        super().__init__()
        if not isinstance(schema, Schema):
            raise InputError("a model needs a zoo.Schema")
        refuse_keras_3([tower])
        self.check_schema(schema)
        self.settings: Any = self.Settings.from_dict(settings)
        if self.settings.negative_rate != 1 and len(schema.labels) != 1:
            raise InputError("negative_rate: needs a model of one label")
        schema = schema.replace(graded=self.graded)
        self.schema = schema if self.settings.compress else schema.flattened()
        self.tower: Any = tower
        self.dense_device = find_device(device)
        self.embedder: Any = self.make_embedder(schema, wide)
        object.__setattr__(self, "coverage", {})  # Keras would wrap it, to look for layers.

    @classmethod
    def check_schema(cls, schema: Schema) -> None:
        if len(schema.labels) not in (counts := cls.label_counts):
            wanted = "one label" if counts[0] == 1 else f"{counts[0]} labels"
            how = "it with --label" if counts[0] == 1 else "them, as in --label=click,buy"
            raise InputError(
                f"{cls.__name__} needs {wanted}{' or more' * (len(counts) > 1)}, and the schema "
                f"has {', '.join(schema.labels) or 'none'}; name {how}"
            )

    def make_embedder(self, schema: Schema, wide: bool) -> Embedder:
        chosen = self.settings

        def parts(dim: int) -> list[Part]:
            embedding = Part(EMBEDDING, dim, chosen.for_embeddings(), chosen.init_scale)
            return (
                [embedding, Part(WIDE, len(schema.labels), chosen.for_wide())]
                if wide
                else [embedding]
            )

        return Embedder(schema, chosen.embed_size, parts, chosen.seed, chosen)

    def call(self, features: Features) -> tf.Tensor:
        if self.tower is None:
            raise InputError("give zoo.Model a `tower`, or subclass it and write `call`")
        return self.tower(features.concat())

    def build_weights(self) -> None:
        """Makes the dense weights, from the seed. Whatever needs them calls this."""
        if not self.built:
            with seeded(self.settings.seed):
                self._forward(Batch.blank(self.schema, 2))
        refuse_keras_3_layers(self)

    def start_at(self, logits: np.ndarray) -> None:
        for bias in (one for one in self.output_biases() if not np.any(one)):
            bias.assign(logits)

    def output_biases(self) -> list[tf.Variable]:
        """Those that can start a rare label at its base rate: one for each way to a logit."""
        layers = list(self._flatten_layers())
        wide = [one.bias for one in layers if isinstance(one, Wide) and one.kernel is not None]
        last = getattr(self.tower, "layers", [None])[-1]
        is_head = isinstance(last, keras.layers.Dense) and last.use_bias
        return wide[:1] or ([last.bias] if is_head else [])

    def base_rates(self, labels: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """What the sigmoid of each output bias should be."""
        return np.average(labels, axis=0, weights=weights)

    def train_step(self, batch: Batch) -> dict[str, Any]:
        with tf.device(HOST):
            pulled = self.embedder.pull(batch, self.schema, training=True)
        with tf.device(self.dense_device):
            with tf.GradientTape() as tape:
                tape.watch(pulled.rows)
                outputs = self.judge(batch, self._logits(batch, pulled, training=True)[0])
            # Rows take the gradient of the summed loss, and dense weights that of the mean.
            weights, samples = self.trainable_weights, tf.cast(batch.size, tf.float32)
            dense, sparse = tape.gradient(
                outputs.get("objective", outputs["loss"]), (weights, pulled.rows), samples
            )
            used = [(g, w) for g, w in zip(dense, weights, strict=True) if g is not None]
            if used:
                share = 1 / tf.maximum(samples, 1)
                self.optimizer.apply_gradients([(tf.scalar_mul(share, g), w) for g, w in used])
        if not self.trainable:
            return outputs | {"moved": tf.constant(0.0)}
        with tf.device(HOST):
            sparse = tf.nest.map_structure(
                lambda gradient, rows: tf.zeros_like(rows) if gradient is None else gradient,
                sparse,
                pulled.rows,
            )
            return outputs | {"moved": self.embedder.push(pulled, sparse)}

    def test_step(self, batch: Batch) -> dict[str, Any]:
        logits, _ = self._forward(batch)
        with tf.device(self.dense_device):
            return self.judge(batch, logits)

    def predict_step(self, batch: Batch) -> dict[str, Any]:
        logits, notes = self._forward(batch)
        return notes | {"score": self.to_scores(logits)}

    def explain(self, x: Any, top: int = 3) -> pd.DataFrame:
        """Each sample's score, and the `top` history items that drew the most attention."""
        frame = pd.concat(
            map(pd.DataFrame, scored_columns(self, x, None, (), top)), ignore_index=True
        )
        text = frame.map(lambda cell: cell.decode(errors="replace") or None)
        return text.astype({name: float for name in text if not name.startswith("attended")})

    def export(
        self, filepath: PathLike, *, precision: str = "float32", drop_below: int = 0
    ) -> None:
        """Writes a SavedModel that needs only stock TensorFlow.

        Rows may be stored as `float16` or `int8`, and without the ids that fewer than `drop_below`
        samples have held.
        """

        def forward(frozen: Mapping[int, FrozenTable], batch: Batch) -> tf.Tensor:
            pulled = self.embedder.pull(batch, self.schema, training=False, frozen=frozen)
            return self._logits(batch, pulled, training=False)[0]

        contents = self._contents(precision, drop_below)
        export_model(
            filepath, contents, lambda frozen: self.signatures(functools.partial(forward, frozen))
        )

    def signatures(self, forward: Callable[[Batch], tf.Tensor]) -> Signatures:
        """Of an export, in which `forward` gives the logits."""

        def score(batch: Batch) -> dict[str, tf.Tensor]:
            scores = tf.unstack(self.to_scores(forward(batch)), axis=1)
            return dict(zip(map(input_name, self.score_names), scores, strict=True))

        return column_signatures(self.schema, score)

    def served_weights(self) -> list[tf.Variable]:
        return list(self.named_weights().values())

    def publish(
        self,
        folder: PathLike,
        *,
        delta: bool = False,
        precision: str = "float32",
        drop_below: int = 0,
    ) -> Path:
        """Exports as the folder's next numbered version, or as a `delta` to its newest one."""
        if not self._publisher or self._publisher.folder != Path(folder):
            self._publisher = Publisher(folder)
        export = functools.partial(self.export, precision=precision, drop_below=drop_below)
        return self._publisher.publish(
            export, self._contents(precision, drop_below) if delta else None
        )

    def _contents(self, precision: str, drop_below: int) -> Contents:
        self.build_weights()
        self.settle()
        made_by = self.settings.to_dict(defaults=False) | {"store": None, "": type(self).__name__}
        variables = self.served_weights()
        return Contents(self.schema, self.embedder, variables, made_by, precision, drop_below)

    def warm_start(self, filepath: PathLike, data: Any = None) -> None:
        """Like `load_weights`, but features may have been added or removed.

        An added one gets outgoing weights of zero. On `data`, it checks that scores stay the same,
        and that the ids are spelled as they were.
        """
        checkpoint = open_checkpoint(filepath)
        old = warm_start(self, checkpoint)
        if data is None:
            return
        source = self.open_labelled(data)
        warn_of_unseen_at_start(self, source, Schema.from_dict(checkpoint.about["schema"]))
        if old:
            self._measure_numbers(source)
            batches = [
                next(BatchReader(source, one.schema, 256).read(), None) for one in (self, old)
            ]
            if batches[0] and batches[1]:
                check_scores(old, self, batches[0], batches[1])

    @property
    def keeps_all_ids(self) -> bool:
        """Whether an id without a row is one that it has not learned from."""
        return not (getattr(self, "full_batch", None) and self.settings.penalties[0])

    def has_rows(self, vocabulary: str, ids: np.ndarray) -> np.ndarray:
        return self.embedder.tables[self.embedder.dims[vocabulary]].has(ids ^ salt_of(vocabulary))

    def fill_from_tfra(self, vocabulary: str, variable: Any) -> int:
        """Takes the rows of a `tfra.dynamic_embedding.Variable`, and returns how many.

        A feature's vocabulary has the feature's name, unless the schema gives another.
        """
        self.build_weights()
        return Vocabulary(self.embedder, vocabulary).fill_from(variable, self.schema.id_rule)

    def _forward(self, batch: Batch) -> tuple[tf.Tensor, dict[str, Any]]:
        with tf.device(HOST):
            pulled = self.embedder.pull(batch, self.schema, training=False)
        with tf.device(self.dense_device):
            return self._logits(batch, pulled, training=False)

    def _logits(
        self, batch: Batch, pulled: Pulled, *, training: bool
    ) -> tuple[tf.Tensor, dict[str, Any]]:
        features = Features(pulled.schema, pulled.batch, pulled.blocks)
        if training:
            seed_by_step(self, self.settings.seed, self.embedder.steps)
        with stock_ops(self.dense_device != HOST):
            logits = self(features, training=training)
        return self.checked_logits(logits, batch, training), features.notes

    def logit_width(self, training: bool) -> int:
        return len(self.tasks)

    def checked_logits(self, logits: tf.Tensor, batch: Batch, training: bool) -> tf.Tensor:
        width = self.logit_width(training)
        if not tf.is_tensor(logits) or (logits.shape[1:].as_list() or [1]) != [width]:
            got = type(logits).__name__
            if tf.is_tensor(logits):
                got = f"[{', '.join(['samples', *map(str, logits.shape[1:])])}]"
            raise InputError(f"`call` must return logits of shape [samples, {width}], not {got}")
        if hasattr(logits, "_keras_logits"):
            raise InputError("`call` must return logits: take the sigmoid off the last layer")
        logits = tf.reshape(tf.cast(logits, tf.float32), [batch.size, width])
        if not training and self.settings.negative_rate != 1:
            logits += math.log(self.settings.negative_rate)
        return logits
