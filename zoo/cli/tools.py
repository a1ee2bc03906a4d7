"""The commands on a trained model that need not know which kind it is."""

import itertools
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from zoo.analysis import tables
from zoo.analysis.report.settings import ReportSettings
from zoo.artifacts import item_index
from zoo.artifacts.model_dir import ModelDir
from zoo.artifacts.rollout import Rollout
from zoo.artifacts.versions import newest, versions
from zoo.cli.flags import HELP_FLAGS, parse_flags, read_flags, require, with_bare_words
from zoo.cli.model_commands import Commands, ConfigFlag, ModelSpec, model_program, print_json
from zoo.core.errors import InputError, unknown
from zoo.core.files import find_files, place_of
from zoo.core.hub import WEIGHTS, find_file, find_tokenizer
from zoo.core.runtime import limit_threads
from zoo.core.scratch import with_urls
from zoo.core.settings import Json, Settings, read_config, setting
from zoo.engine.cluster.launcher import LaunchSettings, launch_cluster
from zoo.models.registry import MODELS, built_in_class
from zoo.runs.settings import TrainSettings
from zoo.serving.settings import ServeSettings
from zoo.solvers.settings import EncoderSettings


@dataclass(frozen=True)
class _InspectSettings(Settings):
    model_dir: str = setting("", "A run or a checkpoint. It may also stand without the flag.")
    json: bool = setting(False, "Print JSON instead of a table.")


@dataclass(frozen=True)
class _FoldSettings(Settings):
    model: str = setting("", "A folder of numbered versions.")


@dataclass(frozen=True)
class _RolloutSettings(Settings):
    model: str = setting("", "A folder of numbered versions.")
    labels: tuple[str, ...] | None = setting(
        None, "All the labels, as in stable:3,canary:4. Without the flag, they stay as they are."
    )
    canary_share: float | None = setting(
        None, "Of the requests that name no version, from 0 to 1. New --labels set it to 0."
    )


def rollout(arguments: Sequence[str]) -> None:
    """labels a folder's versions, and gives a canary its share. Running servers follow"""
    if not (settings := read_flags("zoo rollout", rollout.__doc__, arguments, _RolloutSettings)):
        return
    require(settings, "model")
    present, folder = versions(settings.model), newest(settings.model).parent
    if folder != place_of(settings.model):
        raise InputError(f"{settings.model} is one export; name the folder of numbered ones")
    chosen = Rollout.of(folder) if settings.labels is None else Rollout(_labels(settings.labels))
    if settings.canary_share is not None:
        chosen = Rollout(chosen.labels, settings.canary_share)
    if (settings.labels, settings.canary_share) != (None, None):
        for absent in {*chosen.labels.values()} - {*present}:
            raise InputError(f"{settings.model} has no version {absent}; it has {[*present]}")
        chosen.save(folder)
    print_json({"versions": [*present], **chosen.to_dict()})


def _labels(pairs: Sequence[str]) -> Json:
    split = [re.split("[:=]", pair, maxsplit=1) for pair in pairs]
    for pair, parts in zip(pairs, split, strict=True):
        if len(parts) != 2 or not parts[1].isdecimal():
            raise InputError(f"labels: {pair!r} is not LABEL:VERSION")
    return {label: int(version) for label, version in split}


def inspect(arguments: Sequence[str]) -> None:
    """shows each feature's rows, memory, admissions and evictions"""
    named = with_bare_words(arguments, "model_dir", _InspectSettings)
    if settings := read_flags("zoo inspect MODEL_DIR", inspect.__doc__, named, _InspectSettings):
        require(settings, "model_dir")
        report = tables.inspect_tables(settings.model_dir)
        print_json(report) if settings.json else print(tables.as_text(report))


def report(arguments: Sequence[str]) -> None:
    """writes one HTML page of curves, slices and times"""
    named = with_bare_words(arguments, "model_dir", ReportSettings)
    if settings := read_flags("zoo report MODEL_DIR...", report.__doc__, named, ReportSettings):
        _write_report(settings, built_in_class)


def _report_own_model(model: ModelSpec, given: Json) -> None:
    """writes one HTML page of curves, slices and times"""
    own = model.get_class()
    _write_report(
        ReportSettings(**given), lambda name: own if name == own.__name__ else built_in_class(name)
    )


