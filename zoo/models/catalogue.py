"""What a retrieval model keeps of its data: the catalogue of items, and the users' features."""

import logging
import warnings
from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from zoo.artifacts.checkpoint import Checkpoint
from zoo.core.errors import InputError
from zoo.data.events.inputs import ITEMS, USERS, Events
from zoo.data.events.log import ID, NAME, EventLog, find
from zoo.data.events.side_table import SideTable
from zoo.data.events.sorting import read_log
from zoo.data.inputs import open_source
from zoo.data.numbers import measure_numbers
from zoo.data.schema import Schema
from zoo.models.held_out import TrainedEvents
from zoo.models.pretrained import add_vectors, start_vocabularies
from zoo.models.rows import RowModel

_log = logging.getLogger(__name__)


class CatalogueModel(RowModel):
    sides: dict[str, SideTable]  # One for each of the schema's sample tables.
    counts: np.ndarray  # Each item's events, in the log that it was last trained on.

    def start_tables(self) -> None:
        user, item, _ = self.schema.events
        keys = {USERS: user, ITEMS: item}
        sides = {
            one.name: SideTable(keys.get(one.name, one.name), one) for one in self.schema.layouts
        }
        object.__setattr__(self, "sides", sides)  # Keras would wrap it, to look for layers.
        self.counts, self.trained = np.zeros(0, np.int64), TrainedEvents()

    def catalogue_changed(self) -> None:
        """After items have been added, or their features changed."""

    def side_schema(self, side: str) -> Schema:
        return self.schema.inputs([f for f in self.schema.features if f.table == side])

    def open_log(self, x: object) -> EventLog:
        if not isinstance(x, Events):
            return read_log(open_source(x), self.schema.events, id_rule=self.schema.id_rule)
        self.describe(x.users, x.items)
        columns = x.user, x.item, x.time
        return read_log(open_source(x.log), columns, id_rule=self.schema.id_rule)

    def describe(self, users: object = None, items: object = None) -> None:
        """Adds users or items, or replaces all their features. A new item is scored by those.

        Args:
            users: A table with the columns that the users had in training.
            items: The same for the items.
        """
        for side, data in ((USERS, users), (ITEMS, items)):
            if data is None:
                continue
            if side not in self.sides:
                raise InputError("this model has no features of users, and takes no table of them")
            source = open_source(data)
            if not self.steps:
                own = measure_numbers(self.side_schema(side), source)
                measured = {f.name: f.replace(table=side) for f in own.features}
                features = [measured.get(f.name, f) for f in self.schema.features]
                self.use_schema(self.schema.replace(features=features))
            before = self.sides[side].ids
            self._set_side(side, self.sides[side].updated(source, self.schema.id_rule))
            if side == ITEMS and self.steps:
                new = np.setdiff1d(self.sides[ITEMS].ids, before, assume_unique=True)
                if blank := np.sum(~self.knows_items(new)):
                    cause = "have no feature that the model uses, and cannot be scored untrained"
                    warnings.warn(f"{source.name}: {blank:,} new items {cause}", stacklevel=2)
                self.catalogue_changed()

    def add_vectors(self, vocabulary: str, vectors: object) -> int:
        """As `Model.add_vectors`. New ids of the items' own vocabulary join the catalogue."""
        names = add_vectors(self.embedder, self.schema, vocabulary, vectors)
        if vocabulary == self.schema[self.schema.events[1]].vocabulary_name:
            spelled = pa.array(names.str.encode("utf-8"), self.sides[ITEMS].rows[NAME].type)
            new = pa.table({ID: names.index.to_numpy(), NAME: spelled})
            self._set_side(ITEMS, self.sides[ITEMS].including(new))
        if self.steps:
            self.catalogue_changed()
        return len(names)

    def _used_ids(self, vocabulary: str) -> tuple[np.ndarray, set[str]]:
        own = (f for f in self.schema.features if f.vocabulary_name == vocabulary and f.holds_ids)
        found = [self.sides[f.table].lists(f, self.sides[f.table].ids)[0] for f in own]
        return np.concatenate([np.zeros(0, np.int64), *found]), set()

    def knows_items(self, ids: np.ndarray) -> np.ndarray:
        """Whether each has been trained on, or has features."""
        vocabulary = self.schema[self.schema.events[1]].vocabulary_name
        return self.embedder.has_rows(vocabulary, ids) | self.sides[ITEMS].has_features(ids)

    def _check_tables(self, log: EventLog) -> None:
        """Or a missing table, or ids in another spelling, would leave every feature empty."""
        for name, listed in ((USERS, log.users), (ITEMS, log.items)):
            if name in self.sides and (side := self.sides[name]).described_by:
                if not (share := side.has_features(listed[ID].to_numpy()).mean()):
                    example = listed[NAME][0].as_py().decode(errors="replace")
                    raise InputError(
                        f"{log.name}: none of its {name}s, such as {example!r:.40}, has features. "
                        f"Give --{name}s a table with these ids"
                    )
                _log.info("%.1f%% of the log's %ss have features.", 100 * share, name)

    def use_schema(self, schema: Schema) -> None:
        self.schema = schema
        for layout in schema.layouts:
            self.sides[layout.name].layout = layout

    def _set_side(self, name: str, side: SideTable) -> None:
        if name == ITEMS:
            counts = np.zeros(len(side), np.int64)
            counts[find(side.ids, self.sides[ITEMS].ids)] = self.counts
            self.counts = counts
        self.sides[name] = side

    def take_in(self, log: EventLog) -> None:
        """Before it is trained on. Its items join the catalogue, with its counts of them."""
        self._check_tables(log)
        self.sides[ITEMS] = self.sides[ITEMS].including(log.items)
        self.counts = np.zeros(len(self.sides[ITEMS]), np.int64)
        self.counts[find(self.sides[ITEMS].ids, log.item_ids)] = log.counts
        self.trained = TrainedEvents.of(log)
        start_vocabularies(self.embedder, self.schema, self._used_ids)

    def own_arrays(self) -> Mapping[str, np.ndarray]:
        tables = {name: self.sides[name].to_array() for name in self.sides.keys() & {USERS, ITEMS}}
        return dict(sorted(tables.items())) | {"counts": self.counts, **self.trained._asdict()}

    def restore(self, checkpoint: Checkpoint) -> None:
        super().restore(checkpoint)
        own = checkpoint.dense("own/")
        for name in self.sides.keys() & {USERS, ITEMS}:
            self.sides[name] = self.sides[name].from_array(own[name])
        self.counts = own["counts"]
        self.trained = TrainedEvents(*(own[name] for name in TrainedEvents._fields))
