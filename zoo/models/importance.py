"""Permutation importance (Breiman, 2001): how much worse a model does when a feature's values are
shuffled among the samples."""

import functools
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import pandas as pd

from zoo.core.errors import InputError, unknown
from zoo.data.batch import Batch
from zoo.data.reader import BatchReader
from zoo.data.schema import Schema
from zoo.data.sharing import with_features_of
from zoo.engine.scoring import Evaluated, ungrouped
from zoo.models.arguments import Labelled, evaluated_schema
from zoo.models.evaluation import Evaluable, evaluation_step
from zoo.tasks.jackknife import FOLDS, folds_of, margins
from zoo.tasks.multitask import MultiTask
from zoo.tasks.scored import Logs

_ERRORS = ("loss", "log_loss", "rmse", "mae")  # The built-in metrics that get worse by rising.
_SAMPLED_AT_ONCE = 256


def importance(model: Evaluable, data: Labelled, metric: str | None, samples: int) -> pd.DataFrame:
    task = model.task
    if not model.schema.labels:
        raise InputError("a tagger reads one text, so it has no features to compare")
    if metric == "calibration":
        raise InputError(
            "metric: calibration is best at 1, and so neither rises nor falls; try loss"
        )
    heads = task.heads if isinstance(task, MultiTask) else [task]
    firsts = [name for head in heads for name in head.default_metrics()[:1]]
    names = [name for name in ([metric.lower()] if metric else firsts) if task.has_metric(name)]
    schema = evaluated_schema(task, data).flattened()
    reader = BatchReader(data.source, schema, _SAMPLED_AT_ONCE, (), task.batching)
    whole = _some_samples(reader, samples)
    whole = whole if schema.group else ungrouped(whole)
    step = model.traced.get(functools.partial(evaluation_step, model), "test", reader)
    folds = folds_of(whole.groups.numpy())
    members = [np.flatnonzero(folds == fold).astype("i4") for fold in np.unique(folds)]

    def figures(batch: Batch) -> pd.DataFrame:
        return _by_fold_left_out(model, step, [batch.take(one, schema) for one in members], names)

    before = figures(whole)
    columns = _chosen(list(before), metric, names, task.default_metrics())
    donors = np.random.RandomState(0).permutation(len(folds)).astype("i4")

    def changes_by(shuffled: Sequence[str]) -> pd.DataFrame:
        if whole.pieces and shuffled == schema.texts:
            return figures(whole._replace(pieces=whole.pieces.take(donors))) - before
        return figures(with_features_of(whole, donors, shuffled, schema)) - before

    def sign_of_worse(name: str) -> float:
        """For a metric of the user's own, it is where shuffling all the features takes it."""
        if (plain := name.rpartition("/")[2]) == "loss" or plain in names:
            return 1 if plain in _ERRORS else -1
        return np.copysign(1, changes_by([feature.name for feature in schema.features])[name][0])

    rows, signs = [], {name: sign_of_worse(name) for name in columns}
    for together in _shuffled_together(whole, schema):
        changes = changes_by(together)
        for name in columns:
            worse, *left_out = changes[name] * signs[name] + 0.0
            margin = float(margins(np.array(left_out)))
            rows.append([", ".join(together), name, worse, worse - margin, worse + margin])
    found = pd.DataFrame(rows, columns=["feature", "metric", "importance", "low", "high"])
    by_metric = (found[found["metric"] == name] for name in columns)
    ordered = [one.sort_values("importance", ascending=False, kind="stable") for one in by_metric]
    return pd.concat(ordered, ignore_index=True)


def _some_samples(reader: BatchReader, most: int) -> Batch:
    """From all over the data, in small batches, which keep a ranker's groups whole."""
    share = most / (reader.source.estimate_samples() or most)
    batches, seen, taken = [], 0, 0
    for batch in reader.read(scoring=True):
        if taken <= seen * share:
            batches.append(batch)
            taken += len(batch.weights)
        seen += len(batch.weights)
        if taken >= most:
            break
    if not batches:
        raise InputError(f"{reader.source.name}: there are no samples")
    return _joined(batches, reader.schema)


def _joined(batches: Sequence[Batch], schema: Schema) -> Batch:
    if not (half := len(batches) // 2):
        return batches[0]
    return _joined(batches[:half], schema).followed_by(_joined(batches[half:], schema), schema)


def _by_fold_left_out(
    model: Evaluable,
    step: Callable[[Batch], Evaluated],
    folds: Sequence[Batch],
    names: Sequence[str],
) -> pd.DataFrame:
    """The figures of all the folds, and then a row for each one that is left out."""
    results = list(map(step, folds))
    collected = [model.task.collect(b, r.observed) for b, r in zip(folds, results, strict=True)]
    losses, sizes = np.array([r.loss for r in results], "f8"), [len(b.weights) for b in folds]

    def without(fold: int) -> Logs:
        kept = np.arange(len(folds)) != fold
        loss = float(np.average(losses, weights=kept * sizes))
        return {"loss": loss} | model.task.evaluate(
            [collected[i] for i in kept.nonzero()[0]], names
        )

    return pd.DataFrame(map(without, range(-1, FOLDS if len(folds) == FOLDS else 0)))


def _chosen(
    found: Sequence[str], metric: str | None, names: Sequence[str], known: Sequence[str]
) -> list[str]:
    """Of several labels, each one's metric."""
    wanted = names or [metric or "loss"]
    by_label = [name for name in found if "/" in name and name.rpartition("/")[2] in wanted]
    if not by_label and wanted[0] not in found:
        raise unknown("metric", wanted[0], [*found, *known])
    return by_label or [wanted[0]]


def _shuffled_together(batch: Batch, schema: Schema) -> Iterator[Sequence[str]]:
    """Each feature alone, but for parallel sequences, such as items and their categories."""
    listed = schema.flat_layout.id_features
    lengths = batch.tables[0].lists.lengths.numpy().reshape(len(listed), len(batch.weights))
    parallel: dict[bytes, list[str]] = {}
    for feature, own in zip(listed, lengths, strict=True):
        if feature.kind == "sequence":
            parallel.setdefault(own.tobytes(), []).append(feature.name)
    yield from [schema.texts] * bool(schema.texts)
    yield from parallel.values()
    yield from ([feature.name] for feature in schema.features if feature.kind != "sequence")
