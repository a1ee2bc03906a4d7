"""What every Keras model with Tables has, whatever it is trained on."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NoReturn, TypeVar

import numpy as np
import tensorflow as tf
import tf_keras as keras

from zoo.artifacts.checkpoint import Checkpoint, open_checkpoint
from zoo.artifacts.publishing import Publisher
from zoo.core.display import table
from zoo.core.errors import InputError, NotLearningWarning
from zoo.core.files import PathLike, local, place_of
from zoo.core.settings import Json
from zoo.data.schema import Schema
from zoo.embedding.blocks import Block
from zoo.embedding.embedder import Embedder, Pulled
from zoo.embedding.exchange import Vocabulary
from zoo.embedding.table import HOST, Table
from zoo.engine.executors import Executor
from zoo.engine.health import WHILE_RELEARNING
from zoo.engine.solver import Solver
from zoo.engine.state import FitState
from zoo.layers.projections import Projections
from zoo.layers.rocket import Rocket
from zoo.models import saving
from zoo.models.weights import OptimizerState, named_weights
from zoo.solvers.compiled import Compiled
from zoo.solvers.settings import CommonSettings
from zoo.tasks.base import BaseTask

_Self = TypeVar("_Self", bound="RowModel")


class RowModel(keras.Model):
    """It holds a task, a solver and an executor. Each of Keras's ways of saving it keeps the rows,
    or is refused."""

    Settings: type[CommonSettings]
    settings: Any  # Of the class's own `Settings`.
    schema: Schema
    embedder: Embedder
    task: BaseTask
    solver: Solver
    vector_nets: Projections | None
    executor = Executor()
    fit_state: FitState | None = None
    dense_device = HOST
    exact_metrics: tuple[str, ...] = ()
    compiled = Compiled()
    weight_scale = 1.0  # On the sample weights, in training; see adapting.py.
    trains_flat = False  # Whether its shared tables are not worth their cost; likewise.
    only_data: int | None = None  # A checksum of the data, while it has trained on no other.
    repeats = 0  # Its passes over that data, after the first.
    is_relearning = False  # From when it forgets its rare ids, to the end of that epoch.
    loaded_optimizer: OptimizerState | None = None  # Until training needs it.
    _publisher: Publisher | None = None

    @property
    def num_rows(self) -> int:
        """How many ids have a row."""
        return self.embedder.num_rows

    @property
    def tables(self) -> list[Table]:
        """One for each width of embedding."""
        return list(self.embedder.tables.values())

    @property
    def steps(self) -> int:
        """How many steps it has trained for."""
        return int(self.embedder.steps.numpy())

    def use_embedder(self, embedder: Embedder) -> None:
        self.embedder = embedder
        self.vector_nets = Projections(self.schema, embedder) if embedder.projected else None

    def blocks_of(self, pulled: Pulled, blocks: Sequence[Block]) -> Sequence[Block]:
        """These of the pulled blocks, as `call` is to see them."""
        return self.vector_nets.blocks_of(pulled, blocks) if self.vector_nets else blocks

    def build_weights(self) -> None:
        """Makes the dense weights, and brings them up to date. Whatever needs them calls this."""
        self.built = True

    def use_schema(self, schema: Schema) -> None:
        self.schema = schema

    def flush(self) -> None:
        if self.fit_state:
            self.fit_state.flush()

    def save(
        self,
        filepath: PathLike,
        overwrite: bool = True,
        save_format: str | None = None,
        options: object = None,
    ) -> None:
        """Writes the schema, settings, weights, rows and optimizer state. `load` reads them.

        Args:
            filepath: A folder.
            overwrite: Whether to replace a model that is saved there.
            save_format: `h5` and `keras` are refused, as they would lose the rows.
            options: Not used.
        """
        saving.check_save_path(filepath, save_format)
        if not overwrite and local(filepath).exists():
            raise InputError(f"{filepath} exists, and overwrite is False")
        self.write(filepath)

    save_weights = save

    def write(self, filepath: PathLike, notes: Json | None = None) -> None:
        """A checkpoint, with the `notes` of a run."""
        self.build_weights()
        self.flush()
        saving.write_model(self, filepath, notes)

    def _publisher_for(self, folder: PathLike) -> Publisher:
        """It is kept, as it knows what the folder holds."""
        if not self._publisher or self._publisher.folder != place_of(folder):
            self._publisher = Publisher(folder)
        return self._publisher

    def own_arrays(self) -> Mapping[str, np.ndarray]:
        """What else a checkpoint must keep. `restore` gets it back."""
        return {}

    @classmethod
    def stored_arguments(cls, checkpoint: Checkpoint) -> dict[str, Any]:
        """What the class needs of a checkpoint to be made, beside the schema and the settings."""
        return {}

    @classmethod
    def from_schema(cls: type[_Self], schema: Schema, **arguments: Any) -> _Self:
        return cls(schema, **arguments)

    @classmethod
    def load(cls: type[_Self], filepath: PathLike, **arguments: Any) -> _Self:
        """Opens a stored model of this class.

        Args:
            filepath: The folder that `save` wrote, or a `model_dir`.
            **arguments: For the class, such as `device` or a `tower`.

        Example:
            model = MyModel.load("run")
        """
        checkpoint = open_checkpoint(filepath)
        about = checkpoint.about
        if about["model"] != cls.__name__:
            raise InputError(f"{filepath} holds a {about['model']}, not a {cls.__name__}")
        if arguments.get("store") is None:
            arguments.pop("store", None)
        settings = cls.Settings.from_checkpoint(about["settings"])
        settings |= cls.stored_arguments(checkpoint) | arguments
        model = cls.from_schema(Schema.from_dict(about["schema"]), **settings)
        model.load_weights(checkpoint.path)
        return model

    def load_weights(self, filepath: PathLike, options: object = None) -> None:
        """Restores everything, the numbers' scales too, even before the model's first call.

        Args:
            filepath: The folder that `save` wrote, or a `model_dir`.
            options: Not used.
        """
        self.restore(open_checkpoint(filepath))
        if self.is_relearning:
            warnings.warn(
                f"{filepath} was saved {WHILE_RELEARNING}", NotLearningWarning, stacklevel=2
            )

    def as_it_was_then(self, checkpoint: Checkpoint) -> dict[str, Any]:
        """The attributes that the defaults of the checkpoint's time would make different."""
        return {}

    @contextmanager
    def making_way_for(self, checkpoint: Checkpoint) -> Iterator[None]:
        """Around taking its weights. If it is refused, the model keeps its own."""
        older = self.as_it_was_then(checkpoint)
        own = {name: getattr(self, name) for name in older}
        try:
            self.use_attributes(older)
            yield
        except InputError:
            self.use_attributes(own)
            raise

    def use_attributes(self, attributes: Mapping[str, Any]) -> None:
        for name, value in attributes.items():
            setattr(self, name, value)

    def restore(self, checkpoint: Checkpoint) -> None:
        with self.making_way_for(checkpoint):
            saving.restore_weights(self, checkpoint, with_rows=True)
        saving.restore_progress(self, checkpoint)
        self.embedder.started = set(self.embedder.dims)

    def get_weights(self) -> list[np.ndarray]:
        """The dense weights, then each Table's keys and whole rows: a copy of everything."""
        self.build_weights()
        arrays = [weight.numpy() for weight in named_weights(self).values()]
        for one in self.tables:
            keys, rows = map(np.concatenate, zip(*one.scan(), strict=True))
            order = np.argsort(keys)
            arrays += [keys[order], rows[order]]
        return arrays

    def set_weights(self, weights: list[np.ndarray]) -> None:
        self.build_weights()
        dense = list(named_weights(self).values())
        rest, shapes = weights[len(dense) :], [tuple(weight.shape) for weight in dense]
        for keys, one in zip(rest[::2], self.tables, strict=False):
            shapes += [(len(keys),), (len(keys), one.words)]
        fits = len(rest) == 2 * len(self.tables) and [np.shape(one) for one in weights] == shapes
        if not fits or any(rows.dtype != np.uint32 for rows in rest[1::2]):
            raise InputError("set_weights needs the list that get_weights gave, rows included")
        for weight, value in zip(dense, weights, strict=False):
            weight.assign(value)
        for one, keys, rows in zip(self.tables, rest[::2], rest[1::2], strict=True):
            one.clear()
            one.write(keys, rows)
        self.embedder.upkeep.recount()

    def copy_to_tfra(self, vocabulary: str, variable: object) -> int:
        """Copies a vocabulary's embeddings out, and returns how many.

        Args:
            vocabulary: A feature's name, unless the schema gives the feature a `vocabulary`.
            variable: A `tfra.dynamic_embedding.Variable`, which keeps the other rows that it has.
        """
        self.build_weights()
        return Vocabulary(self.embedder, vocabulary).copy_into(variable)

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
        caption = f"{self!r}: {self.steps:,} steps, {self.num_rows:,} rows, {dense:,} dense weights"
        rockets = [one for one in vars(self).values() if isinstance(one, Rocket)]
        layers = [
            [name, type(one).__name__, one.count_params()]
            for owner in (self, *rockets)
            for name, value in vars(owner).items()
            if not name.startswith("_")
            for one in (tf.nest.flatten(value) if isinstance(value, list) else [value])
            if isinstance(one, keras.layers.Layer) and one.built and one not in rockets
        ]
        parts = table(["layer", "kind", "weights"], layers, caption)
        return "".join([parts, *(one._repr_html_() for one in self.tables)])

    def _trackable_children(self, save_type: str = "checkpoint", **kwargs: object) -> NoReturn:
        saving.refuse_lossy("tf.train.Checkpoint or tf.saved_model.save")

    def get_config(self) -> NoReturn:
        saving.refuse_lossy("Saving or cloning through Keras's config")

    def __reduce__(self) -> NoReturn:
        saving.refuse_lossy("Pickling")

    def __deepcopy__(self, memo: object) -> NoReturn:
        saving.refuse_lossy("Copying")
