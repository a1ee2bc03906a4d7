"""A model's commands. TensorFlow loads only once the flags have been checked."""

import json
import logging
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from zoo.artifacts.model_dir import ModelDir
from zoo.cli.csv_output import write_csv
from zoo.cli.flags import choose_command, require
from zoo.data.formats import Files
from zoo.data.schema import Schema
from zoo.errors import InputError, unknown, within
from zoo.files import find_files
from zoo.models.settings import CoreSettings
from zoo.runtime import limit_threads
from zoo.settings import Settings, read_config, setting
from zoo.training.settings import (
    EvalSettings,
    ExportSettings,
    PredictSettings,
    ProcessSettings,
    ScoringSettings,
    TrainSettings,
    WeightsSettings,
)

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _ConfigFlag(Settings):
    config: str = setting("", "A YAML file with any of these settings and a `schema`. Flags win.")


class _Model(NamedTuple):
    settings: type[CoreSettings]
    get_class: Callable[[], Any]


def model_program(
    program: str,
    settings: type[CoreSettings],
    get_class: Callable[[], Any],
    arguments: Sequence[str],
) -> None:
    commands = {}
    for name in settings.commands:
        command, own = _COMMANDS[name]
        groups = [own, _ConfigFlag, settings] if name == "train" else [own]
        commands[name] = command.__doc__ or "", groups
    if chosen := choose_command(program, arguments, commands):
        _COMMANDS[chosen[0]][0](_Model(settings, get_class), chosen[1])


def print_json(result: dict[str, Any]) -> None:
    """JSON has no NaN, so a metric that does not exist is null."""
    nulls = {name: None for name, v in result.items() if isinstance(v, float) and math.isnan(v)}
    print(json.dumps(result | nulls))


def _train(model: _Model, given: dict[str, Any]) -> None:
    """trains a model, or resumes its training"""
    config, schema = {}, None
    if path := given.pop("config", None):
        config = read_config(path)
        with within(path):
            schema = Schema.from_dict(config.pop("schema")) if "schema" in config else None
            known = [*TrainSettings.names(), *model.settings.names(), "schema"]
            for name in config:
                if name not in known:
                    raise unknown("setting", name, known)
            for group in (TrainSettings, model.settings):
                group.check_each(config)
    settings = TrainSettings.pick(config | given)
    model_settings = model.settings.pick(config | given)
    require(settings, "train", "model_dir")
    find_files([*settings.train, *settings.valid])
    limit_threads(settings.threads)
    from zoo.training.run import train

    print_json(train(model.get_class(), model_settings, settings, schema))


def _load(model: _Model, settings: ProcessSettings) -> Any:
    require(settings, "model_dir")
    run = ModelDir(settings.model_dir)
    if run.has_run and not run.read().get("finished"):
        log.warning("warning: the run is unfinished; using %s", run.chosen_checkpoint())
    limit_threads(settings.threads)
    return model.get_class().load(run.path, device=settings.device, store=settings.store)


def _data(settings: ScoringSettings | WeightsSettings) -> Files:
    require(settings, "data", "model_dir")
    run = ModelDir(settings.model_dir)
    trained_on = run.read()["request"].get("format") if run.has_run else None
    find_files(settings.data)
    return Files(settings.data, settings.format or trained_on)


def _eval(model: _Model, given: dict[str, Any]) -> None:
    """prints the metrics on labelled data, as JSON"""
    settings = EvalSettings(**given)
    data, loaded = _data(settings), _load(model, settings)
    if settings.group:
        loaded.use_schema(loaded.schema.replace(group=settings.group))
    if settings.metrics:
        from zoo.loop.metrics import METRIC_NAMES, exact_metric

        for name in settings.metrics:
            if not exact_metric(name.lower()):
                raise unknown("metric", name, METRIC_NAMES)
        loaded.compile(metrics=list(settings.metrics))
    result = loaded.evaluate(data, batch_size=settings.batch_size, verbose=0, return_dict=True)
    del result["loss"]
    print_json(result)


def _predict(model: _Model, given: dict[str, Any]) -> None:
    """writes a score for each sample, as CSV"""
    settings = PredictSettings(**given)
    data = _data(settings)
    _require_other_file(settings.output, settings.data)
    loaded = _load(model, settings)
    from zoo.models.explaining import score_names, scored_columns

    names = [*settings.keep, *score_names(settings.explain)]
    for name in settings.keep:
        if names.count(name) > 1:
            raise InputError(f"--keep would give the output two columns named {name!r}")
    batches = scored_columns(loaded, data, settings.batch_size, settings.keep, settings.explain)
    write_csv(settings.output, names, batches, numbers=["score"])


def _weights(model: _Model, given: dict[str, Any]) -> None:
    """writes the weights other than 0 by feature and id, as CSV"""
    settings = WeightsSettings(**given)
    data = _data(settings) if settings.data else None
    _require_other_file(settings.output, settings.data)
    chunks = (
        {name: [str(cell).encode() for cell in column.to_numpy()] for name, column in frame.items()}
        for frame in _load(model, settings).coefficient_chunks(data)
    )
    write_csv(settings.output, ["feature", "id", "weight"], chunks, numbers=["weight"])


def _require_other_file(output: str, data: Sequence[str]) -> None:
    local = [path for path in (find_files(data) if data else []) if isinstance(path, Path)]
    if Path(output).is_file() and any(map(Path(output).samefile, local)):
        raise InputError(f"--output={output} would overwrite the input")


def _export(model: _Model, given: dict[str, Any]) -> None:
    """writes a SavedModel for TensorFlow Serving"""
    settings = ExportSettings(**given)
    require(settings, "output")
    _load(model, settings).export(settings.output)
    log.info("Exported to %s", settings.output)


_COMMANDS: dict[str, tuple[Callable[[_Model, dict[str, Any]], None], type[Settings]]] = {
    "train": (_train, TrainSettings),
    "eval": (_eval, EvalSettings),
    "predict": (_predict, PredictSettings),
    "export": (_export, ExportSettings),
    "weights": (_weights, WeightsSettings),
}
