"""A model's commands. TensorFlow loads only once the flags have been checked."""

import contextlib
import dataclasses
import json
import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from zoo.artifacts.checkpoint import open_checkpoint
from zoo.artifacts.model_dir import ModelDir
from zoo.artifacts.remembered import as_in_training
from zoo.artifacts.versions import versions
from zoo.cli.flags import choose_command, require
from zoo.core.errors import InputError, listed, unknown, within
from zoo.core.files import find_files
from zoo.core.memory import out_of_memory, require_room_to_start, ulimits
from zoo.core.remote import is_remote
from zoo.core.runtime import limit_threads
from zoo.core.scratch import with_urls
from zoo.core.settings import Json, Settings, read_config, setting
from zoo.data.csv_output import frame_columns, write_csv
from zoo.data.inputs import Files
from zoo.data.options import join_pairs, label_conditions, spelled_conditions
from zoo.data.schema import Schema
from zoo.data.units import Order
from zoo.engine.cluster.roles import CHIEF, find_role
from zoo.models.registry import load_model
from zoo.runs.settings import (
    DataSettings,
    DestinationSettings,
    EvalSettings,
    ExportSettings,
    ImportanceSettings,
    PredictSettings,
    ProcessSettings,
    RowExportSettings,
    RunSettings,
    ScoringSettings,
    TrainSettings,
    TuneSettings,
    WeightsSettings,
)
from zoo.runs.spaces import read_space
from zoo.solvers.settings import CommonSettings, CoreSettings, RetrievalSettings

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ConfigFlag(Settings):
    config: str = setting("", "A YAML file with any of these settings and a `schema`. Flags win.")


class ModelSpec(NamedTuple):
    settings: type[CommonSettings]
    get_class: Callable[[], Any]


Commands = Mapping[str, tuple[Callable[[ModelSpec, Json], None], type[Settings]]]


def model_program(
    program: str,
    settings: type[CommonSettings],
    get_class: Callable[[], Any],
    arguments: Sequence[str],
    own_commands: Commands | None = None,
) -> None:
    known, commands = {**_COMMANDS, **(own_commands or {})}, {}
    for name in dict.fromkeys([*settings.commands, *(own_commands or ())]):
        command, own = known[name]
        groups = [own, ConfigFlag, settings] if name in ("train", "tune") else [own]
        commands[name] = command.__doc__ or "", groups
    if chosen := choose_command(program, arguments, commands):
        known[chosen[0]][0](ModelSpec(settings, get_class), chosen[1])


def print_json(result: Json) -> None:
    """JSON has no NaN, so a metric that does not exist is null."""
    plain = json.loads(json.dumps(result), parse_constant=lambda _: None)
    print(with_urls(json.dumps(plain)), flush=True)


def read_train_flags(
    kind: type[RunSettings], model: ModelSpec, given: Json
) -> tuple[Any, Any, Json]:
    """The run's settings, the model's, and the config, with its `schema` and `space` checked.

    A worker or a parameter server goes no further: it does as its chief tells it.
    """
    config = {}
    if path := given.pop("config", None):
        config = read_config(path)
        with within(path):
            known = [*kind.names(), *model.settings.names()]
            known += ["schema"] if issubclass(kind, DataSettings) else []
            known += ["space", "trials"] if issubclass(kind, TrainSettings) else []
            for name in config:
                if name not in known:
                    raise unknown("setting", name, known)
            if "schema" in config:
                config["schema"] = Schema.from_dict(config["schema"])
            if "space" in config and issubclass(model.settings, CoreSettings):
                config["space"] = read_space(config["space"], model.settings)
            for group in (kind, model.settings):
                group.check_each(config)
    settings = kind.pick(config | given)
    if (role := find_role()) and is_remote(settings.model_dir):
        raise InputError(
            "a cluster's servers write its checkpoints, so its --model_dir must be a folder that "
            "all its machines mount. Its data and --publish may be remote"
        )
    if role and role.job != CHIEF:
        require(settings, "model_dir")
        limit_threads(settings.threads)
        from zoo.runs.members import serve

        serve(role, ModelDir(settings.model_dir))
    inherited = _inherited(settings, model.settings)
    model_settings = model.settings.pick(chosen := inherited | config | given)
    if chosen.get("label_from") and issubclass(kind, TrainSettings):
        chosen |= _named_conditions(kind.pick(chosen), config.get("schema"))
    for name in model.settings.fixed_names if inherited else ():
        if getattr(model_settings, name) != (stored := inherited.get(name, "")):
            raise InputError(f"--{name} cannot change, as --init_checkpoint has {stored!r}")
    require(settings, "train", "model_dir")
    if not getattr(settings, "follow", False):
        find_files([*settings.train, *getattr(settings, "valid", ())])
    if ulimits():
        require_room_to_start()
        from zoo.ops.library import set_last_words

        set_last_words(f"error: a crash, most likely from running {out_of_memory()}")
    limit_threads(settings.threads)
    return kind.pick(chosen), model_settings, config


