"""What is known of one run: what it noted in training, and how it scores some data."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from zoo.analysis.report.settings import ReportSettings
from zoo.analysis.scoring import read_truth, scored_by, slices
from zoo.analysis.tables import inspect_tables
from zoo.artifacts.checkpoint import open_checkpoint
from zoo.artifacts.history import RunHistory
from zoo.artifacts.model_dir import ModelDir
from zoo.artifacts.remembered import as_in_training
from zoo.artifacts.trials import Trials
from zoo.core.errors import InputError
from zoo.core.settings import Json
from zoo.data.schema import Schema
from zoo.data.source import Source
from zoo.models.arguments import Labelled, evaluated_schema
from zoo.models.base import Model
from zoo.tasks.binary import Binary
from zoo.tasks.choice import first_head
from zoo.tasks.multiclass import Multiclass
from zoo.tasks.regression import Regression
from zoo.tasks.scored import Scored

log = logging.getLogger(__name__)
Figures = dict[str, float]
_FEW_VALUES, _SLICED_COLUMNS, _FEWEST_SAMPLES = 12, 3, 30
_MOST_FEATURES, _SHUFFLED_SAMPLES = 100, 20_000


@dataclass
class Run:
    name: str
    model: str
    state: str
    step: int  # Of the checkpoint that is used.
    settings: Json  # Those that were given.
    usual: Json  # And the values of all the others.
    history: RunHistory
    vocabularies: Json
    metrics: Figures
    basis: str  # What the metrics and the scores are of.
    scored: Scored | None = None  # Where scores are probabilities.
    numbers: Scored | None = None  # Those of a regression.
    by_class: pd.DataFrame | None = None
    importance: pd.DataFrame | None = None
    trials: Trials | None = None
    slices: dict[str, dict[str, Figures]] = field(default_factory=dict)  # By column and value.


def open_run(path: str, settings: ReportSettings, find_class: Callable[[str], Any]) -> Run:
    """`find_class` gives a model's class by its name, or None."""
    folder = ModelDir(path)
    record, history = folder.read(), RunHistory.of(folder)
    about, request = open_checkpoint(path, verify=False).about, record["request"]
    kept = [one["metrics"] for one in history.epochs if one["step"] <= about["steps"]]
    given = {n: one for n, one in request.items() if n not in ("model", "train", "valid", "schema")}
    run = Run(
        name=path.rstrip("/"),
        model=about["model"],
        state="finished"
        if record.get("finished")
        else "following"
        if request.get("follow")
        else "unfinished",
        step=about["steps"],
        settings=given | {n: record[n] for n in ("batch_size", "epochs") if record.get(n)},
        usual=about["settings"],
        trials=Trials.of(folder),
        history=history,
        vocabularies=inspect_tables(path)["vocabularies"],
        metrics=kept[-1] if kept else {},
        basis="the kept epoch's figures, from training",
    )
    schema = Schema.from_dict(about["schema"])
    if history.scores and schema.label_targets[0].kind == "binary":
        run.scored = _from_bins(np.array(history.scores))
        run.basis += "; the curves are of training samples, each scored before it was trained on"
    kind, files = find_class(run.model), settings.data or history.valid
    if not files or not (schema.labels or schema.takes_text):
        if settings.slice and not files:
            raise InputError(f"--slice needs --data, as {path} was trained without --valid")
    elif not kind:
        cause = f"{path} holds a {run.model}, which only `python ITS_SCRIPT.py report` can score"
        if settings.data or settings.slice:
            raise InputError(cause)
        log.warning("warning: %s", cause)
    elif not settings.data and not all("://" in one or Path(one).exists() for one in files):
        log.warning("warning: the validation files of %s are gone; name some with --data", path)
    else:
        chosen = as_in_training(settings, folder, files)
        data = chosen.files(files, chosen.format, "bad_rows")
        model = kind.load(path, store=settings.store)
        _score(run, model, model.task.open_labelled(data), settings)
    return run


def _from_bins(bins: np.ndarray) -> Scored:
    labels = np.tile([0, 1], len(bins))
    return Scored(np.repeat(bins[:, 0], 2), labels, bins[:, 1:].ravel(), np.zeros_like(labels))


def _score(run: Run, model: Model, source: Source, settings: ReportSettings) -> None:
    model.use_schema(evaluated_schema(model.task, Labelled(source)))
    run.metrics = model.evaluate(source, verbose=0, return_dict=True)
    run.basis = f"{run.metrics.pop('samples'):,} samples of {Path(source.name).name}"
    del run.metrics["loss"]
    if not (head := first_head(model.task)):
        return
    if settings.importance and 1 < len(model.schema.features) <= _MOST_FEATURES:
        run.importance = Model.importance(model, source, samples=_SHUFFLED_SAMPLES)
    columns = list(dict.fromkeys(settings.slice)) or _columns_of_few_values(model.schema, source)
    truth = read_truth(source, model.schema, columns)
    scored = scored_by(model, head, source, truth)
    run.scored = scored if type(head) is Binary else None
    run.numbers = scored if isinstance(head, Regression) else None
    run.by_class = head.by_class(scored) if isinstance(head, Multiclass) else None
    for column in columns:
        run.slices[column] = {
            value: {"samples": int(mask.sum())}
            | head.metrics_of(scored.take(mask), model.exact_metrics)
            for value, mask in slices(truth.cells[column], _FEWEST_SAMPLES)
        }


def _columns_of_few_values(schema: Schema, source: Source) -> list[str]:
    """Those whose values can be spelled come first."""
    names = [f.name for f in schema.features if f.kind == "id"]
    names.sort(key=lambda name: not source.keeps(name))
    sample = source.sample_of(names)
    few = [name for name in names if name in sample and 1 < sample[name].nunique() <= _FEW_VALUES]
    return few[:_SLICED_COLUMNS]
