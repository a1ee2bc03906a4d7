"""Starts a model from a checkpoint whose features may differ from its own."""

import itertools
import logging
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from zoo.artifacts.checkpoint import Checkpoint, open_checkpoint
from zoo.core.errors import InputError
from zoo.core.files import PathLike
from zoo.data.batch import Batch
from zoo.data.infer.labels import measure
from zoo.data.inheriting import inherit_scales
from zoo.data.reader import Batching, BatchReader
from zoo.data.schema import Schema
from zoo.data.source import Source
from zoo.embedding.table import VOCABULARY
from zoo.layers.features import Features
from zoo.models.pretrained import read_projected_again
from zoo.models.rows import RowModel
from zoo.models.saving import is_same_shape, require_same_tasks, restore_progress, restore_weights
from zoo.models.training import prepare_optimizer
from zoo.models.unseen import warn_of_unseen_at_start
from zoo.models.weights import named_weights

log = logging.getLogger(__name__)
_SAME_SCORES = 1e-4


def warm_start(model: RowModel, path: PathLike, source: Source | None) -> None:
    checkpoint = open_checkpoint(path)
    about, stored = checkpoint.about, Schema.from_dict(checkpoint.about["schema"])
    if about["model"] != type(model).__name__:
        raise InputError(
            f"{checkpoint.path} holds a {about['model']}, not a {type(model).__name__}"
        )
    names = [[f.name for f in (*s.features, *s.cross_features)] for s in (stored, model.schema)]
    added, removed = ([n for n in names[i] if n not in names[1 - i]] for i in (1, 0))
    old = None
    if is_same_shape(model.schema, stored):
        model.load_weights(checkpoint.path)
    else:
        require_same_tasks(model.schema, stored, checkpoint.path)
        with model.making_way_for(checkpoint):
            model.use_schema(inherit_scales(model.schema, stored, checkpoint.path))
            old = _stored_model(model, checkpoint, stored)
            checkpoint.require_layouts(model.embedder.tables, exactly=False)
            _take_dense(old, model)
            _take_rows(checkpoint.verified(), old, model)
        restore_progress(model, checkpoint)
    read_projected_again(model.embedder, model.schema)
    log.info(
        "Took from %s, at step %s: %s rows, the dense weights, the optimizers' state and the "
        "numbers' scales. Added: %s. Removed: %s.",
        *(checkpoint.path, f"{model.steps:,}", f"{model.num_rows:,}"),
        *(", ".join(some) or "nothing" for some in (added, removed)),
    )
    if source:
        warn_of_unseen_at_start(model, source, stored)
    if source and old and not removed:
        model.use_schema(measure(model.schema, source))
        _check_scores(old, model, source)


def _check_scores(old: RowModel, model: RowModel, source: Source) -> None:
    reading = Batching(tokenizer=model.task.batching.tokenizer)

    def scores(one: RowModel) -> np.ndarray:
        batches = itertools.islice(BatchReader(source, one.schema, 256, (), reading).read(), 1)
        return np.array([one.task.predict(batch, one.score_logits)["score"] for batch in batches])

    old.embedder.tables = {
        d: model.embedder.tables.get(d, t) for d, t in old.embedder.tables.items()
    }
    old.embedder.steps = model.embedder.steps
    gap = np.abs((before := scores(old)) - scores(model))
    if gap.max(initial=0) > _SAME_SCORES * np.abs(before).max(initial=1):
        warnings.warn(
            f"the added features change scores by up to {gap.max():.3g} before any training. One "
            "may share a trained vocabulary, whose rows count at once in wide and FM terms",
            stacklevel=2,
        )


def _stored_model(model: RowModel, checkpoint: Checkpoint, schema: Schema) -> RowModel:
    """With its dense weights and their optimizer, and empty tables."""
    settings = model.Settings.from_checkpoint(checkpoint.about["settings"]) | {
        "store": "flat",
        "expected_rows": 0,
        **model.stored_arguments(checkpoint),
    }
    try:
        old = type(model).from_schema(schema, device="cpu", **settings)
        restore_weights(old, checkpoint, with_rows=False)
    except (TypeError, InputError) as error:
        raise InputError(
            "to change its features, a model must be a class that takes a schema and settings "
            f"alone ({error})"
        ) from None
    old.compile_by_default()
    prepare_optimizer(old)
    return old


