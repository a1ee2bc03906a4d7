"""An event log, user by user and in the order of time. The events stay on disk."""

import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

ID, NAME = "id", "name"  # The columns of a list of users or items. A name is its id as spelled.
MISSING = b"<missing>"  # Stands for an item's empty cell in a list, which cannot hold an empty one.


class Stretches(NamedTuple):
    """Some runs of consecutive events."""

    begins: np.ndarray
    ends: np.ndarray

    @property
    def lengths(self) -> np.ndarray:
        return self.ends - self.begins

    @property
    def offsets(self) -> np.ndarray:
        """Where each starts among the `places`."""
        return np.concatenate([[0], np.cumsum(self.lengths)])

    @property
    def places(self) -> np.ndarray:
        """Of all their events, end to end."""
        offsets = self.offsets
        return np.arange(offsets[-1]) + np.repeat(self.begins - offsets[:-1], self.lengths)

    def take(self, chosen: np.ndarray | slice) -> "Stretches":
        return Stretches(self.begins[chosen], self.ends[chosen])


def find(known: np.ndarray, ids: np.ndarray) -> np.ndarray:
    """Where the ids stand among the sorted `known` ones, or -1."""
    if not len(known):
        return np.full(np.shape(ids), -1)
    at = np.minimum(np.searchsorted(known, ids), len(known) - 1)
    return np.where(known[at] == ids, at, -1)


@dataclass(frozen=True)
class EventLog:
    name: str
    users: pa.Table  # In the order of their ids.
    of_users: Stretches  # Each one's events.
    items: pa.Table  # Likewise, as they were read.
    counts: np.ndarray  # And each one's events, in all users' stretches.
    events: np.ndarray  # Records of an `item`'s id, a `time` and a `label`.

    def __len__(self) -> int:
        return int(self.of_users.lengths.sum())

    @property
    def user_ids(self) -> np.ndarray:
        return self.users[ID].to_numpy()

    @property
    def item_ids(self) -> np.ndarray:
        return self.items[ID].to_numpy()

    @property
    def last_events(self) -> np.ndarray:
        return self.events[self.of_users.ends - 1]

    def only(self, users: np.ndarray) -> "EventLog":
        """By their rising places."""
        return dataclasses.replace(
            self, users=self.users.take(users), of_users=self.of_users.take(users)
        )

    def with_stretches(self, stretches: Stretches) -> "EventLog":
        return dataclasses.replace(self, of_users=stretches)

    def with_histories(self) -> "EventLog":
        """The users with an event before their last."""
        return self.only(np.flatnonzero(self.of_users.lengths > 1))

    def sample(self, most: int) -> "EventLog":
        """Of the users. Logs of the same users give the same ones."""
        scrambled = self.user_ids.view(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
        return self.only(np.sort(np.argsort(scrambled)[:most])) if most < len(scrambled) else self

    def without_last(self) -> "EventLog":
        """A user of one event keeps it."""
        has_more = self.of_users.lengths > 1
        last = find(self.item_ids, self.last_events["item"][has_more])
        return dataclasses.replace(
            self,
            of_users=self.of_users._replace(ends=self.of_users.ends - has_more),
            counts=self.counts - np.bincount(last, minlength=len(self.counts)),
        )

    def after(self, earlier: "EventLog") -> "EventLog":
        """In memory: each user's events, after those that `earlier` has from before them."""
        rows = find(earlier.user_ids, self.user_ids)
        before, own = earlier.of_users.take(rows), self.events[self.of_users.places]
        before = before._replace(ends=np.where(rows < 0, before.begins, before.ends))
        past, numbers = earlier.events[before.places], np.arange(len(rows))
        owners, starts = np.repeat(numbers, before.lengths), own[self.of_users.offsets[:-1]]
        is_new = past["time"] < starts["time"][owners]
        is_tied = past["time"] == starts["time"][owners]
        has_own = np.isin(owners, owners[is_tied & (past["item"] == starts["item"][owners])])
        is_new |= is_tied & ~has_own  # A cut may fall between the events of one day.
        owners = np.concatenate([owners[is_new], np.repeat(numbers, self.of_users.lengths)])
        order = np.argsort(owners, kind="stable")
        bounds = (np.searchsorted(owners[order], numbers, side) for side in ("left", "right"))
        events = np.concatenate([past[is_new], own])[order]
        return dataclasses.replace(self, of_users=Stretches(*bounds), events=events)

    def chunks(self, most_events: int, most_users: int = 2**31) -> Iterator["EventLog"]:
        """Whole users, of whom one alone may have more events."""
        offsets, start = self.of_users.offsets, 0
        while start < len(self.users):
            fitting = np.searchsorted(offsets, offsets[start] + most_events, "right") - 1
            end = min(max(int(fitting), start + 1), start + most_users)
            users, stretches = self.users[start:end], self.of_users.take(slice(start, end))
            yield dataclasses.replace(self, users=users, of_users=stretches)
            start = end

    def repeated_share(self) -> float:
        """Of some users' events: those of an item that the user has had before."""
        some = next(self.sample(20_000).chunks(1 << 20)).of_users
        owners, items = np.repeat(some.begins, some.lengths), self.events["item"][some.places]
        order = np.lexsort((items, owners))
        return float(np.sum((np.diff(items[order]) == 0) & (np.diff(owners) == 0)) / len(items))


def plain_names(names: pa.Array) -> pa.Array:
    """`7.0` is the id 7, from a column that pandas has made floats of."""
    return pc.replace_substring_regex(names, r"^(-?(0|[1-9]\d*))\.0+$", r"\1")


def as_ids(names: pa.Array) -> pa.Array:
    """Names as integers if that changes none, or else as text if they are that."""
    try:
        names = names.cast(pa.large_string()).cast(pa.string())
        integers = names.cast(pa.int64())
    except pa.ArrowInvalid:
        return names
    return integers if integers.cast(pa.string()).equals(names) else names
