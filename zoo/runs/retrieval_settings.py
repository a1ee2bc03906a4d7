"""The settings of a retrieval model's commands."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from zoo.core.errors import InputError
from zoo.core.settings import Json, Settings, setting
from zoo.data.inputs import format_setting
from zoo.data.schema import Schema
from zoo.runs.settings import FILES, DataSettings, DestinationSettings, RunSettings

_OUTPUT = "The CSV file to write; standard output by default."


@dataclass(frozen=True)
class EventLogSettings(DataSettings):
    user: str | None = setting(None, "The log's column of the user; later, as in training.")
    item: str | None = setting(None, "That of the item.")
    time: str | None = setting(None, "That of the time: numbers, or ISO dates and times.")
    users: tuple[str, ...] = setting((), "A table with the user's column, and users' features.")
    items: tuple[str, ...] = setting((), "A table with the item's column, and items' features.")
    format: str | None = format_setting("Of the log; detected by default.")

    def events_in(
        self,
        files: Sequence[str],
        schema: Schema | None,
        format: str | None,
        ignore: Sequence[str] = (),
        *,
        items: bool = True,
    ) -> Any:
        from zoo.data.events.inputs import Events  # It loads TensorFlow.

        usual = (schema and schema.events) or (Events.user, Events.item, Events.time)
        columns = [a or b for a, b in zip((self.user, self.item, self.time), usual, strict=False)]
        tables = {"users": self.users, "items": self.items if items else ()}
        opened: Json = {name: self.table_in(own) for name, own in tables.items() if own}
        return Events(self.data_in(files, format), *columns, ignore=ignore, **opened)


@dataclass(frozen=True)
class EventSettings(EventLogSettings, RunSettings):
    valid: tuple[str, ...] = setting(
        (), "Later events to choose the epoch on. By default each user's last is held back."
    )
    ignore: tuple[str, ...] = setting((), "Columns of --users and --items not to use.")
    epochs: int | None = setting(None, "Passes over the log, at most.", minimum=1)
    patience: int | None = setting(
        None, "Stop after this many epochs without a better one: 5, or 2 for tdm.", minimum=1
    )
    batch_size: int | None = setting(None, "Events in a step; by default as suits.", minimum=1)


@dataclass(frozen=True)
class CatalogueSettings(DataSettings):
    items: tuple[str, ...] = setting((), "A table of items to add, or with changed features.")
    beam: int | None = setting(None, "For tdm; as in training by default.", minimum=1)


@dataclass(frozen=True)
class WhereSettings(Settings):
    where: str = setting("", "Conditions on the items, as in genre=Drama,price<20.")


@dataclass(frozen=True)
class ListSettings(WhereSettings, CatalogueSettings, EventLogSettings):
    data: tuple[str, ...] = setting((), f"The users' events. {FILES}")
    keep_seen: bool = setting(False, "Let a user's list have items of that user's history.")


@dataclass(frozen=True)
class RecommendSettings(ListSettings):
    top: int = setting(10, "How many items to find for each user.", minimum=1)
    output: str = setting("", _OUTPUT)


@dataclass(frozen=True)
class SimilarItemSettings(WhereSettings, CatalogueSettings):
    query: str = setting("", "An item.")
    queries: str = setting("", "Or a file with an item on each line.")
    top: int = setting(10, "How many to find for each query.", minimum=1)
    output: str = setting("", _OUTPUT)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.beam:
            raise InputError("`similar` compares every item, and takes no --beam")


@dataclass(frozen=True)
class CatalogueExportSettings(DestinationSettings, CatalogueSettings):
    """Where to write, and which items to add first."""