def _take_dense(old: RowModel, model: RowModel) -> None:
    model.compile_by_default()
    prepare_optimizer(model)
    before, after = named_weights(old), named_weights(model)
    columns = _all_columns(old, model) if after.keys() - model.embedder.own_weights else [[], []]
    if differing := before.keys() ^ after.keys():
        raise InputError(f"only one of the two models has {min(differing)}; keep the same layers")
    is_traced = any(hasattr(weight, "axis_names") for weight in after.values())
    if not is_traced and after and columns[0] != columns[1] and len({*map(len, columns)}) == 1:
        raise InputError("in this model, remove features in one run and add others in the next")
    same_optimizer = type(old.optimizer) is type(model.optimizer) and hasattr(
        old.optimizer, "get_slot"
    )
    for name, weight in after.items():
        moves = _moves(name, before[name], weight, columns)
        weight.assign(_moved(before[name].numpy(), np.zeros_like(weight), moves))
        is_trained = same_optimizer and any(weight is one for one in model.trainable_weights)
        for slot in model.optimizer.get_slot_names() if is_trained else ():
            state = model.optimizer.get_slot(weight, slot)
            state.assign(
                _moved(old.optimizer.get_slot(before[name], slot).numpy(), state.numpy(), moves)
            )
    if same_optimizer:
        model.optimizer.iterations.assign(old.optimizer.iterations)


def _all_columns(*models: RowModel) -> list[list[str]]:
    pulls = [m.embedder.pull(Batch.blank(m.schema, 1), m.schema, training=False) for m in models]
    return [Features(p.schema, p.batch, p.blocks).column_names for p in pulls]


def _moves(
    name: str, old: tf.Variable, new: tf.Variable, columns: list[list[str]]
) -> Mapping[int, np.ndarray]:
    """By axis: where its entries stood, and where they go."""
    moves = {}
    for axis, sizes in enumerate(zip(old.shape, new.shape, strict=True)):
        names: list[Any] = [getattr(one, "axis_names", {}).get(axis) for one in (old, new)]
        if None in names and sizes[0] == sizes[1]:
            continue
        if None in names and axis == 0 and sizes == tuple(map(len, columns)):
            names = columns  # A stock layer on `features.concat()`.
        if None in names:
            raise InputError(f"{name} was {old.shape} and is {new.shape}; keep the same sizes")
        places = {column: place for place, column in enumerate(names[0])}
        pairs = [(places[column], at) for at, column in enumerate(names[1]) if column in places]
        moves[axis] = np.array(pairs, np.int64).reshape(-1, 2).T
    return moves


def _moved(old: np.ndarray, new: np.ndarray, moves: Mapping[int, np.ndarray]) -> np.ndarray:
    if not moves:
        return old
    axes = [moves.get(axis, [np.arange(size)] * 2) for axis, size in enumerate(old.shape)]
    new[np.ix_(*(to for _, to in axes))] = old[np.ix_(*(source for source, _ in axes))]
    return new


def _take_rows(checkpoint: Checkpoint, old: RowModel, model: RowModel) -> None:
    dims, old_dims = model.embedder.dims, old.embedder.dims
    for name in dims.keys() & old_dims.keys():
        if dims[name] != old_dims[name]:
            raise InputError(f"{name!r} was {old_dims[name]} wide and is {dims[name]}")
    numbers = np.array([list(dims).index(name) if name in dims else -1 for name in old_dims])
    for dim, table in model.embedder.tables.items():
        table.clear()
        is_stored = dim in old.embedder.tables
        for keys, rows in checkpoint.chunks(dim) if is_stored else ():
            renumbered = numbers[rows[:, VOCABULARY]]
            rows[:, VOCABULARY] = renumbered
            table.write(keys[renumbered >= 0], rows[renumbered >= 0])
    model.embedder.started = {name for name in dims if name in old_dims}
