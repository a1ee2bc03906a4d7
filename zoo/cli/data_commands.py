"""`zoo data`: prepares samples."""

from collections.abc import Sequence
from typing import Any

from zoo import prepare
from zoo.cli.flags import choose_command, require, with_bare_words
from zoo.cli.model_commands import print_json
from zoo.core.encoding import text_encoding
from zoo.core.files import find_files
from zoo.prepare.settings import (
    ConvertSettings,
    EmbedSettings,
    InspectSettings,
    LogSettings,
    SequenceSettings,
    VerifySettings,
    WalkSettings,
)

_COMMANDS: dict[str, tuple[Any, str]] = {
    "inspect": (InspectSettings, "shows the format, schema and statistics, and doubtful columns"),
    "convert": (ConvertSettings, "regroups, joins and splits a log, and writes compressed shards"),
    "sequences": (SequenceSettings, "builds samples with histories and negatives from events"),
    "walks": (WalkSettings, "writes random walks over edge lists, for `zoo skipgram`"),
    "embed": (EmbedSettings, "turns texts or image files into vectors by id, for `init_from`"),
    "verify": (VerifySettings, "checks an indexed corpus against its vocabulary and checksums"),
}


def data(arguments: Sequence[str]) -> None:
    commands = {name: (summary, [group]) for name, (group, summary) in _COMMANDS.items()}
    if arguments and arguments[0] in ("inspect", "verify"):
        command, *rest = arguments
        arguments = [command, *with_bare_words(rest, "input", _COMMANDS[command][0])]
    if not (chosen := choose_command("zoo data", arguments, commands)):
        return
    name, given = chosen
    settings = _COMMANDS[name][0](**given)
    require(settings, *settings.required)
    if isinstance(settings, LogSettings | InspectSettings):
        find_files(settings.input)
    module = getattr(prepare, name)
    with text_encoding(getattr(settings, "encoding", None)):
        result = getattr(module, name)(settings)
    if name == "inspect" and not settings.json:
        print(module.as_text(result))
    else:
        print_json(result)
