"""Writes a model as a checkpoint, and restores it."""

import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import NoReturn, Protocol

import numpy as np

from zoo.artifacts.checkpoint import Checkpoint, write_checkpoint
from zoo.core.errors import InputError
from zoo.core.files import PathLike, require_known
from zoo.core.internals import is_compiled
from zoo.core.settings import Json
from zoo.data.inheriting import inherit_scales
from zoo.data.schema import Schema
from zoo.embedding.statistics import with_statistics
from zoo.engine.solver import Solver
from zoo.engine.trainable import Trainable
from zoo.models.weights import OptimizerState, named_weights
from zoo.solvers.compiled import Compiled

_LOSSY_SUFFIXES = (".h5", ".hdf5", ".keras")


class Storable(Trainable, Protocol):
    compiled: Compiled
    weight_scale: float
    trains_flat: bool
    only_data: int | None
    repeats: int
    loaded_optimizer: OptimizerState | None

    @property
    def solver(self) -> Solver: ...
    def build_weights(self) -> None: ...
    def use_schema(self, schema: Schema) -> None: ...
    def own_arrays(self) -> Mapping[str, np.ndarray]: ...


def refuse_lossy(way: str) -> NoReturn:
    raise InputError(
        f"{way} would leave out the embedding rows. Use model.save('a_folder') or "
        "ModelCheckpoint('a_folder') to keep a model, and model.export('a_folder') to serve it"
    )


def check_save_path(path: PathLike, save_format: str | None = None) -> None:
    require_known(path)
    if str(path).endswith(_LOSSY_SUFFIXES) or save_format not in (None, "tf"):
        refuse_lossy(f"The {save_format or Path(path).suffix} format")


def write_model(model: Storable, path: PathLike, notes: Json | None) -> None:
    embedder, state = model.embedder, model.fit_state
    optimizer = model.loaded_optimizer or OptimizerState.of(model.optimizer)
    store = "flat" if model.settings.store == "flat" else None  # It must open without TFRA.
    about = {
        "model": type(model).__name__,
        "settings": model.settings.to_dict() | {"store": store},
        "schema": model.schema.to_dict(),
        "steps": model.steps,
        "optimizer": optimizer.kind,
        "compiled": model.compiled.to_dict(),
        "weight_scale": model.weight_scale,
        "trains_flat": model.trains_flat,
        "only_data": model.only_data,
        "repeats": model.repeats,
        "is_relearning": model.is_relearning,
        "bookmark": state and state.bookmark(),
        "notes": notes,
        **embedder.upkeep.state(),
    }
    folders: dict[str, Mapping] = {
        "weights": {name: one.numpy() for name, one in named_weights(model).items()},
        "optimizer": dict(enumerate(optimizer.arrays)),
        "solver": model.solver.state(),
        "own": model.own_arrays(),
        "tally": state.tally_so_far() if state else {},
        "filter": {
            d: t.swap_filter() for d, t in embedder.tables.items() if t.admission.filter_bytes
        },
    }
    arrays = {f"{at}/{name}": one for at, some in folders.items() for name, one in some.items()}
    write_checkpoint(path, about, arrays, embedder.tables)


def restore_weights(model: Storable, checkpoint: Checkpoint, *, with_rows: bool) -> None:
    """The model is changed only once the checkpoint is known to fit."""
    path, stored_schema = checkpoint.path, Schema.from_dict(checkpoint.about["schema"])
    if not is_same_shape(model.schema, stored_schema):
        raise InputError(
            f"{path} was trained on other features or other crosses, or on another order "
            "of them; `warm_start` takes such a checkpoint"
        )
    require_same_tasks(model.schema, stored_schema, path)
    schema = inherit_scales(model.schema, stored_schema, path)
    model.build_weights()
    arrays, weights = checkpoint.dense("weights/"), named_weights(model)
    wanted = {name: tuple(weight.shape) for name, weight in weights.items()}
    stored = {name: array.shape for name, array in arrays.items()}
    for name in wanted | stored:
        if wanted.get(name) != stored.get(name):
            raise InputError(
                f"{path} does not fit this model: {name} is {stored.get(name, 'absent')} "
                f"there and {wanted.get(name, 'absent')} here"
            )
    if with_rows:
        checkpoint.restore_tables(model.embedder.tables)
    for name, weight in weights.items():
        weight.assign(arrays[name])
    model.use_schema(schema)
    numbered = checkpoint.dense("optimizer/")
    slots = [numbered[str(number)] for number in range(len(numbered))]
    model.loaded_optimizer = OptimizerState(checkpoint.about["optimizer"], slots)


def restore_progress(model: Storable, checkpoint: Checkpoint) -> None:
    """The step, what `compile` was given, and what admission and expiry have seen."""
    about, filters = checkpoint.about, checkpoint.dense("filter/")
    model.embedder.steps.assign(about["steps"])
    model.embedder.upkeep.restore(about)
    model.weight_scale = about.get("weight_scale", 1.0)
    model.trains_flat = about.get("trains_flat", False)
    model.only_data, model.repeats = about.get("only_data"), about.get("repeats", 0)
    model.is_relearning = about.get("is_relearning", False)
    compiled = Compiled.from_dict(about.get("compiled", {}))
    if not is_compiled(model):
        model.compiled = compiled
    elif compiled.loss and not model.compiled.loss:
        warnings.warn(
            f"{checkpoint.path} was trained with another loss than this model's", stacklevel=2
        )
    for dim, table in model.embedder.tables.items():
        if size := table.admission.filter_bytes * len(table.shards):
            stored = filters.get(str(dim), np.zeros(0))
            table.swap_filter(stored if len(stored) == size else np.zeros(size, np.uint8))


def require_same_tasks(schema: Schema, stored: Schema, path: PathLike) -> None:
    """Under another task, the same logits would mean something else."""
    for ours, theirs in zip(schema.label_targets, stored.label_targets, strict=False):
        has_new_class = {*ours.classes} - {*theirs.classes}
        if (ours.task, ours.kind) != (theirs.task, theirs.kind) or has_new_class:
            raise InputError(
                f"{path} was trained for {theirs.details() or theirs.kind}, and this model's "
                f"--task is {ours.details() or ours.kind}"
            )


def is_same_shape(schema: Schema, stored: Schema) -> bool:
    """Whether they give a model the same inputs, in the same order."""
    ours, theirs = ([f.name for f in with_statistics(s).features] for s in (schema, stored))
    return ours == theirs and schema.crosses == stored.crosses
