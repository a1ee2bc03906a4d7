"""Keras's ways of saving a model. Each keeps the rows, or is refused."""

import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
import tensorflow as tf
import tf_keras as keras

from zoo.artifacts.checkpoint import Checkpoint, open_checkpoint, write_checkpoint
from zoo.data.feature import START_OPTIONS, Feature
from zoo.data.limits import LIMITS
from zoo.data.schema import Schema
from zoo.embedding.statistics import with_statistics
from zoo.errors import InputError
from zoo.files import PathLike, require_local
from zoo.models.compiled import Compiled

_LOSSY_SUFFIXES = (".h5", ".hdf5", ".keras")
_SCALES = ("scale", "center", "spread", "buckets")


def refuse_lossy(way: str) -> NoReturn:
    raise InputError(
        f"{way} would leave out the embedding rows. Use model.save('a_folder') or "
        "ModelCheckpoint('a_folder') to keep a model, and model.export('a_folder') to serve it"
    )


def check_save_path(path: PathLike, save_format: str | None = None) -> None:
    require_local(path)
    if str(path).endswith(_LOSSY_SUFFIXES) or save_format not in (None, "tf"):
        refuse_lossy(f"The {save_format or Path(path).suffix} format")


class Saving(keras.Model):
    compiled = Compiled()
    weight_scale = 1.0  # On the sample weights, in training; see adapting.py.
    _stored_optimizer: "_OptimizerState | None" = None

    def save(
        self,
        filepath: PathLike,
        overwrite: bool = True,
        save_format: str | None = None,
        options: Any = None,
    ) -> None:
        """Writes a folder with the schema, settings, weights, rows and optimizer state."""
        check_save_path(filepath, save_format)
        if not overwrite and Path(filepath).exists():
            raise InputError(f"{filepath} exists, and overwrite is False")
        self.write(filepath)

    def write(self, filepath: PathLike, notes: Mapping[str, Any] | None = None) -> None:
        """A checkpoint, with the `notes` of a run."""
        self.build_weights()
        self.settle()
        state = self._stored_optimizer or _OptimizerState.of(self.optimizer)
        store = "flat" if self.settings.store == "flat" else None  # It must open without TFRA.
        about = {
            "model": type(self).__name__,
            "settings": self.settings.to_dict() | {"store": store},
            "schema": self.schema.to_dict(),
            "steps": self.steps,
            "optimizer": state.kind,
            "compiled": self.compiled.to_dict(),
            "weight_scale": self.weight_scale,
            "bookmark": self.fit_state.bookmark() if self.fit_state else None,
            "notes": notes,
            **self.embedder.upkeep.state(),
        }
        arrays = {f"weights/{name}": one.numpy() for name, one in self.named_weights().items()}
        arrays |= {f"optimizer/{number}": array for number, array in enumerate(state.arrays)}
        arrays |= {f"solver/{name}": array for name, array in self.solver_state().items()}
        arrays |= {f"own/{name}": array for name, array in self.own_arrays().items()}
        so_far = self.fit_state.tally_so_far() if self.fit_state else {}
        arrays |= {f"tally/{name}": array for name, array in so_far.items()}
        tables = self.embedder.tables.items()
        arrays |= {
            f"filter/{dim}": t.swap_filter() for dim, t in tables if t.admission.filter_bytes
        }
        write_checkpoint(filepath, about, arrays, self.embedder.tables)

    save_weights = save

    def settle(self) -> None:
        if self.fit_state:
            self.fit_state.settle()

    def solver_state(self) -> Mapping[str, np.ndarray]:
        """What a solver in mid-run needs to go on. `resume_solver` gets it back."""
        return {}

    def resume_solver(self, state: Mapping[str, np.ndarray]) -> None: ...

    def own_arrays(self) -> Mapping[str, np.ndarray]:
        """What else a model must keep. `restore_own` gets the checkpoint that holds them."""
        return {}

    def restore_own(self, checkpoint: Checkpoint) -> None: ...

    def check_stored(self, checkpoint: Checkpoint) -> None:
        """Refuses a checkpoint that fits in its shapes, but not in its meaning."""

    def use_schema(self, schema: Schema) -> None:
        self.schema = schema

    @classmethod
    def from_schema(cls, schema: Schema, **arguments: Any) -> Any:
        return cls(schema, **arguments)

    @classmethod
    def load(cls, filepath: PathLike, **arguments: Any) -> Any:
        """The model that `save` wrote, or a `model_dir` holds. `arguments` go to the class."""
        checkpoint = open_checkpoint(filepath)
        about = checkpoint.about
        if about["model"] != cls.__name__:
            raise InputError(f"{filepath} holds a {about['model']}, not a {cls.__name__}")
        if arguments.get("store") is None:
            arguments.pop("store", None)
        model = cls.from_schema(
            Schema.from_dict(about["schema"]),
            **cls.Settings.from_stored(about["settings"]) | arguments,
        )
        model.load_weights(checkpoint.path)
        return model

    def load_weights(self, filepath: PathLike, options: Any = None) -> None:
        """Restores everything, the numbers' scales too, even before the model's first call."""
        checkpoint = open_checkpoint(filepath)
        self.check_stored(checkpoint)
        self.load_dense(checkpoint, with_rows=True)
        self.restore_own(checkpoint)
        self.restore_progress(checkpoint)
        self.embedder.started = set(self.embedder.dims)

    def restore_progress(self, checkpoint: Checkpoint) -> None:
        """The step, and what admission and expiry have seen."""
        about, filters = checkpoint.about, checkpoint.dense("filter/")
        self.embedder.steps.assign(about["steps"])
        self.embedder.upkeep.restore(about)
        self.weight_scale = about.get("weight_scale", 1.0)
        compiled = Compiled.from_dict(about.get("compiled", {}))
        if not self._is_compiled:
            self.compiled = compiled
        elif compiled.loss and not self.compiled.loss:
            warnings.warn(
                f"{checkpoint.path} was trained with another loss than this model's log loss",
                stacklevel=2,
            )
        for dim, table in self.embedder.tables.items():
            if size := table.admission.filter_bytes * len(table.shards):
                stored = filters.get(str(dim), np.zeros(0))
                table.swap_filter(stored if len(stored) == size else np.zeros(size, np.uint8))

    def load_dense(self, checkpoint: Checkpoint, *, with_rows: bool = False) -> None:
        filepath, stored_schema = checkpoint.path, Schema.from_dict(checkpoint.about["schema"])
        if not is_same_shape(self.schema, stored_schema):
            raise InputError(
                f"{filepath} was trained on other features or other crosses, or on another order "
                "of them; `warm_start` takes such a checkpoint"
            )
        schema = inherit_scales(self.schema, stored_schema, filepath)
        self.build_weights()
        arrays, weights = checkpoint.dense("weights/"), self.named_weights()
        wanted = {name: tuple(weight.shape) for name, weight in weights.items()}
        stored = {name: array.shape for name, array in arrays.items()}
        for name in wanted | stored:
            if wanted.get(name) != stored.get(name):
                raise InputError(
                    f"{filepath} does not fit this model: {name} is {stored.get(name, 'absent')} "
                    f"there and {wanted.get(name, 'absent')} here"
                )
        if with_rows:
            checkpoint.restore_tables(self.embedder.tables)
        for name, weight in weights.items():
            weight.assign(arrays[name])
        self.use_schema(schema)
        numbered = checkpoint.dense("optimizer/")
        slots = [numbered[str(number)] for number in range(len(numbered))]
        self._stored_optimizer = _OptimizerState(checkpoint.about["optimizer"], slots)

    def resume_from(self, filepath: PathLike) -> None:
        """For a callback's `on_train_begin`: goes on from where the checkpoint's `fit` was."""
        self.load_weights(filepath)
        self.prepare_optimizer()
        checkpoint = Checkpoint(filepath)
        self.resume_solver(checkpoint.dense("solver/"))
        self.fit_state.restore(checkpoint.about["bookmark"], checkpoint.dense("tally/"))

    def prepare_optimizer(self) -> None:
        """Makes the dense optimizer's variables, with the loaded state if it is of their kind."""
        self.build_weights()
        with tf.device(self.dense_device):
            if isinstance(self.optimizer, keras.optimizers.legacy.Optimizer):
                self.optimizer._create_all_weights(self.trainable_weights)
            else:
                self.optimizer.build(self.trainable_weights)
        if self._stored_optimizer:
            self._stored_optimizer.restore(self.optimizer)
            self._stored_optimizer = None

    def named_weights(self) -> dict[str, tf.Variable]:
        """The dense weights by attribute path, which does not depend on what else was built."""
        found: dict[int, tuple[str, tf.Variable]] = {}
        children = super()._trackable_children("checkpoint")
        for name, variable in _variables_under(children, "", {id(self)}):
            found.setdefault(id(variable), (name, variable))
        return dict(found.values())

    def get_weights(self) -> list[np.ndarray]:
        """The dense weights, then each Table's keys and whole rows: a copy of everything."""
        self.build_weights()
        arrays = [weight.numpy() for weight in self.named_weights().values()]
        for table in self.embedder.tables.values():
            keys, rows = map(np.concatenate, zip(*table.scan(), strict=True))
            order = np.argsort(keys)
            arrays += [keys[order], rows[order]]
        return arrays

    def set_weights(self, weights: list[np.ndarray]) -> None:
        self.build_weights()
        dense, tables = list(self.named_weights().values()), self.embedder.tables.values()
        rest = weights[len(dense) :]
        shapes = [tuple(weight.shape) for weight in dense]
        for keys, table in zip(rest[::2], tables, strict=False):
            shapes += [(len(keys),), (len(keys), table.words)]
        fits = len(rest) == 2 * len(tables) and [np.shape(one) for one in weights] == shapes
        if not fits or any(rows.dtype != np.uint32 for rows in rest[1::2]):
            raise InputError("set_weights needs the list that get_weights gave, rows included")
        for weight, value in zip(dense, weights, strict=False):
            weight.assign(value)
        for table, keys, rows in zip(tables, rest[::2], rest[1::2], strict=True):
            table.clear()
            table.write(keys, rows)
        self.embedder.upkeep.recount()

    def _trackable_children(self, save_type: str = "checkpoint", **kwargs: Any) -> NoReturn:
        refuse_lossy("tf.train.Checkpoint or tf.saved_model.save")

    def get_config(self) -> NoReturn:
        refuse_lossy("Saving or cloning through Keras's config")

    def __reduce__(self) -> NoReturn:
        refuse_lossy("Pickling")

    def __deepcopy__(self, memo: Any) -> NoReturn:
        refuse_lossy("Copying")