def _named_conditions(settings: TrainSettings, schema: Schema | None) -> Json:
    """So that `label_from` alone says which labels it makes."""
    labels = [name.strip() for name in (settings.label or "").split(",") if name.strip()]
    if not (labels or schema) and settings.init_checkpoint:
        run = ModelDir(settings.model_dir)
        about = open_checkpoint(run.path if run.steps() else settings.init_checkpoint, verify=False)
        schema = Schema.from_dict(about.about["schema"])
    labels = labels or list(schema.labels if schema else ())
    conditions = label_conditions(settings.label_from, labels)
    for name in (name for name in conditions if labels and name not in labels):
        raise InputError(
            f"--label_from makes {name!r}, which is not among the labels {listed(labels)}"
        )
    named = {"label_from": spelled_conditions(conditions)}
    return named if labels else named | {"label": ",".join(conditions)}


def _inherited(settings: RunSettings, kind: type[CommonSettings]) -> Json:
    """Once the run has a checkpoint, that has them too, and the first may be gone."""
    if not settings.init_checkpoint:
        return {}
    own = ModelDir(settings.model_dir)
    origin = own if own.has_run and own.steps() else ModelDir(settings.init_checkpoint)
    # Checking its files would run ops, and a cluster must be joined before the first.
    about = open_checkpoint(origin.path, verify=False).about
    if ("events" in about["schema"]) != issubclass(kind, RetrievalSettings):
        raise InputError(f"{origin.path} holds a {about['model']}, which is of another kind")
    return kind.from_checkpoint(about["settings"]) | {"format": None} | origin.reading


def _train(model: ModelSpec, given: Json) -> None:
    """trains a model, or resumes its training"""
    settings, model_settings, config = read_train_flags(TrainSettings, model, given)
    from zoo.runs.run import train
    from zoo.runs.samples import OnSamples

    recipe = OnSamples(
        model.get_class(), model_settings, settings, config.get("schema"), print_json
    )
    print_json(train(recipe, find_role()))


def _tune(model: ModelSpec, given: Json) -> None:
    """searches for the best settings, and trains with them"""
    if find_role():
        raise InputError("`tune` runs in one process; train on the cluster with its best.yaml")
    settings, model_settings, config = read_train_flags(TuneSettings, model, given)
    from zoo.runs.tuning import Tuner

    space = {name: one for name, one in config.get("space", {}).items() if name not in given}
    fixed = {*config, *given} - {*space}
    print_json(
        Tuner(model.get_class(), model_settings, settings, config.get("schema"), space, fixed).run()
    )


def load(model: ModelSpec, settings: ProcessSettings, **changes: object) -> Any:
    require(settings, "model_dir")
    run = ModelDir(settings.model_dir)
    if versions(settings.model_dir):
        takers = "`predict` and --baseline" if "predict" in model.settings.commands else "servers"
        raise InputError(f"{run.path} is an export, which only {takers} take")
    if run.has_run and not run.read().get("finished"):
        log.warning("warning: the run is unfinished; using %s", run.chosen_checkpoint())
    limit_threads(settings.threads)
    return model.get_class().load(run.path, device=settings.device, store=settings.store, **changes)


