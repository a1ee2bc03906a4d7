"""`zoo data`: prepares samples."""

from collections.abc import Sequence
from typing import Any

from zoo.cli.flags import choose_command, require
from zoo.cli.model_commands import print_json
from zoo.files import find_files
from zoo.prepare.settings import (
    ConvertSettings,
    LogSettings,
    SequenceSettings,
    VerifySettings,
    WalkSettings,
)
from zoo.runtime import import_name

_COMMANDS: dict[str, tuple[Any, str]] = {
    "convert": (ConvertSettings, "regroups, joins and splits a log, and writes compressed shards"),
    "sequences": (SequenceSettings, "builds samples with histories and negatives from events"),
    "walks": (WalkSettings, "writes random walks over edge lists, for `zoo skipgram`"),
    "verify": (VerifySettings, "checks an indexed corpus against its vocabulary and checksums"),
}


def data(arguments: Sequence[str]) -> None:
    commands = {name: (summary, [group]) for name, (group, summary) in _COMMANDS.items()}
    if not (chosen := choose_command("zoo data", arguments, commands)):
        return
    name, given = chosen
    settings = _COMMANDS[name][0](**given)
    require(settings, *settings.required)
    if isinstance(settings, LogSettings):
        find_files(settings.input)
    print_json(import_name(f"zoo.prepare.{name}:{name}")(settings))
