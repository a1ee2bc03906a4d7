"""With `--positive`, every other class is 0, and so would be another spelling of that one."""

import unicodedata
from collections.abc import Iterable

from zoo.core.errors import InputError, listed, within
from zoo.data import cells
from zoo.data.schema import Schema
from zoo.data.source import Source


def refuse_alike(label: str, positive: str, others: Iterable[str]) -> None:
    for alike in (one for one in others if _bare(one) == _bare(positive)):
        raise InputError(f"{label!r} has both {positive!r} and {alike!r}; spell them alike")


def check_spelling(source: Source, schema: Schema) -> None:
    """Of later data, by its sample. With just two classes, the parsers check each row."""
    for target in (one for one in schema.label_targets if one.positive and not one.negative):
        assert target.positive
        column = cells.as_text(source.peek(target.name)).str.strip(" ")
        others = column[cells.try_labels(column, target) == 0]
        with within(source.name):
            refuse_alike(target.name, target.positive, others.unique())
            is_recoded = len(others) == len(column) > 0 and {*others} <= {"0", "1", "0.0", "1.0"}
            if is_recoded and not target.positive.isdecimal():
                raise InputError(
                    f"{target.name!r} holds {listed(others.unique())}, but the model's classes "
                    f"have names, of which {target.positive!r} is the --positive one"
                )


def _bare(name: str) -> str:
    return unicodedata.normalize("NFKC", name).rstrip(".").casefold()
