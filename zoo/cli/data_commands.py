"""`zoo data`: prepares samples."""

from collections.abc import Sequence

from zoo.cli.flags import choose_command, require
from zoo.cli.model_commands import print_json
from zoo.files import find_files
from zoo.prepare.settings import ConvertSettings, LogSettings, SequenceSettings
from zoo.runtime import import_name

_COMMANDS: dict[str, tuple[type[LogSettings], str]] = {
    "convert": (ConvertSettings, "regroups, joins and splits a log, and writes compressed shards"),
    "sequences": (SequenceSettings, "builds samples with histories and negatives from events"),
}


def data(arguments: Sequence[str]) -> None:
    commands = {name: (summary, [group]) for name, (group, summary) in _COMMANDS.items()}
    if not (chosen := choose_command("zoo data", arguments, commands)):
        return
    name, given = chosen
    settings = _COMMANDS[name][0](**given)
    require(settings, "input", "output", *(["time"] if name == "sequences" else []))
    find_files(settings.input)
    print_json(import_name(f"zoo.prepare.{name}:{name}")(settings))
