"""Counts the ids in requests that the model has no row for, apart from the requests' own time."""

import collections
import functools
import logging
import threading
import time

import numpy as np
import pandas as pd
import prometheus_client as prometheus

from zoo.artifacts.loaded import LoadedExport
from zoo.artifacts.saved_model import input_name
from zoo.data.cells import as_text, to_ids
from zoo.data.feature import Feature
from zoo.data.respelling import respelling
from zoo.serving.requests import Arrays, example_lists

log = logging.getLogger(__name__)
_MOST_WAITING = 20_000  # Values. Under load, the requests past them are not counted.
_SECONDS_BETWEEN_HINTS = 60
_SHARE_OF_TIME = 0.005  # Requests are slower while it counts, and their p99 should not show it.


class UnseenIds:
    def __init__(self, registry: prometheus.CollectorRegistry) -> None:
        by = ["feature"]
        self._all = prometheus.Counter("zoo_ids", "Ids looked at.", by, registry=registry)
        self._unseen = prometheus.Counter(
            "zoo_unseen_ids", "Those of them that have no row.", by, registry=registry
        )
        self._waiting: collections.deque[tuple[LoadedExport, Arrays]] = collections.deque()
        self._values, self._counting = 0, threading.Lock()
        self._next_hint: dict[str, float] = {}
        self._next_count = 0.0

    def note(self, model: LoadedExport, inputs: Arrays) -> None:
        if self._values < _MOST_WAITING and model.export.about and model.schema:
            self._values += sum(array.size for array in inputs.values())
            self._waiting.append((model, inputs))

    def count_if_due(self) -> None:
        if self._waiting and (began := time.monotonic()) >= self._next_count:
            self.count()
            self._next_count = began + (time.monotonic() - began) / _SHARE_OF_TIME

    def count(self) -> None:
        with self._counting:
            found = collections.defaultdict[tuple[LoadedExport, Feature], list[bytes]](list)
            while self._waiting:
                model, inputs = self._waiting.popleft()
                for feature, cells in _cells_by_feature(model, inputs).items():
                    found[model, feature] += cells
            self._values = 0
            for (model, feature), cells in found.items():
                self._count(model, feature, pd.Series(cells, dtype=object))

    def _count(self, model: LoadedExport, feature: Feature, cells: pd.Series) -> None:
        assert model.schema
        rule = model.schema.id_rule
        has_rows = functools.partial(model.has_rows, feature.vocabulary_name)
        ids, present = to_ids(cells, rule)
        if feature.padding is not None:
            present &= ids != to_ids(pd.Series([feature.padding]), rule)[0][0]
        unseen = np.count_nonzero(~has_rows(ids[present]))
        self._all.labels(feature.name).inc(int(present.sum()))
        self._unseen.labels(feature.name).inc(unseen)
        if unseen and time.monotonic() >= self._next_hint.get(feature.name, 0):
            self._next_hint[feature.name] = time.monotonic() + _SECONDS_BETWEEN_HINTS
            if hint := respelling(as_text(cells[present]), has_rows, rule):
                log.warning("warning: requests have unseen ids of %r: %s", feature.name, hint)


def _cells_by_feature(model: LoadedExport, inputs: Arrays) -> dict[Feature, list[bytes]]:
    assert model.schema
    features = {input_name(f.name): f for f in model.schema.features if f.holds_ids}
    if "examples" in inputs and "examples" not in features:
        lists = example_lists(inputs["examples"], model.schema)
        return {f: [one for row in lists[name] for one in row] for name, f in features.items()}
    return {f: inputs[name].reshape(-1).tolist() for name, f in features.items() if name in inputs}
