"""`zoo.Events`: what a retrieval model is trained on."""

import functools
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass

from zoo.core.errors import InputError, within
from zoo.data.feature import Feature
from zoo.data.infer.schema import infer_schema
from zoo.data.inputs import open_source
from zoo.data.names import as_spelled
from zoo.data.schema import Schema
from zoo.data.source import require_columns

USERS, ITEMS = "user", "item"  # The sample tables of a retrieval model's schema.


@dataclass(frozen=True, eq=False)
class Events:
    """A log of who met which item when, with any tables that describe the users and the items.

    Each of the three is a DataFrame, a dict of columns, file names or `zoo.Files`.

    Args:
        log: A row for each event, in any order. Its other columns are not used.
        user: The column of the user.
        item: The column of the item.
        time: The column of the time: numbers, or ISO dates. Equal times keep the log's order.
        users: A row for each user, with the user's column. Each other column is a feature.
        items: The same for the items. It may have items that the log lacks.
        ignore: Columns of those tables not to use.

    Example:
        events = zoo.Events("views.csv", "user_id", "item_id", "time", items="items.csv")
        zoo.models.SASRec(events.schema).fit(events)
    """

    log: object
    user: str = "user_id"
    item: str = "item_id"
    time: str = "time"
    _: KW_ONLY
    users: object = None
    items: object = None
    ignore: Sequence[str] = ()

    @functools.cached_property
    def schema(self) -> Schema:
        """Inferred from a sample of the tables."""
        log = open_source(self.log)
        with within(log.name):
            present = list(log.sample().columns)
            roles = [as_spelled(name, present) for name in (self.user, self.item, self.time)]
            for flag, name in zip(("user", "item", "time"), roles, strict=True):
                with within(f"--{flag}"):
                    require_columns([name], present)
        if len({*roles}) < len(roles):
            raise InputError("the user, the item and the time must be three columns")
        features, columns = [Feature(roles[1], table=ITEMS)], list[str]()
        ignored = [self.ignore] if isinstance(self.ignore, str) else self.ignore
        for table, key, data in ((ITEMS, roles[1], self.items), (USERS, roles[0], self.users)):
            if data is None:
                continue
            source = open_source(data)
            own = list(source.sample_of([key, *ignored]).columns)
            with within(source.name):
                require_columns([key], own)
            unused = [name for name in own if name in (key, *ignored)]
            if any(name and not name.startswith("Unnamed: ") for name in {*own} - {*unused}):
                found = infer_schema(source, None, (), unused, None, None, labelled=False)
                features += [feature.replace(table=table) for feature in found.features]
            columns += own
        require_columns(ignored, list(dict.fromkeys(columns)))
        names = [feature.name for feature in features]
        if shared := [name for name in names if names.count(name) > 1]:
            raise InputError(f"the users and the items both have {shared[0]!r}; rename one")
        return Schema(tuple(features), events=tuple(roles))
