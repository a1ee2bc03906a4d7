"""A model's commands. TensorFlow loads only once the flags have been checked."""

import json
import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from zoo.artifacts.model_dir import ModelDir
from zoo.cli.csv_output import frame_columns, write_csv
from zoo.cli.flags import choose_command, require
from zoo.data.formats import Files
from zoo.data.schema import Schema
from zoo.errors import InputError, unknown, within
from zoo.files import find_files
from zoo.models.settings import CommonSettings
from zoo.runtime import limit_threads
from zoo.settings import Settings, read_config, setting
from zoo.training.settings import (
    EvalSettings,
    ExportSettings,
    PredictSettings,
    ProcessSettings,
    RunSettings,
    ScoringSettings,
    TrainSettings,
    WeightsSettings,
)

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _ConfigFlag(Settings):
    config: str = setting("", "A YAML file with any of these settings and a `schema`. Flags win.")


class ModelSpec(NamedTuple):
    settings: type[CommonSettings]
    get_class: Callable[[], Any]


Commands = Mapping[str, tuple[Callable[[ModelSpec, dict[str, Any]], None], type[Settings]]]


def model_program(
    program: str,
    settings: type[CommonSettings],
    get_class: Callable[[], Any],
    arguments: Sequence[str],
    own_commands: Commands | None = None,
) -> None:
    known, commands = {**_COMMANDS, **(own_commands or {})}, {}
    for name in settings.commands:
        command, own = known[name]
        groups = [own, _ConfigFlag, settings] if name == "train" else [own]
        commands[name] = command.__doc__ or "", groups
    if chosen := choose_command(program, arguments, commands):
        known[chosen[0]][0](ModelSpec(settings, get_class), chosen[1])


def print_json(result: dict[str, Any]) -> None:
    """JSON has no NaN, so a metric that does not exist is null."""
    print(json.dumps(json.loads(json.dumps(result), parse_constant=lambda _: None)))


def read_train_flags(
    kind: type[RunSettings], model: ModelSpec, given: dict[str, Any]
) -> tuple[Any, Any, Schema | None]:
    """The run's settings, the model's, and the config's schema."""
    config, schema = {}, None
    if path := given.pop("config", None):
        config = read_config(path)
        with within(path):
            known = [*kind.names(), *model.settings.names()]
            known += ["schema"] if kind is TrainSettings else []
            for name in config:
                if name not in known:
                    raise unknown("setting", name, known)
            schema = Schema.from_dict(config.pop("schema")) if "schema" in config else None
            for group in (kind, model.settings):
                group.check_each(config)
    settings, model_settings = kind.pick(config | given), model.settings.pick(config | given)
    require(settings, "train", "model_dir")
    find_files([*settings.train, *getattr(settings, "valid", ())])
    limit_threads(settings.threads)
    return settings, model_settings, schema


def _train(model: ModelSpec, given: dict[str, Any]) -> None:
    """trains a model, or resumes its training"""
    settings, model_settings, schema = read_train_flags(TrainSettings, model, given)
    from zoo.training.run import train

    print_json(train(model.get_class(), model_settings, settings, schema))


def load(model: ModelSpec, settings: ProcessSettings) -> Any:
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


def _eval(model: ModelSpec, given: dict[str, Any]) -> None:
    """prints the metrics on labelled data, as JSON"""
    settings = EvalSettings(**given)
    data, loaded = _data(settings), load(model, settings)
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


def _predict(model: ModelSpec, given: dict[str, Any]) -> None:
    """writes a score for each sample, as CSV"""
    settings = PredictSettings(**given)
    data = _data(settings)
    _require_other_file(settings.output, settings.data)
    loaded = load(model, settings)
    from zoo.models.explaining import score_names, scored_columns

    names = [*settings.keep, *score_names(settings.explain)]
    for name in settings.keep:
        if names.count(name) > 1:
            raise InputError(f"--keep would give the output two columns named {name!r}")
    batches = scored_columns(loaded, data, settings.batch_size, settings.keep, settings.explain)
    write_csv(settings.output, names, batches, numbers=["score"])


def _weights(model: ModelSpec, given: dict[str, Any]) -> None:
    """writes the weights other than 0 by feature and id, as CSV"""
    settings = WeightsSettings(**given)
    data = _data(settings) if settings.data else None
    _require_other_file(settings.output, settings.data)
    chunks = map(frame_columns, load(model, settings).coefficient_chunks(data))
    write_csv(settings.output, ["feature", "id", "weight"], chunks, numbers=["weight"])


def _require_other_file(output: str, data: Sequence[str]) -> None:
    local = [path for path in (find_files(data) if data else []) if isinstance(path, Path)]
    if Path(output).is_file() and any(map(Path(output).samefile, local)):
        raise InputError(f"--output={output} would overwrite the input")


def _export(model: ModelSpec, given: dict[str, Any]) -> None:
    """writes a SavedModel for TensorFlow Serving"""
    settings = ExportSettings(**given)
    require(settings, "output")
    load(model, settings).export(settings.output)
    log.info("Exported to %s", settings.output)


_COMMANDS: Commands = {
    "train": (_train, TrainSettings),
    "eval": (_eval, EvalSettings),
    "predict": (_predict, PredictSettings),
    "export": (_export, ExportSettings),
    "weights": (_weights, WeightsSettings),
}
