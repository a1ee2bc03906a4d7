"""The base class: fill in `call`, and get training, checkpoints, export and flags."""

import dataclasses
import functools
import math
import sys
import warnings
from collections.abc import Container, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import tensorflow as tf
import tf_keras as keras

from zoo.artifacts.checkpoint import Checkpoint
from zoo.artifacts.contents import Contents
from zoo.artifacts.saved_model import export_model
from zoo.core.errors import InputError, as_first_raised
from zoo.core.files import PathLike
from zoo.core.internals import all_layers, has_keras_metrics, is_compiled, step_counter
from zoo.data.batch import Batch
from zoo.data.infer.labels import measure
from zoo.data.options import Joins
from zoo.data.schema import Schema
from zoo.data.source import Source
from zoo.data.targets import Tasks
from zoo.embedding.blocks import EMBEDDING, WIDE
from zoo.embedding.embedder import Embedder, Pulled
from zoo.embedding.exchange import Vocabulary
from zoo.embedding.frozen import FrozenTable
from zoo.embedding.table import HOST, Part
from zoo.engine.cluster.roles import find_role
from zoo.engine.progress import format_logs
from zoo.engine.scoring import predict_loop
from zoo.engine.streams import Epochs
from zoo.engine.tracing import TracedSteps
from zoo.layers.features import Features, Objective
from zoo.layers.randomness import name_ops_by_place, seed_by_step, seeded
from zoo.layers.rocket import Rocket
from zoo.layers.wide import Wide
from zoo.models import compiling
from zoo.models.arguments import Labelled, open_labelled, with_validation
from zoo.models.devices import find_device
from zoo.models.epochs import choose_epochs
from zoo.models.evaluation import Evaluation
from zoo.models.explaining import explained
from zoo.models.exporting import contents_of
from zoo.models.importance import importance
from zoo.models.keras_3 import refuse_keras_3, refuse_keras_3_layers
from zoo.models.pretrained import add_vectors, start_vocabularies, used_in, with_vector_widths
from zoo.models.rows import RowModel
from zoo.models.training import Callbacks, Training, callback_list, prepare_optimizer
from zoo.models.unseen import WatchedReader
from zoo.models.warm_start import warm_start
from zoo.ops.library import stock_ops
from zoo.solvers.batches import BatchSolver, Samples
from zoo.solvers.compiled import Custom
from zoo.solvers.gradient import GradientSolver
from zoo.solvers.settings import CoreSettings, ModelSettings
from zoo.tasks.base import BaseTask, ClassWeights, KerasLoss, Outputs
from zoo.tasks.choice import require_binary, task_for, with_chosen_tasks

Metrics = Sequence[keras.metrics.Metric | str] | None
_ALONE = (
    "TF_CONFIG describes a cluster, but `fit` trains in this process alone; a script joins one "
    "through `zoo.main(MyModel)`"
)