@contextlib.contextmanager
def _loaded(model: ModelSpec, settings: ScoringSettings | ExportSettings) -> Iterator[Any]:
    """On a cluster, the servers hold it, and only the chief goes further."""
    if not settings.on_cluster:
        yield load(model, settings)
        return
    if not (role := find_role()):
        raise InputError("--on_cluster needs a cluster in TF_CONFIG; see `zoo launch`")
    if not issubclass(model.settings, CoreSettings) or is_remote(settings.model_dir):
        raise InputError("--on_cluster needs a model of samples, in a folder of all the machines")
    limit_threads(settings.threads)
    from zoo.embedding.sharding import on_servers
    from zoo.runs.members import cluster_for_one_command, serve

    if role.job != CHIEF:
        serve(role)
    with cluster_for_one_command(role, ModelDir(settings.model_dir), settings.device) as executor:
        with on_servers(executor.servers):
            loaded = load(model, dataclasses.replace(settings, device="cpu"))
            loaded.compile_by_default()
        loaded.executor = executor
        yield loaded


def _load_any(model: ModelSpec, settings: ProcessSettings, path: str) -> Any:
    """An export, or a run of this model or of another built-in one."""
    limit_threads(settings.threads)
    if versions(path):
        from zoo.analysis.exported import ExportedModel

        return ExportedModel(path)
    stored = open_checkpoint(path)
    is_own = stored.about["model"] == model.get_class().__name__
    loader = model.get_class().load if is_own else load_model
    return loader(stored.path, device=settings.device, store=settings.store)


def _data(settings: ScoringSettings | ImportanceSettings | WeightsSettings, given: Json) -> Files:
    require(settings, "data", "model_dir")
    is_labelled = isinstance(settings, EvalSettings | ImportanceSettings)
    chosen = as_in_training(settings, ModelDir(settings.model_dir), settings.data, given)
    files = chosen.data_in(settings.data, chosen.format)
    return files if is_labelled else dataclasses.replace(files, label_from="")


def _eval(model: ModelSpec, given: Json) -> None:
    """prints the metrics on labelled data, as JSON"""
    settings = EvalSettings(**given)
    data = _data(settings, given)
    with _loaded(model, settings) as loaded:
        print_json(_evaluated(model, loaded, data, settings))


def _evaluated(model: ModelSpec, loaded: Any, data: Files, settings: EvalSettings) -> Json:
    from zoo.analysis.comparing import compare
    from zoo.models.arguments import Labelled, evaluated_schema
    from zoo.tasks.metrics import METRIC_NAMES, needs_groups

    if settings.group:
        loaded.use_schema(loaded.schema.replace(group=settings.group))
    if settings.metrics:
        for name in settings.metrics:
            if not loaded.task.has_metric(name.lower()):
                known = [
                    *loaded.task.default_metrics(),
                    *METRIC_NAMES * (not loaded.schema.other_tasks),
                ]
                raise unknown("metric", name, list(dict.fromkeys(known)))
        loaded.compile(metrics=list(settings.metrics))
    source = loaded.task.open_labelled(data)
    if settings.group or any(map(needs_groups, map(str.lower, settings.metrics))):
        # The group's column must be there.
        source.units(loaded.schema.replace(weight=None), Order(scoring=True), ())
    loaded.use_schema(evaluated_schema(loaded.task, Labelled(source)))
    if settings.baseline or settings.slice:
        others = [_load_any(model, settings, settings.baseline)] if settings.baseline else []
        loaded.compile_by_default()
        return compare([loaded, *others], source, loaded.exact_metrics, settings.slice)
    result = loaded.evaluate(source, batch_size=settings.batch_size, verbose=0, return_dict=True)
    # A user's task may have no other figure, and T5's loss is none of its metrics.
    if (loaded.exact_metrics and loaded.schema.labels) or loaded.schema.takes_text:
        del result["loss"]
    return result


