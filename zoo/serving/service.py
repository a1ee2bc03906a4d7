"""What both protocols share: finding the model, admitting a request, scoring it, and counting."""

import functools
import logging
import threading
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import prometheus_client as prometheus
import tensorflow as tf

from zoo.artifacts.export import NO_ITEM
from zoo.artifacts.variables import OverwrittenError
from zoo.core.errors import InputError, listed, unknown
from zoo.core.files import place_of
from zoo.core.runtime import compute_threads
from zoo.data.feature import ListSyntax
from zoo.ops.library import plain_errors
from zoo.serving import indexed, two_stage
from zoo.serving.input_names import InputNames, with_blanks
from zoo.serving.requests import (
    SLICE_WORK,
    Work,
    joined,
    measure,
    sliced,
    split_rows,
)
from zoo.serving.settings import ServeSettings
from zoo.serving.unseen import UnseenIds
from zoo.serving.watcher import Served, Watcher

log = logging.getLogger(__name__)
_T = TypeVar("_T")
DEFAULT_SIGNATURE = "serving_default"
_SECONDS = (0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 5)


class Refusal(Exception):
    """An answer other than a score, with its HTTP status."""

    def __init__(self, status: int, cause: object) -> None:
        super().__init__(str(cause)[:1000])
        self.status = status


