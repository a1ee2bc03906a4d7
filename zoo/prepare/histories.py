"""Histories and negatives for events, from what had happened by each event's time."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from zoo.data.events.log import EventLog, find

_ATTEMPTS, _CHUNK_EVENTS = 50, 1 << 18


class Timeline(NamedTuple):
    """In order of user, then time. Users and items are numbered from 0."""

    users: np.ndarray
    items: np.ndarray
    times: np.ndarray
    labels: np.ndarray

    def take(self, chosen: np.ndarray) -> "Timeline":
        return Timeline(*(column[chosen] for column in self))


def numbered_chunks(log: EventLog, most_events: int) -> Iterator[Timeline]:
    """Of whole users."""
    done = 0
    for some in log.chunks(most_events):
        own, users = (
            log.events[some.of_users.places],
            np.arange(done, done := done + len(some.users)),
        )
        items = find(log.item_ids, own["item"])
        yield Timeline(np.repeat(users, some.of_users.lengths), items, own["time"], own["label"])


class Ages(NamedTuple):
    """The items in the order of their first events, and the times of those."""

    items: np.ndarray
    times: np.ndarray

    @classmethod
    def of(cls, log: EventLog) -> "Ages":
        first_seen = np.full(len(log.items), log.events["time"].max())
        for chunk in numbered_chunks(log, _CHUNK_EVENTS):
            np.minimum.at(first_seen, chunk.items, chunk.times)
        by_age = np.argsort(first_seen, kind="stable")
        return cls(by_age, first_seen[by_age])


def history_bounds(
    samples: Timeline, past: Timeline, longest: int
) -> tuple[np.ndarray, np.ndarray]:
    """For each sample, the stretch of `past` with its user's latest strictly earlier events."""
    times = np.unique(past.times)
    moments = past.users << 32 | np.searchsorted(times, past.times)
    ends = np.searchsorted(moments, samples.users << 32 | np.searchsorted(times, samples.times))
    return np.maximum(np.searchsorted(moments, samples.users << 32), ends - longest), ends


def with_negatives(
    events: Timeline, ages: Ages, each: int, random: np.random.RandomState
) -> Timeline:
    """Follows each positive with up to `each` negatives.

    One is drawn uniformly from the items that had appeared by then, less those that the user had
    met by then. Ruling out the user's later items as well would leak them.
    """
    met, firsts = np.unique(events.users << 32 | events.items, return_index=True)

    origins = np.repeat(np.flatnonzero(events.labels), each)
    drawn = events.take(origins)
    available = np.searchsorted(ages.times, drawn.times, side="right")
    left = np.arange(len(origins))
    for _ in range(_ATTEMPTS):
        drawn.items[left] = ages.items[random.randint(available[left])]
        pairs = drawn.users[left] << 32 | drawn.items[left]
        at = np.minimum(np.searchsorted(met, pairs), len(met) - 1)
        left = left[(met[at] == pairs) & (events.times[firsts[at]] <= drawn.times[left])]
    found = np.setdiff1d(np.arange(len(origins)), left)
    negatives = drawn._replace(labels=np.zeros_like(drawn.labels)).take(found)
    order = np.argsort(np.r_[np.arange(len(events.users)), origins[found]], kind="stable")
    return Timeline(*map(np.concatenate, zip(events, negatives, strict=True))).take(order)