class _OptimizerState:
    def __init__(self, kind: str | None, arrays: list[np.ndarray]) -> None:
        self.kind, self.arrays = kind, arrays

    @classmethod
    def of(cls, optimizer: Any) -> "_OptimizerState":
        if optimizer is None:
            return cls(None, [])
        return cls(type(optimizer).__name__, [one.numpy() for one in optimizer.variables()])

    def restore(self, optimizer: Any) -> None:
        """Another kind of optimizer starts afresh, as it does when Keras compiles again."""
        variables = optimizer.variables()
        fits = [one.shape for one in variables] == [one.shape for one in self.arrays]
        if self.kind == type(optimizer).__name__ and fits:
            for variable, array in zip(variables, self.arrays, strict=True):
                variable.assign(array)


def _variables_under(
    children: dict[str, Any], prefix: str, seen: set[int]
) -> Iterator[tuple[str, tf.Variable]]:
    for name, child in children.items():
        is_state = name in ("optimizer", "keras_api") or isinstance(child, keras.metrics.Metric)
        if is_state or id(child) in seen:
            continue
        if isinstance(child, tf.Variable):
            yield prefix + name, child
        elif hasattr(child, "_trackable_children"):
            below = child._trackable_children("checkpoint")
            yield from _variables_under(below, f"{prefix}{name}/", seen | {id(child)})