class Service:
    def __init__(self, settings: ServeSettings) -> None:
        places = _places_by_name(settings)
        self.name = next(iter(places))  # The first model's, which --ranker and /health are about.
        self.max_bytes = int(settings.max_request_mb * 2**20)
        self.threads = compute_threads()
        self.capacity = self.threads + settings.max_waiting
        self._places = threading.Semaphore(self.capacity)
        self._scorers = ThreadPoolExecutor(self.threads)
        self._turns = threading.Semaphore(self.threads)
        self._max_work = settings.max_request_work

        at = self.registry = prometheus.CollectorRegistry()
        prometheus.ProcessCollector(registry=at)
        by = ["protocol", "status"]
        self._requests = prometheus.Counter("zoo_requests", "Predictions.", by, registry=at)
        self._seconds = prometheus.Histogram(
            "zoo_request_seconds", "Of those answered.", by[:1], buckets=_SECONDS, registry=at
        )
        refusals = prometheus.Counter("zoo_refused_updates", "Deltas and versions.", registry=at)
        self.unseen = UnseenIds(at)
        self.input_names = InputNames(at)
        self._answers = prometheus.Counter(
            "zoo_answers", "Predictions that succeeded.", ["model", "version"], registry=at
        )
        self.models = {
            name: Watcher(place, refusals.inc, settings.index, settings.versions, settings.map_rows)
            for name, place in places.items()
        }
        self.watcher, self.watchers = self.models[self.name], [*self.models.values()]
        self._two_stage = None
        if settings.ranker and len(places) > 1:
            raise InputError("--ranker orders what one --model retrieves; name only one")
        if settings.ranker:
            self.watchers.append(Watcher(settings.ranker, refusals.inc, mapped=settings.map_rows))
            self._two_stage = two_stage.TwoStage(settings, self.watcher.served, self.watchers[1])
        elif settings.items:
            raise InputError("--items is for --ranker; `export --items` adds items to a model")
        version = prometheus.Gauge("zoo_model_version", "The version served.", registry=at)
        version.set_function(lambda: self.watcher.served.version)
        delta = prometheus.Gauge("zoo_model_delta", "The last delta applied to it.", registry=at)
        delta.set_function(lambda: self.watcher.served.model.delta)

    @contextmanager
    def counted(self, protocol: str) -> Iterator[None]:
        """Around a prediction. Whatever goes wrong inside comes out as a Refusal."""
        began, status = time.perf_counter(), 499  # Unless the client goes away.
        try:
            yield
            status = 200
            self._seconds.labels(protocol).observe(time.perf_counter() - began)
        except Exception as error:
            refusal = _as_refusal(error)
            status = refusal.status
            raise refusal from None
        finally:
            self._requests.labels(protocol, status).inc()

    def in_turn(self, answer: Callable[..., _T], *arguments: object) -> Future[_T]:
        """For a request that has arrived whole. One that is still on its way takes no place."""
        self._take_place()
        job = self._scorers.submit(self._scored, answer, *arguments)
        job.add_done_callback(lambda _: self._places.release())  # Even if the client has gone.
        return job

    def waiting_for_turn(self, answer: Callable[..., _T], *arguments: object) -> _T:
        """The same on this thread, which saves waking two."""
        self._take_place()
        try:
            return self._scored(answer, *arguments)
        finally:
            self._places.release()

    def _take_place(self) -> None:
        if not self._places.acquire(blocking=False):
            raise Refusal(503, "the server is at its limit of waiting requests; try again")

    def _scored(self, answer: Callable[..., _T], *arguments: object) -> _T:
        with self._turns:
            return answer(*arguments)

    def find(
        self, name: str, version: int | None, label: str = "", *, draws: bool = False
    ) -> Served:
        """With `draws`, a request that names no version may go to the canary."""
        if name not in self.models:
            raise Refusal(404, f"no model {name[:80]!r}; this server has {listed(self.models)}")
        offer = self.models[name].offer
        if label and label not in offer.rollout.labels:
            raise Refusal(
                404, f"no label {label[:80]!r}; there are: {listed(offer.rollout.labels)}"
            )
        if (version := offer.rollout.labels.get(label, version)) is None:
            return offer.drawn() if draws else offer.usual
        if version not in offer.versions:
            loaded = " or ".join(map(str, sorted(offer.versions)))
            raise Refusal(404, f"no version {version}; version {loaded} is being served")
        return offer.versions[version]

    def loaded(self, name: str, version: int | None, label: str = "") -> list[int]:
        """The versions that a request for status is about, with the usual one first."""
        first = self.find(name, version, label).version
        others = self.models[name].offer.versions if version is None and not label else {}
        return [first, *sorted(others.keys() - {first}, reverse=True)]

    def used_inputs(self, served: Served, signature: str, given: Collection[str]) -> list[str]:
        return self.input_names.used(given, self.specs(served, signature), served.model.schema)

    def answer(
        self, name: str, served: Served, signature: str, inputs: Mapping[str, np.ndarray]
    ) -> dict[str, np.ndarray]:
        whole = with_blanks(inputs, self.specs(served, signature), served.model.schema)
        outputs = self.score(served, signature, whole)
        self._answers.labels(name, served.version).inc()
        return outputs

    def require_size(self, name: str, values: int) -> None:
        """Padding, or a proto that repeats its last value, can make much out of a small request."""
        if values > self.max_bytes // 4:
            raise Refusal(413, f"input {name!r} has {values:,} values, which is past the limit")

    def specs(self, served: Served, signature: Any) -> dict[str, tf.TensorSpec]:
        known = [*served.model.inputs, *(two_stage.SIGNATURES if self._two_stage else ())]
        if signature not in known:
            raise unknown("signature", str(signature)[:80], known)
        if self._two_stage and signature in two_stage.SIGNATURES:
            return self._two_stage.specs(served, signature)
        return served.model.inputs[signature]

    def syntaxes(self, served: Served) -> dict[str, ListSyntax]:
        theirs = self._two_stage.syntaxes() if self._two_stage else {}
        return theirs | served.syntaxes

    def score(
        self, served: Served, signature: str, inputs: Mapping[str, np.ndarray]
    ) -> dict[str, np.ndarray]:
        specs = self.specs(served, signature)
        for name, array in inputs.items():
            if not _fits(array.shape, specs[name].shape.as_list()):
                raise InputError(
                    f"input {name!r} has the shape {list(array.shape)}, and must have "
                    f"{specs[name].shape.as_list()}"
                )
        rows = {len(array): name for name, array in inputs.items() if array.ndim}
        if len(rows.keys() - ({1} if signature == "rank" else set())) > 1:
            sizes = ", ".join(f"{name!r} has {size}" for size, name in rows.items())
            raise InputError(f"the inputs differ in their number of rows: {sizes}")
        if self._two_stage and signature in two_stage.SIGNATURES:
            return self._two_stage.answer(self.score, served, signature, inputs)
        inputs = self._with_items_split(served, inputs)
        call: Callable[..., Mapping[str, Any]] = functools.partial(served.model.call_on, signature)
        if served.model.index and signature in indexed.SIGNATURES and all(rows):
            call = functools.partial(indexed.search_index, served.model)
        work, parts = measure(served.model, inputs), []
        self._require_work(work)
        for some in sliced(inputs, work):
            with plain_errors():
                parts.append(call(some))
        self.unseen.note(served.model, inputs)
        no_score = NO_ITEM if served.model.schema and served.model.schema.events else -2
        return {n: joined([np.asarray(part[n]) for part in parts], no_score) for n in parts[0]}

    def _with_items_split(self, served: Served, inputs: Mapping[str, np.ndarray]) -> dict[str, Any]:
        """The graph would split them too, but only after their work has been counted."""
        split = dict(inputs)
        for name, syntax in served.syntaxes.items():
            if name in inputs and (rows := split_rows(inputs[name], syntax)) is not None:
                width = max(map(len, rows))
                self.require_size(name, len(rows) * width)
                padded = [row + [b""] * (width - len(row)) for row in rows]
                split[name] = np.array(padded, object).reshape(len(rows), width)
        return split

    def _require_work(self, work: Work) -> None:
        total, per_row = work.rows * work.per_row, max(self._max_work // 32, SLICE_WORK)
        if total > self._max_work:
            raise Refusal(
                413,
                f"{work.rows:,} rows of {work.per_row:,} history items, crossed pairs or "
                f"characters are {total:,} in all, which is past the limit of "
                f"{self._max_work:,} (--max_request_work); send fewer or shorter rows",
            )
        if work.per_row > per_row or work.beside > 8 * per_row:
            raise Refusal(
                413,
                f"a row has {max(work.per_row, work.beside):,} items, which is past the limit for "
                "one row; shorten it, or raise --max_request_work",
            )


def _fits(shape: tuple[int, ...], wanted: list[int | None]) -> bool:
    """As TensorShape.is_compatible_with, which is too slow to run on every request."""
    pairs = zip(shape, wanted, strict=False)
    return len(shape) == len(wanted) and all(other in (size, None) for size, other in pairs)


def _places_by_name(settings: ServeSettings) -> dict[str, str]:
    places = [settings.model] if Path(settings.model).exists() else settings.model.split(",")
    folders = [place_of(one).resolve() for one in places]
    names = [(one.parent if one.name.isdecimal() else one).name for one in folders]
    if settings.name:
        names = settings.name.split(",") if len(places) > 1 else [settings.name]
    if len({*names}) != len(places) or len(names) != len(places):
        raise InputError("each --model needs a name of its own; give them as --name=a,b")
    return dict(zip(names, places, strict=True))


def _as_refusal(error: Exception) -> Refusal:
    if isinstance(error, Refusal):
        return error
    if isinstance(error, InputError):
        return Refusal(400, error)
    if isinstance(error, OverwrittenError):
        return Refusal(503, "this version's files are being written over")
    if isinstance(error, tf.errors.InvalidArgumentError | tf.errors.DataLossError):
        lines = [line for line in error.message.splitlines() if line.strip()]
        causes = [
            line for line in lines if not line.lstrip().startswith(("[[", "Detected", "<", "Graph"))
        ]
        return Refusal(400, f"the inputs do not fit the model: {(causes or lines)[-1]}")
    log.error("error: a request failed", exc_info=error)
    return Refusal(500, f"the request failed ({type(error).__name__})")