class Model(RowModel):
    """A Keras model whose ids have their rows in Tables.

    Subclass it with a `call` from `zoo.Features` to logits, [samples, self.task.width]. That width
    is 1 for a binary label or a number, and one for each class of a multi-class label.

    Where a method takes data, that is a DataFrame, a dict of columns, file names, `zoo.Files` or a
    `tf.data.Dataset` of dicts.

    Args:
        schema: What a sample holds.
        tower: In the place of a `call`: a Keras model from `features.concat()` to logits.
        wide: Whether each id also has weights for `zoo.layers.Wide`.
        device: Where the dense part runs: `auto`, `cpu` or `gpu`.
        **settings: The fields of the class's `Settings`, such as `embed_size` and `task`.

    Example:
        class Plain(zoo.Model):
            def __init__(self, schema, **settings):
                super().__init__(schema, **settings)
                self.mlp = zoo.layers.MLP([64])
                self.head = zoo.keras.layers.Dense(self.task.width)

            def call(self, features):
                return self.head(self.mlp(features))
    """

    Settings: type[CoreSettings] = ModelSettings
    label_counts = range(1, 2)  # With several labels, `call` gives their logits side by side.
    takes_any_task = True  # Or only binary labels.
    reads_text = False  # Whether it has an encoder for the schema's `texts`.
    task_class: type[BaseTask] = BaseTask  # Says how data is opened, before there is a model.
    attended: str | None = None  # The history whose `attention` and `attended` ids `call` notes.
    keeps_all_ids = True  # Whether an id without a row is one that it has not learned from.
    solver: BatchSolver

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
        self.settings = self.Settings.from_dict(settings)
        schema = self.checked_schema(schema, self.settings, settings.get("task"))
        self.schema = schema = with_vector_widths(schema)
        self.tower, self._has_wide, self._given_names = tower, wide, frozenset(settings)
        self.dense_device, self.traced = find_device(device), TracedSteps(self.settings.seed)
        self.use_embedder(self.make_embedder(schema, wide))
        self.solver = self.make_solver()
        object.__setattr__(self, "coverage", {})  # Keras would wrap it, to look for layers.

    # What an architecture may change.

    @classmethod
    def checked_schema(cls, schema: Schema, settings: CoreSettings, tasks: Tasks = None) -> Schema:
        """With the labels' tasks. `tasks` may hold instances, which `settings` only names."""
        if len(schema.labels) not in (counts := cls.label_counts):
            wanted = "one label" if counts[0] == 1 else f"{counts[0]} labels"
            how = "it with --label" if counts[0] == 1 else "them, as in --label=click,buy"
            raise InputError(
                f"{cls.__name__} needs {wanted}{' or more' * (len(counts) > 1)}, and the schema "
                f"has {', '.join(schema.labels) or 'none'}; name {how}"
            )
        if schema.texts and not cls.reads_text:
            raise InputError(f"{cls.__name__} reads no `texts`; use bert, or `zoo data embed`")
        tasks = settings.chosen_tasks and (tasks or settings.chosen_tasks)
        if not cls.takes_any_task:
            require_binary(schema.with_tasks(tasks), cls.__name__)
        schema = with_chosen_tasks(schema, tasks, settings.regression_options)
        if settings.negative_rate != 1 and (len(schema.labels) != 1 or schema.other_tasks):
            raise InputError("negative_rate: needs a model of one label, whose --task is binary")
        return schema

    def make_task(self) -> BaseTask:
        return task_for(self.schema)

    def make_solver(self) -> BatchSolver:
        return GradientSolver(self)

    def make_embedder(self, schema: Schema, wide: bool) -> Embedder:
        chosen = self.settings
        parts = functools.partial(self.row_parts, wide=wide)
        return Embedder(schema, chosen.embed_size, parts, chosen.seed, chosen)

    def row_parts(self, dim: int, wide: bool) -> list[Part]:
        chosen, schema = self.settings, self.schema
        factor = self.task.row_rate_factor if schema.other_tasks else 1
        ids = sum(feature.is_embedded for feature in schema.features) + len(schema.crosses)
        parts = [Part(EMBEDDING, dim, chosen.for_embeddings(factor, ids), chosen.init_scale)]
        return [*parts, Part(WIDE, self.task.width, chosen.for_wide(factor))] if wide else parts

    def call(self, features: Features) -> tf.Tensor:
        if self.tower is None:
            raise InputError("give zoo.Model a `tower`, or subclass it and write `call`")
        return self.tower(features.concat())

    # What solvers and evaluation use.

    @functools.cached_property
    def task(self) -> BaseTask:  # type: ignore[override]
        """What it predicts. `task.width` is the number of logits."""
        task, loss = self.make_task(), self.compiled.loss
        task.use_loss(None if isinstance(loss, Custom) else loss, self.compiled.loss_weights)
        return task

    def use_schema(self, schema: Schema) -> None:
        """Takes on the same features with other scales and boundaries, which are constants."""
        if schema != self.schema:
            self.schema = schema
            self._forget_graphs()

    def as_it_was_then(self, checkpoint: Checkpoint) -> dict[str, Any]:
        own = self.settings
        older = own.older_defaults(checkpoint.about["settings"])
        if not (older := {n: one for n, one in older.items() if n not in self._given_names}):
            return {}
        self.settings = then = dataclasses.replace(own, **older)
        embedder, self.settings = self.make_embedder(self.schema, self._has_wide), own
        return {"settings": then, "embedder": embedder}

    def use_attributes(self, attributes: Mapping[str, Any]) -> None:
        super().use_attributes(attributes)
        if attributes:
            self._forget_graphs()

    def _forget_graphs(self) -> None:
        self.__dict__.pop("task", None)
        self.traced = TracedSteps(self.settings.seed, self.run_eagerly)

    def build_weights(self) -> None:
        if not self.built:
            with seeded(self.settings.seed), as_first_raised():
                self.score_logits(Batch.blank(self.schema, 2))
            name_ops_by_place(self)
        refuse_keras_3_layers(self)
        self.solver.store_weights()

    def start_rows(self, source: Source) -> None:
        self.coverage.update(
            start_vocabularies(self.embedder, self.schema, used_in(self.schema, source))
        )

    def has_rows(self, vocabulary: str, ids: np.ndarray) -> np.ndarray:
        return self.embedder.has_rows(vocabulary, ids)

    def output_biases(self) -> list[tf.Variable]:
        """Those that can start the logits at the labels' base rates: one for each way there."""
        layers, last = all_layers(self), getattr(self.tower, "layers", [None])[-1]
        wide = [one.bias for one in layers if isinstance(one, Wide) and one.kernel is not None]
        heads = [bias for one in layers if isinstance(one, Rocket) for bias in one.output_biases]
        is_head = isinstance(last, keras.layers.Dense) and last.use_bias
        return wide[:1] or heads or ([last.bias] if is_head else [])

    def pulled_logits(
        self,
        batch: Batch,
        pulled: Pulled,
        objective: Objective | None,
        notes: Outputs | None = None,
    ) -> tf.Tensor:
        """There is an `objective` only in training. `notes` gets those of the Features."""
        blocks = self.blocks_of(pulled, pulled.blocks)
        features = Features(pulled.schema, pulled.batch, blocks, None, self.task.width, objective)
        features.notes = {} if notes is None else notes
        if objective:
            seed_by_step(self, self.settings.seed, self.embedder.steps)
        with stock_ops(self.dense_device != HOST):
            logits = self.task.checked_logits(self(features, training=bool(objective)), batch.size)
        is_corrected = not objective and self.settings.negative_rate != 1
        return logits + math.log(self.settings.negative_rate) if is_corrected else logits

    def score_logits(self, batch: Batch, notes: Outputs | None = None) -> tf.Tensor:
        with tf.device(HOST):
            pulled = self.embedder.pull(batch, self.schema, training=False)
        with tf.device(self.dense_device):
            return self.pulled_logits(batch, pulled, None, notes)

    def mean_loss(self, batch: Batch, logits: tf.Tensor) -> tf.Tensor:
        samples = tf.cast(tf.maximum(batch.size, 1), tf.float32)
        with stock_ops(self.dense_device != HOST):
            return tf.add_n([self.task.summed_loss(batch, logits) / samples, *self.losses])

    def keras_metrics(self, batch: Batch, logits: tf.Tensor) -> dict[str, tf.Tensor]:
        if has_keras_metrics(self) and (arguments := self.task.keras_arguments(batch, logits)):
            self.compiled_metrics.update_state(*arguments)
        return self.get_metrics_result()

    # Keras's interface.

    def compile(
        self,
        optimizer: keras.optimizers.Optimizer | str | None = None,
        loss: KerasLoss | str | None = None,
        metrics: Metrics = None,
        weighted_metrics: Metrics = None,
        run_eagerly: bool = False,
        *,
        loss_weights: compiling.LossWeights = None,
        steps_per_execution: int | None = None,
        jit_compile: bool | None = None,
    ) -> None:
        """Optional: without it, the model has its settings' optimizer and its task's metrics.

        Args:
            optimizer: For the dense weights. That of the rows is a setting of the model.
            loss: In the place of the task's. It gets labels and scores, each [samples, 1] but for a
                score for each class, and gives a loss for each sample. With `from_logits=True` it
                gets logits. For a loss that `load` brings back, subclass `zoo.Task`.
            metrics: The task's own names, such as "auc", "gauc", "ndcg@5" or "rmse", are exact and
                use the sample weights. Any other metric is Keras's, on the scores.
            weighted_metrics: The same, and Keras's use the sample weights too.
            run_eagerly: Runs `call` without a graph, for debugging.
            loss_weights: A factor for each label, as a list or by name.
            steps_per_execution: Changes nothing. Steps run several at a time wherever no callback
                needs each one.
            jit_compile: Is refused.

        Example:
            model.compile("adagrad", metrics=["auc", zoo.keras.metrics.Precision()])
        """
        if jit_compile:
            raise InputError("jit_compile: XLA cannot compile the ops on ids; leave it out")
        given = compiling.checked(optimizer, loss, loss_weights, self.schema.labels)
        self.make_task().use_loss(given.loss, given.loss_weights)  # It may refuse them.
        exact, plain = compiling.split_metrics(metrics, self.task)
        also_exact, weighted = compiling.split_metrics(weighted_metrics, self.task)
        with tf.device(self.dense_device):
            given, optimizer = self.solver.compile(given)
            super().compile(optimizer, None, plain, None, weighted, run_eagerly)
        self.compiled, self.exact_metrics = given, tuple(dict.fromkeys(exact + also_exact))
        self._forget_graphs()

    def compile_by_default(self) -> None:
        """Or as it was compiled when it was saved."""
        if not is_compiled(self):
            stored = self.compiled
            kept = {n: one for n, one in vars(stored).items() if one and type(one) is not Custom}
            self.compile(metrics=self.task.default_metrics(), **kept)
            if stored.lost("optimizer", "loss"):
                self.compiled = stored

    @property
    def metrics_names(self) -> list[str]:
        return ["loss", *self.exact_metrics, *super().metrics_names]

    def fit(
        self,
        x: object,
        y: object = None,
        batch_size: int | None = None,
        epochs: int | None = None,
        verbose: int | str = "auto",
        callbacks: Callbacks = None,
        validation_split: float = 0.0,
        validation_data: object = None,
        shuffle: bool = True,
        class_weight: ClassWeights | None = None,
        sample_weight: object = None,
        initial_epoch: int = 0,
        steps_per_epoch: int | None = None,
        validation_steps: int | None = None,
        validation_batch_size: int | None = None,
        validation_freq: int | Container[int] = 1,
    ) -> keras.callbacks.History:
        """Trains the model. The arguments that are not listed here are as in Keras.

        Args:
            x: The data, with its labels.
            y: For a DataFrame: the labels, [samples], in the place of the schema's column.
            batch_size: By default as suits the data's size.
            epochs: By default as many as help, as a trial on the validation data or on a slice of
                `x` shows. A large set gets one.
            validation_split: The share at the end of a DataFrame to validate on.
            validation_data: Or data, `(x, y)` or `(x, y, sample_weight)`.
            class_weight: A factor by class: 0 and 1, or the names of a multi-class label's.
            sample_weight: For a DataFrame: [samples], in the place of the schema's column.

        Example:
            history = model.fit("train.csv", validation_data="valid.csv", epochs=3)
        """
        train = open_labelled(self.task, x, y, sample_weight)
        train, valid = with_validation(self.task, train, validation_data, validation_split)
        if find_role():
            warnings.warn(_ALONE, stacklevel=2)
        if steps_per_epoch:
            self.solver.require_steps("steps_per_epoch")
        samples = self.samples_of(train, batch_size, class_weight)
        evaluation = functools.partial(
            Evaluation, self, batch_size=validation_batch_size, steps=validation_steps
        )
        if epochs is None and not (steps_per_epoch or initial_epoch):
            epochs = choose_epochs(self, samples, evaluation(valid) if valid else None, shuffle)
        training = self.training_on(samples, epochs, initial_epoch)
        training.shuffle, training.steps_per_epoch = shuffle, steps_per_epoch
        if valid:
            training.validate = evaluation(valid, frequency=validation_freq).checked()
        return training.run(callbacks, verbose, initial_epoch)

    def samples_of(
        self, data: Labelled, batch_size: int | None, class_weight: ClassWeights | None = None
    ) -> Samples:
        self._prepare_to_train(data.source)
        if batch_size is None:
            size = data.source.estimate_samples()
            batch_size = self.solver.default_batch_size(size, self.executor.workers)
        factors = self.task.class_factors(class_weight) if class_weight else ()
        return Samples(data.source, batch_size, data.weight, factors)

    def training_on(self, samples: Samples, epochs: int | None, initial_epoch: int = 0) -> Training:
        usual = self.solver.default_epochs(samples.source.estimate_samples())
        epochs = usual if epochs is None else epochs
        if epochs - initial_epoch > 1 and self.schema.has_statistics:
            raise InputError("in a second epoch, `statistics` would hold each sample's own label")
        return Training(self, Epochs(samples, epochs), may_repeat=epochs <= usual)

    def _prepare_to_train(self, source: Source) -> None:
        if lost := self.compiled.lost("optimizer", "loss"):
            raise InputError(lost)
        self.use_schema(measure(self.schema, source))
        self.compile_by_default()

    def evaluate(
        self,
        x: object,
        y: object = None,
        batch_size: int | None = None,
        verbose: int | str = "auto",
        sample_weight: object = None,
        steps: int | None = None,
        callbacks: Callbacks = None,
        return_dict: bool = False,
    ) -> Any:
        """The loss and the metrics. The arguments that are not listed here are as in `fit`.

        Args:
            x: The data, with its labels.
            return_dict: Gives them by name, with the number of `samples`, rather than as a list.

        Example:
            model.evaluate("test.csv", return_dict=True)["auc"]
        """
        evaluation = Evaluation(
            self, open_labelled(self.task, x, y, sample_weight), batch_size, steps
        )
        if lost := self.compiled.lost("loss"):
            warnings.warn(f"`loss` is the task's own here: {lost}", stacklevel=2)
        self.compile_by_default()
        logs, samples = evaluation.run(callback_list(self, callbacks, epochs=1, steps=steps))
        if verbose:
            print(f"{samples:,} samples", *format_logs(logs), sep="  ", file=sys.stderr)
        if return_dict:
            return {"samples": samples} | logs
        return list(logs.values()) if len(logs) > 1 else logs["loss"]

    def predict(
        self,
        x: object,
        batch_size: int | None = None,
        verbose: int | str = "auto",
        steps: int | None = None,
        callbacks: Callbacks = None,
    ) -> np.ndarray:
        """The scores, [samples, columns], in the order of the input.

        A binary label has a column of probabilities, and a number one in its own unit. A
        multi-class label has a probability for each of `task.target.classes`.

        Args:
            x: The data. It needs no labels.

        Example:
            frame["score"] = model.predict(frame)[:, 0]
        """
        names = self.task.array_names
        batches = self.predict_batches(x, batch_size, steps=steps, callbacks=callbacks)
        scores = [np.column_stack([outputs[name] for name in names]) for _, outputs in batches]
        return np.concatenate(scores) if scores else np.zeros([0, len(names)], np.float32)

    def predict_batches(
        self,
        x: object,
        batch_size: int | None = None,
        *,
        keep: Sequence[str] = (),
        steps: int | None = None,
        callbacks: Callbacks = None,
    ) -> Iterator[tuple[Batch, Outputs]]:
        """Like `predict`, a batch at a time, in bounded memory."""
        self.compile_by_default()
        self.build_weights()
        task, (schema, batching) = self.task, self.task.prediction_inputs()
        source, size = task.open_unlabelled(x), batch_size or task.scoring_batch_size
        reader = WatchedReader(self if self.steps else None, source, schema, size, keep, batching)

        def step(batch: Batch) -> Outputs:
            step_counter(self, "predict").assign_add(1)
            outputs = task.predict(
                batch, functools.partial(self.score_logits, notes=(notes := Outputs()))
            )
            return notes | outputs

        batches = self.traced.scoring(step, "predict", reader, steps, self.executor.cluster)
        return predict_loop(batches, callback_list(self, callbacks, epochs=1, steps=steps))

    def train_on_batch(self, x: object, y: object = None, sample_weight: object = None) -> float:
        """One step on all of `x`, a DataFrame or dict. Returns the loss."""
        self.solver.require_steps("train_on_batch")
        data = open_labelled(self.task, x, y, sample_weight)
        self._prepare_to_train(data.source)
        prepare_optimizer(self)
        return self.solver.step_on(Samples(data.source, 2**31 - 1, data.weight))

    def test_on_batch(self, x: object, y: object = None, sample_weight: object = None) -> Any:
        return self.evaluate(x, y, verbose=0, sample_weight=sample_weight)

    def predict_on_batch(self, x: object) -> np.ndarray:
        return self.predict(x)

    # Beyond Keras.

    def explain(self, x: object, top: int = 3) -> pd.DataFrame:
        """Each sample's score, and the history items that drew the most attention.

        Args:
            x: The data. It needs no labels.
            top: How many items to show, as `attended_1` with its weight `attention_1`, and so on.
        """
        return explained(self, x, top)

    def importance(
        self, x: object, metric: str | None = None, samples: int = 100_000
    ) -> pd.DataFrame:
        """How much worse a metric gets when each feature's values are shuffled among the samples.

        It has the columns `feature`, `metric` and `importance`, and a 95% interval from `low` to
        `high`. The most important feature comes first.

        Args:
            x: Labelled data that the model has not been trained on.
            metric: One of the task's, or `loss`. By default the first that `evaluate` gives.
            samples: About the most to use. They are taken from all over the data.

        Example:
            model.importance("test.csv").head()
        """
        self.compile_by_default()
        self.build_weights()
        return importance(self, open_labelled(self.task, x), metric, samples)

    def export(
        self,
        filepath: PathLike,
        *,
        precision: str = "float32",
        drop_below: int = 0,
        join: Joins | None = None,
    ) -> None:
        """Writes a SavedModel that takes raw columns, and needs only stock TensorFlow.

        Args:
            filepath: A folder.
            precision: Of the rows: `float32`, `float16` or `int8`.
            drop_below: Leaves out the ids that fewer samples have held.
            join: Side tables by their keys, such as `{"user_id": "users.csv"}`. The export holds
                them, and takes the keys in the place of their columns.

        Example:
            model.export("served/1", precision="float16")
        """

        def forward(frozen: Mapping[int, FrozenTable], batch: Batch) -> tf.Tensor:
            return self.pulled_logits(
                batch, self.embedder.pull(batch, self.schema, False, frozen), None
            )

        contents = self._contents(precision, drop_below).joining(join)
        export_model(
            filepath,
            contents,
            lambda frozen: self.task.signatures(functools.partial(forward, frozen)),
        )

    def publish(
        self,
        folder: PathLike,
        *,
        delta: bool = False,
        precision: str = "float32",
        drop_below: int = 0,
        join: Joins | None = None,
    ) -> Path:
        """Exports as a folder's next numbered version, for `zoo serve`, and returns its path.

        Args:
            folder: Of the versions.
            delta: Adds only what has changed to the newest version, if that is possible.
            precision: As for `export`.
            drop_below: As for `export`.
            join: As for `export`.
        """
        export = functools.partial(self.export, precision=precision, drop_below=drop_below)
        return self._publisher_for(folder).publish(
            functools.partial(export, join=join) if join else export,
            self._contents(precision, drop_below).joining(join) if delta else None,
        )

    def _contents(self, precision: str, drop_below: int) -> Contents:
        return contents_of(self, precision, drop_below)

    def warm_start(self, filepath: PathLike, data: object = None) -> None:
        """Like `load_weights`, but features may have been added or removed.

        Args:
            filepath: The folder that `save` wrote, or a `model_dir`.
            data: Samples on which to check that the scores stay the same, as an added feature has
                outgoing weights of zero, and that the ids are spelled as they were.
        """
        warm_start(self, filepath, None if data is None else self.task.open_labelled(data))

    def add_vectors(self, vocabulary: str, vectors: object) -> int:
        """Gives new ids their vectors, or replaces those of known ones. Returns how many.

        Args:
            vocabulary: That of a feature with `init_from`.
            vectors: Any kind of source that `init_from` takes.

        Example:
            model.add_vectors("item", "new_titles.parquet")
            model.publish("served", delta=True)
        """
        return len(add_vectors(self.embedder, self.schema, vocabulary, vectors))

    def fill_from_tfra(self, vocabulary: str, variable: object) -> int:
        """Copies a vocabulary's embeddings in, and returns how many.

        Args:
            vocabulary: A feature's name, unless the schema gives the feature a `vocabulary`.
            variable: A `tfra.dynamic_embedding.Variable` of the same width.
        """
        self.build_weights()
        return Vocabulary(self.embedder, vocabulary).fill_from(variable, self.schema.id_rule)