def is_same_shape(schema: Schema, stored: Schema) -> bool:
    """Whether they give a model the same inputs, in the same order."""
    ours, theirs = ([f.name for f in with_statistics(s).features] for s in (schema, stored))
    return ours == theirs and schema.crosses == stored.crosses


def inherit_scales(schema: Schema, stored: Schema, path: PathLike) -> Schema:
    """`schema`, with the scales and buckets, and the ways of reading ids and tokens, under which
    the stored weights were learned."""

    def measured(feature: Feature) -> tuple[str, ...]:
        if feature.kind == "number":
            return _SCALES
        is_open = feature.weights and feature.scale == "auto"
        return ("whole_items", *["scale", "spread"] * bool(is_open)) if feature.holds_ids else ()

    by_name, features = {feature.name: feature for feature in stored.features}, []
    for ours in schema.features:
        theirs = by_name.get(ours.name, ours)
        free = {"table", "separator", "statistics", *START_OPTIONS, *LIMITS, *measured(ours)}
        differs = any(vars(ours)[key] != vars(theirs)[key] for key in {*Feature.names()} - free)
        if differs or ours.is_embedded != theirs.is_embedded:
            raise InputError(f"{path} was trained with other options for {ours.name!r}")
        features.append(ours.replace(**{name: vars(theirs)[name] for name in measured(ours)}))
    return schema.replace(features=features, id_rule=stored.id_rule, pieces=stored.pieces)
