"""An epoch over an EventLog, as batches of windows: runs of one user's consecutive events.

Each event is predicted once in an epoch, from those before it in its window.
"""

import numpy as np

from zoo.data.events.log import EventLog, Stretches
from zoo.data.units import Order


class Windows:
    def __init__(
        self, log: EventLog, longest: int, batch_size: int, order: Order, run: int
    ) -> None:
        """`batch_size` counts events. `run` tells apart the passes of one epoch."""
        # RandomState, unlike Generator, promises the same stream in every NumPy release.
        self._seed = [order.seed, order.epoch, run]
        random, (begins, ends) = np.random.RandomState(self._seed), log.of_users
        # A long history is cut at other places each time.
        starts = begins - random.randint(longest, size=len(begins)) * (ends - begins > longest)
        each = Stretches(np.zeros_like(begins), -((starts - ends) // longest))
        owners = np.repeat(np.arange(len(begins)), each.lengths)
        starts = starts[owners] + each.places * longest
        chosen = random.permutation(len(owners)) if order.shuffle else slice(None)
        self._users = log.user_ids[owners[chosen]]
        self._all = Stretches(
            np.maximum(starts, begins[owners]), np.minimum(starts + longest, ends[owners])
        ).take(chosen)
        offsets = self._all.offsets
        even = np.linspace(0, offsets[-1], -(-offsets[-1] // batch_size) + 1)
        self._cuts = np.unique(np.searchsorted(offsets, even))

    def __len__(self) -> int:
        return len(self._cuts) - 1

    def batch(self, number: int) -> tuple[Stretches, np.ndarray, np.random.RandomState]:
        """Its windows, their users' ids, and the source of whatever else it draws."""
        some = slice(*self._cuts[number : number + 2])
        return self._all.take(some), self._users[some], np.random.RandomState([*self._seed, number])