def _predict(model: ModelSpec, given: Json) -> None:
    """writes a score for each sample, as CSV"""
    settings = PredictSettings(**given)
    data = _data(settings, given)
    require_other_file(settings.output, settings.data)
    if settings.trace and settings.explain:
        raise InputError("give --trace or --explain, not both")
    if versions(settings.model_dir) and not settings.on_cluster:
        return _write_scores(_load_any(model, settings, settings.model_dir), data, settings)
    with _loaded(model, settings) as loaded:
        _write_scores(loaded, data, settings)


def _write_scores(loaded: Any, data: Files, settings: PredictSettings) -> None:
    from zoo.analysis.tracing import trace_names, traced_columns
    from zoo.models.explaining import score_names, scored_columns

    names = [*settings.keep, *score_names(loaded, settings.explain)]
    names += trace_names(loaded.schema) if settings.trace else []
    for name in settings.keep:
        if names.count(name) > 1:
            raise InputError(f"--keep would give the output two columns named {name!r}")
    source = loaded.task.open_unlabelled(data)
    job = loaded, source, settings.batch_size, settings.keep
    batches = traced_columns(*job) if settings.trace else scored_columns(*job, settings.explain)
    ours = [name for name in names[len(settings.keep) :] if name.endswith((".key", ".scaled"))]
    write_csv(settings.output, names, batches, numbers=["score", *loaded.task.array_names, *ours])


def _importance(model: ModelSpec, given: Json) -> None:
    """writes how much the model relies on each feature, as CSV"""
    settings = ImportanceSettings(**given)
    data = _data(settings, given)
    require_other_file(settings.output, settings.data)
    loaded = load(model, settings)
    from zoo.models.base import Model  # A user's model may have a layer of the method's name.

    found = Model.importance(loaded, data, settings.metric, settings.samples).round(6)
    write_csv(settings.output, list(found), [frame_columns(found)], numbers=list(found)[2:])


def _weights(model: ModelSpec, given: Json) -> None:
    """writes the weights other than 0 by feature and id, as CSV"""
    settings = WeightsSettings(**given)
    data = _data(settings, given) if settings.data else None
    require_other_file(settings.output, settings.data)
    chunks = map(frame_columns, load(model, settings).coefficient_chunks(data))
    write_csv(settings.output, ["feature", "id", "weight"], chunks, numbers=["weight"])


def require_other_file(output: str, data: Sequence[str]) -> None:
    local = [path for path in (find_files(data) if data else []) if isinstance(path, Path)]
    is_same = Path(output).is_file() and any(map(Path(output).samefile, local))
    if is_same or (is_remote(output) and data and output in map(str, find_files(data))):
        raise InputError(f"--output={output} would overwrite the input")


def with_vectors(loaded: Any, settings: DestinationSettings) -> Any:
    for name, _, path in (pair.partition("=") for pair in settings.vectors):
        count = loaded.add_vectors(loaded.schema[name].vocabulary_name, path)
        log.info("%r gets %s vectors from %s.", name, f"{count:,}", path)
    return loaded


def _export(model: ModelSpec, given: Json) -> None:
    """writes a SavedModel for TensorFlow Serving"""
    settings = ExportSettings(**given)
    require(settings, "model_dir")
    options = RowExportSettings.pick(given).to_dict(defaults=False)
    options |= {"delta": True} if settings.delta else {}
    pairs = settings.join if "join" in given else ModelDir(settings.model_dir).reading.get("join")
    options |= {"join": join_pairs(pairs)} if pairs else {}
    if (options or settings.vectors) and not issubclass(model.settings, CoreSettings):
        raise InputError(f"this model's export has no {min(options, default='vectors')}")
    with _loaded(model, settings) as loaded:
        with_vectors(loaded, settings)
        if settings.optional:
            loaded.use_schema(loaded.schema.with_optional(settings.optional))
        write = loaded.publish if settings.publish else loaded.export
        written = write(settings.publish or settings.output, **options)
    log.info("Exported to %s", written or settings.output)


_COMMANDS: Commands = {
    "train": (_train, TrainSettings),
    "tune": (_tune, TuneSettings),
    "eval": (_eval, EvalSettings),
    "predict": (_predict, PredictSettings),
    "export": (_export, ExportSettings),
    "importance": (_importance, ImportanceSettings),
    "weights": (_weights, WeightsSettings),
}
