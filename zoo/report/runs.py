"""What is known of one run: what it noted in training, and how it scores some data."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from zoo.artifacts.checkpoint import open_checkpoint
from zoo.artifacts.history import History
from zoo.artifacts.model_dir import ModelDir
from zoo.data.schema import Schema
from zoo.data.source import Source
from zoo.errors import InputError
from zoo.inspection.scoring import read_truth, scored_by, slices
from zoo.inspection.tables import inspect_tables
from zoo.loop.metrics import exact_metrics
from zoo.loop.scored import Scored
from zoo.report.settings import ReportSettings

log = logging.getLogger(__name__)
Figures = dict[str, float]
_FEW_VALUES, _SLICED_COLUMNS, _FEWEST_SAMPLES = 12, 3, 30


@dataclass
class Run:
    name: str
    model: str
    state: str
    step: int  # Of the checkpoint that is used.
    settings: dict[str, Any]  # Those that were given.
    history: History
    vocabularies: dict[str, Any]
    metrics: Figures
    basis: str  # What the metrics and the scores are of.
    scored: Scored | None = None  # Where scores are probabilities.
    slices: dict[str, dict[str, Figures]] = field(default_factory=dict)  # By column and value.


def open_run(path: str, settings: ReportSettings, find_class: Callable[[str], Any]) -> Run:
    """`find_class` gives a model's class by its name, or None."""
    folder = ModelDir(path)
    record, history = folder.read(), History.of(folder)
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
        settings=given | {"batch_size": record.get("batch_size")},
        history=history,
        vocabularies=inspect_tables(path)["vocabularies"],
        metrics=kept[-1] if kept else {},
        basis="the kept epoch's figures, from training",
    )
    schema = Schema.from_dict(about["schema"])
    if history.scores and not schema.graded:
        run.scored = _from_bins(np.array(history.scores))
        run.basis += "; the curves are of training samples, each scored before it was trained on"
    kind, files = find_class(run.model), settings.data or history.valid
    if not files or not (schema.labels or schema.entities):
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
        data = settings.files(files, settings.format or folder.data_format, "bad_rows")
        model = kind.load(path, store=settings.store)
        _score(run, model, model.open_labelled(data), settings)
    return run


def _from_bins(bins: np.ndarray) -> Scored:
    labels = np.tile([0, 1], len(bins))
    return Scored(np.repeat(bins[:, 0], 2), labels, bins[:, 1:].ravel(), np.zeros_like(labels))


def _score(run: Run, model: Any, source: Source, settings: ReportSettings) -> None:
    model.use_schema(model.evaluated_schema(source, model.schema))
    run.metrics = model.evaluate(source, verbose=0, return_dict=True)
    run.basis = f"{run.metrics.pop('samples'):,} samples of {Path(source.name).name}"
    del run.metrics["loss"]
    if model.schema.entities:
        return
    columns = list(dict.fromkeys(settings.slice)) or _columns_of_few_values(model.schema, source)
    truth, cells = read_truth(source, model.schema, columns)
    scored = scored_by(model, source, truth)
    run.scored = None if model.graded else scored
    for column in columns:
        run.slices[column] = {
            value: {"samples": int(mask.sum())}
            | exact_metrics(scored.take(mask), model.exact_metrics)
            for value, mask in slices(cells[column], _FEWEST_SAMPLES)
        }


def _columns_of_few_values(schema: Schema, source: Source) -> list[str]:
    names = [f.name for f in schema.features if f.kind == "id" and source.keeps(f.name)]
    sample = source.sample_of(names)
    few = [name for name in names if name in sample and 1 < sample[name].nunique() <= _FEW_VALUES]
    return few[:_SLICED_COLUMNS]
