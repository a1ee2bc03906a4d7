"""Judges a retrieval model by each user's last event."""

import warnings
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import tf_keras as keras

from zoo.core.errors import InputError, NotLearningWarning
from zoo.data.events.inputs import ITEMS
from zoo.data.events.log import EventLog, find
from zoo.engine.callback import Callback
from zoo.models.recommending import Found, Where
from zoo.tasks.retrieval import LONG_TOP, POPULAR, TOP, ListMetrics
from zoo.tasks.scored import Logs

_NOTED_USERS, _NOTED_HISTORIES, _NOTED_LENGTH = 20_000, 256, 50
_MOST_PAIRS, _FEW_USERS = 20_000_000_000, 2000  # A large catalogue is validated on fewer users.
_WORTH_A_WARNING = 0.05  # A share of the users.
_NONE = np.zeros(0, np.int64)


class TrainedEvents(NamedTuple):
    """Of some of the users in training: their last events, by which to notice a leak, and a few
    whole histories, on which to try an index."""

    users: np.ndarray = _NONE
    times: np.ndarray = _NONE
    last_items: np.ndarray = _NONE
    history_items: np.ndarray = _NONE
    history_lengths: np.ndarray = _NONE

    @classmethod
    def of(cls, log: EventLog) -> "TrainedEvents":
        some = log.sample(_NOTED_USERS)
        last, few = some.last_events, some.sample(_NOTED_HISTORIES).of_users
        few = few._replace(begins=np.maximum(few.begins, few.ends - _NOTED_LENGTH))
        histories = log.events["item"][few.places], few.lengths
        return cls(some.user_ids, last["time"], last["item"], *histories)

    def warn_of_leak(self, log: EventLog) -> None:
        at, last = find(self.users, log.user_ids), log.last_events
        if not (at >= 0).any() or (last["time"].dtype.kind == "M") != (
            self.times.dtype.kind == "M"
        ):
            return
        last, at = last[at >= 0], at[at >= 0]
        is_same = (last["time"] == self.times[at]) & (last["item"] == self.last_items[at])
        if (share := np.mean(is_same | (last["time"] < self.times[at]))) > _WORTH_A_WARNING:
            warnings.warn(
                f"{log.name}: for {share:.0%} of the known users, the model was trained on the "
                "event that it is to predict, or on later ones, so the metrics are too high",
                stacklevel=2,
            )


def _with_histories(log: EventLog) -> EventLog:
    if not len((judged := log.with_histories()).users):
        raise InputError(
            f"{log.name}: no user has two events, so there is no last one to predict from others"
        )
    return judged


def _metrics(model: Any, log: EventLog, lists: Iterable[Found], prefix: str = "") -> Logs:
    """`lists` are those of the users of `log`, from all but their last events."""
    metrics, wanted, done = ListMetrics(model.sides[ITEMS].ids), log.last_events["item"], 0
    for found in lists:
        metrics.add(found.ids, found.is_item, wanted[done : done + len(found.ids)])
        done += len(found.ids)
    return metrics.result(prefix)


def _repeated_share(log: EventLog) -> float:
    """Of the last events."""
    some = next(log.sample(_NOTED_USERS).chunks(1 << 22))
    past = some.of_users._replace(ends=some.of_users.ends - 1)
    is_same = some.events["item"][past.places] == np.repeat(some.last_events["item"], past.lengths)
    return float(np.mean(np.add.reduceat(is_same, past.offsets[:-1]) > 0))


def evaluate_last(model: Any, whole: EventLog, where: Where, keep_seen: bool) -> Logs:
    finder, log = model.recommender, _with_histories(whole)
    finder.check_known(shelf := finder.shelf(), whole)
    model.trained.warn_of_leak(log)
    if not keep_seen and (share := _repeated_share(log)) > _WORTH_A_WARNING:
        warnings.warn(
            f"{log.name}: {share:.0%} of the last events repeat an item, and count as misses; "
            "`keep_seen` lets the lists have such items",
            stacklevel=2,
        )
    job = shelf, log.without_last(), LONG_TOP, finder.allowed(shelf, where), keep_seen
    own, popular = finder.lists(*job), finder.popular_lists(*job)
    users: Logs = {"users": len(log.users)}
    return users | _metrics(model, log, own) | _metrics(model, log, popular, POPULAR)


class Validation(Callback):
    """Of `valid`, whose users' histories begin in `train`; or else of `train` itself.

    As a callback, it warns of a model that never beat the most popular items.
    """

    def __init__(self, model: Any, train: EventLog, valid: EventLog | None) -> None:
        super().__init__()
        affordable = max(_MOST_PAIRS // max(len(model.sides[ITEMS]), len(train.items)), _FEW_USERS)
        self._model, most = model, min(model.settings.validated_users, affordable)
        if valid:
            if (valid.events["time"].dtype.kind == "M") != (train.events["time"].dtype.kind == "M"):
                raise InputError(f"of {train.name} and {valid.name}, only one has dates for times")
            valid = valid.sample(most).after(train)
            TrainedEvents.of(train).warn_of_leak(valid)
        self._log = _with_histories(valid or train).sample(most)
        self._keeps_seen = _repeated_share(self._log) > _WORTH_A_WARNING
        self._best, self._popular = 0.0, Logs()

    def __call__(self, epochs_done: int, callbacks: keras.callbacks.CallbackList) -> Logs:
        callbacks.on_test_begin()
        finder, log = self._model.recommender, self._log
        job = finder.shelf(), log.without_last(), LONG_TOP, None, self._keeps_seen
        logs = _metrics(self._model, log, finder.lists(*job))
        self._popular = self._popular or _metrics(self._model, log, finder.popular_lists(*job))
        self._best = max(self._best, logs[f"ndcg@{TOP}"])
        callbacks.on_test_end(logs)
        return logs

    def on_train_end(self, logs: Logs) -> None:
        if self._popular and self._best <= (popular := self._popular[f"ndcg@{TOP}"]):
            warnings.warn(
                f"the model's best ndcg@{TOP} on the validation events is {self._best:.4f}, and "
                f"the most popular items get {popular:.4f}. The log may be too small, or its "
                "columns of the user and the time may be the wrong ones",
                NotLearningWarning,
                stacklevel=2,
            )