def _write_report(settings: ReportSettings, find_class: Callable[[str], type | None]) -> None:
    require(settings, "model_dir")
    for path in settings.model_dir:
        ModelDir(path).chosen_checkpoint()
    from zoo.analysis.report.page import write_report

    write_report(settings, find_class)
    print(settings.output)


def own_model(kind: Any, arguments: Sequence[str]) -> None:
    """A script has a `report` of its own, since `zoo report` cannot load its model."""
    if arguments and arguments[0] == "report":
        arguments = ["report", *with_bare_words(arguments[1:], "model_dir", ReportSettings)]
    report_command: Commands = {"report": (_report_own_model, ReportSettings)}
    model_program(sys.argv[0], kind.Settings, lambda: kind, arguments, report_command)


def fold(arguments: Sequence[str]) -> None:
    """folds the newest version's deltas into a new version"""
    if settings := read_flags("zoo fold", fold.__doc__, arguments, _FoldSettings):
        require(settings, "model")
        from zoo.artifacts.publishing import Publisher

        print(with_urls(str(Publisher(settings.model).fold())))


def launch(arguments: Sequence[str]) -> None:
    """trains on a local cluster, and restarts what dies. A script may stand for MODEL"""
    cut = arguments.index("--") if "--" in arguments else len(arguments)
    usage = "zoo launch [FLAGS] -- MODEL train ..."
    command = list(arguments[cut + 1 :])
    words = list(itertools.takewhile(lambda word: word == "-m" or word[:1] != "-", command))
    if "train" not in words[1:] and not set(arguments[:cut]) & set(HELP_FLAGS):
        if not {"eval", "predict", "export"} & {*words[1:]}:
            raise InputError(f"write it as `{usage}`, or with eval, predict or export")
        command.append("--on_cluster")
    for flag in {word.partition("=")[0] for word in command} & {"--workers", "--ps", "--gpus"}:
        raise InputError(f"{flag} is the launcher's, and stands before the `--`")
    if settings := read_flags(usage, launch.__doc__, arguments[:cut], LaunchSettings):
        command = command[1:] if command[0] == "zoo" else command
        if command[0].endswith(".py"):
            command = [sys.executable, str(find_files(command[:1])[0]), *command[1:]]
        elif command[0] in MODELS:
            if "train" in words:
                _download_encoder(MODELS[command[0]].settings, command[2:])
            command = [sys.executable, "-m", "zoo", *command]
        elif not shutil.which(command[0]):
            raise unknown("model or program", command[0], MODELS)
        if set(command) & set(HELP_FLAGS):
            sys.exit(subprocess.call(command))
        sys.exit(launch_cluster(settings, command))


def _download_encoder(kind: type[Settings], flags: Sequence[str]) -> None:
    """Into the hub's cache, since the cluster's own network leads nowhere."""
    if not issubclass(kind, EncoderSettings) or set(flags) & set(HELP_FLAGS):
        return
    given = parse_flags(flags, [TrainSettings, ConfigFlag, kind])
    given = (read_config(given["config"]) if "config" in given else {}) | given
    if given.get("init_checkpoint") or ModelDir(given.get("model_dir", "")).steps():
        return  # A checkpoint has all that it needs.
    chosen = kind.pick(given)
    if tokenizer := getattr(chosen, "tokenizer", ""):
        find_tokenizer(tokenizer)
    if chosen.encoder:
        find_tokenizer(chosen.encoder)
        for name in ("config.json", WEIGHTS):
            find_file(chosen.encoder, name)


def _has_index(folder: Path) -> bool:
    """An export or its versions, before TensorFlow is loaded."""
    return any(any(folder.glob(f"{above}/{item_index.FILE}")) for above in ("*", "*/*"))


def serve(arguments: Sequence[str]) -> None:
    """serves exports and their deltas over TensorFlow Serving's REST and gRPC"""
    if settings := read_flags("zoo serve", serve.__doc__, arguments, ServeSettings):
        require(settings, "model")
        if max(settings.port, settings.rest_api_port) > 65535:
            raise InputError("a port must be at most 65535")
        os.environ.setdefault("GRPC_VERBOSITY", "NONE")
        if settings.index and _has_index(Path(settings.model)):
            # Its graphs are tiny, and oneDNN would spend a millisecond on setting up their ops.
            os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")
        limit_threads(settings.threads)
        from zoo.serving import server

        server.serve(settings, print_json)
