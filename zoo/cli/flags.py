"""absl flags, made from settings dataclasses."""

import itertools
from collections.abc import Mapping, Sequence
from typing import TypeVar

from absl import flags

from zoo.cli.help import describe_commands, describe_flags
from zoo.core.errors import InputError, unknown
from zoo.core.settings import Json, Settings, field_types

_S = TypeVar("_S", bound=Settings)
HELP_FLAGS = ("--help", "-h", "--helpfull", "--helpshort")


def parse_flags(arguments: Sequence[str], groups: Sequence[type[Settings]]) -> Json:
    """The flags that were given, as text for the settings to convert."""
    values = flags.FlagValues()
    for group in groups:
        for name, kind in field_types(group).items():
            define = flags.DEFINE_boolean if kind in (bool, bool | None) else flags.DEFINE_string
            if name in group.names() and name not in values:
                define(name, None, name, flag_values=values)
    try:
        _, *rest = values(["zoo", *arguments])
    except flags.UnrecognizedFlagError as error:
        raise unknown("flag", f"--{error.flagname}", [f"--{name}" for name in values]) from None
    except flags.Error as error:
        raise InputError(str(error)) from None
    if rest:
        raise InputError(
            f"unexpected {rest[0]!r}; flags look like --name=value, and a glob needs quotes"
        )
    return {name: values[name].value for name in values if values[name].present}


def with_bare_words(arguments: Sequence[str], name: str, kind: type[Settings]) -> list[str]:
    """The words that stand without a flag become the value of `name`."""
    valued = {f"--{one}" for one, own in field_types(kind).items() if own is not bool}
    pairs = itertools.pairwise(["", *arguments])
    is_bare = [not word.startswith("-") and before not in valued for before, word in pairs]
    bare = list(itertools.compress(arguments, is_bare))
    others = [word for word, alone in zip(arguments, is_bare, strict=True) if not alone]
    return [*others, f"--{name}={','.join(bare)}"] if bare else others


def require(settings: Settings, *names: str) -> None:
    for name in names:
        if not getattr(settings, name):
            raise InputError(f"--{name} is required; see --help")


def choose_command(
    program: str,
    arguments: Sequence[str],
    commands: Mapping[str, tuple[str, Sequence[type[Settings]]]],
) -> tuple[str, Json] | None:
    """The command and its flags, or None if help was asked for. Each has a summary and settings."""
    name, *rest = arguments or ["--help"]
    if name in HELP_FLAGS:
        summaries = {name: summary for name, (summary, _) in commands.items()}
        print(f"{program} COMMAND [--help]\n{describe_commands(summaries)}")
        return None
    if name not in commands:
        raise unknown("command", name, commands)
    summary, groups = commands[name]
    if set(rest) & set(HELP_FLAGS):
        print(f"{program} {name}: {summary}\n\n{describe_flags(groups)}", end="")
        return None
    return name, parse_flags(rest, groups)


def read_flags(
    program: str, summary: str | None, arguments: Sequence[str], kind: type[_S]
) -> _S | None:
    """For a program without commands. None if help was asked for."""
    if set(arguments) & set(HELP_FLAGS):
        print(f"{program}: {summary}\n\n{describe_flags([kind])}", end="")
        return None
    return kind(**parse_flags(arguments, [kind]))
