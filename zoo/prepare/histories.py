"""Histories and negatives for events, from what had happened by each event's time."""

from typing import NamedTuple

import numpy as np

_ATTEMPTS = 50


class Events(NamedTuple):
    """In order of user, then time. Users, items and times are numbered from 0; times in order."""

    users: np.ndarray
    items: np.ndarray
    times: np.ndarray
    labels: np.ndarray

    def take(self, chosen: np.ndarray) -> "Events":
        return Events(*(column[chosen] for column in self))


def history_bounds(samples: Events, past: Events, longest: int) -> tuple[np.ndarray, np.ndarray]:
    """For each sample, the stretch of `past` with its user's latest strictly earlier events."""
    moments = past.users << 32 | past.times
    ends = np.searchsorted(moments, samples.users << 32 | samples.times)
    return np.maximum(np.searchsorted(moments, samples.users << 32), ends - longest), ends


def with_negatives(events: Events, each: int, seed: int) -> Events:
    """Follows each positive with up to `each` negatives.

    One is drawn uniformly from the items that had appeared by then, less those that the user had
    met by then. Ruling out the user's later items as well would leak them.
    """
    first_seen = np.full(events.items.max() + 1, events.times.max() + 1)
    np.minimum.at(first_seen, events.items, events.times)
    by_age = np.argsort(first_seen, kind="stable")
    met, firsts = np.unique(events.users << 32 | events.items, return_index=True)

    origins = np.repeat(np.flatnonzero(events.labels), each)
    drawn, random = events.take(origins), np.random.RandomState(seed)
    available = np.searchsorted(first_seen[by_age], drawn.times, side="right")
    left = np.arange(len(origins))
    for _ in range(_ATTEMPTS):
        drawn.items[left] = by_age[random.randint(available[left])]
        pairs = drawn.users[left] << 32 | drawn.items[left]
        at = np.minimum(np.searchsorted(met, pairs), len(met) - 1)
        left = left[(met[at] == pairs) & (events.times[firsts[at]] <= drawn.times[left])]
    found = np.setdiff1d(np.arange(len(origins)), left)
    negatives = drawn._replace(labels=np.zeros_like(drawn.labels)).take(found)
    order = np.argsort(np.r_[np.arange(len(events.users)), origins[found]], kind="stable")
    return Events(*map(np.concatenate, zip(events, negatives, strict=True))).take(order)
