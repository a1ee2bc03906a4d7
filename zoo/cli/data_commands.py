"""`zoo data`: prepares samples."""

from collections.abc import Sequence

from zoo.cli.flags import HELP_FLAGS, describe_commands, describe_flags, parse_flags, require
from zoo.cli.model_commands import print_json
from zoo.errors import unknown
from zoo.files import find_files
from zoo.prepare.settings import ConvertSettings, LogSettings, SequenceSettings
from zoo.runtime import import_name

_COMMANDS: dict[str, tuple[type[LogSettings], str]] = {
    "convert": (ConvertSettings, "regroups, joins and splits a log, and writes compressed shards"),
    "sequences": (SequenceSettings, "builds samples with histories and negatives from events"),
}


def data(arguments: Sequence[str]) -> None:
    name, *rest = arguments or ["--help"]
    if name in HELP_FLAGS:
        summaries = {name: summary for name, (_, summary) in _COMMANDS.items()}
        print(f"zoo data COMMAND [--help]\n{describe_commands(summaries)}")
        return
    if name not in _COMMANDS:
        raise unknown("command", name, _COMMANDS)
    group, summary = _COMMANDS[name]
    if set(rest) & set(HELP_FLAGS):
        print(f"zoo data {name}: {summary}\n\n{describe_flags([group])}", end="")
        return
    settings = group(**parse_flags(rest, [group]))
    require(settings, "input", "output", *(["time"] if name == "sequences" else []))
    find_files(settings.input)
    print_json(import_name(f"zoo.prepare.{name}:{name}")(settings))
