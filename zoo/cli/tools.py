"""The commands on a trained model that need not know which kind it is."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from zoo.cli.flags import read_flags, require
from zoo.cli.model_commands import print_json
from zoo.errors import InputError
from zoo.runtime import import_name, limit_threads
from zoo.serving.settings import ServeSettings
from zoo.settings import Settings, setting


@dataclass(frozen=True)
class _InspectSettings(Settings):
    model_dir: str = setting("", "A run or a checkpoint. It may also stand without the flag.")
    json: bool = setting(False, "Print JSON instead of a table.")


@dataclass(frozen=True)
class _FoldSettings(Settings):
    model: str = setting("", "A folder of numbered versions.")


def inspect(arguments: Sequence[str]) -> None:
    """shows each feature's rows, memory, admissions and evictions"""
    named = [
        word if word.startswith("-") or "--model_dir" in arguments else f"--model_dir={word}"
        for word in arguments
    ]
    if settings := read_flags("zoo inspect MODEL_DIR", inspect.__doc__, named, _InspectSettings):
        require(settings, "model_dir")
        tables: Any = import_name("zoo.inspection.tables")
        report = tables.inspect_tables(settings.model_dir)
        print_json(report) if settings.json else print(tables.as_text(report))


def fold(arguments: Sequence[str]) -> None:
    """folds the newest version's deltas into a new version"""
    if settings := read_flags("zoo fold", fold.__doc__, arguments, _FoldSettings):
        require(settings, "model")
        print(import_name("zoo.artifacts.publishing:Publisher")(settings.model).fold())


def serve(arguments: Sequence[str]) -> None:
    """serves exports and their deltas over TensorFlow Serving's REST and gRPC"""
    if settings := read_flags("zoo serve", serve.__doc__, arguments, ServeSettings):
        require(settings, "model")
        if max(settings.port, settings.rest_api_port) > 65535:
            raise InputError("a port must be at most 65535")
        os.environ.setdefault("GRPC_VERBOSITY", "NONE")
        limit_threads(settings.threads)
        import_name("zoo.serving.server:serve")(settings, print_json)
