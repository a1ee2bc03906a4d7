"""Keeps the newest version of a folder loaded, with its deltas."""

import gc
import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import tensorflow as tf
from tensorflow.python.tools import saved_model_utils
from tensorflow_serving.apis import prediction_log_pb2

from zoo.artifacts.export import EXTRA
from zoo.artifacts.loaded import LoadedExport
from zoo.artifacts.saved_model import WARM_UP
from zoo.artifacts.versions import GRAPH, newest, versions
from zoo.errors import InputError
from zoo.files import identity

log = logging.getLogger(__name__)


class Served(NamedTuple):
    version: int
    model: LoadedExport
    signature_defs: dict[str, Any]
    identity: Any  # Of its graph's file, which tells when it is replaced.


class Watcher:
    """`served` is replaced as a whole, and only by a model that has loaded and answered."""

    def __init__(self, folder: Path, on_refusal: Callable[[], None]) -> None:
        self._folder, self._on_refusal = folder, on_refusal
        self._refused: dict[str, tuple[Any, str]] = {}  # The files as they were, and the cause.
        path = newest(folder)
        self.served = _load(max(versions(folder)), path)
        self._has_garbage = False
        self._last_applied: Any = None  # The identity of its last delta.
        self.poll()

    @property
    def problems(self) -> list[str]:
        return [cause for _, cause in list(self._refused.values())]

    def poll(self) -> None:
        if self._has_garbage:  # An old version is held in cycles. Its requests have ended by now.
            self._has_garbage = False
            gc.collect()
        if found := versions(self._folder):
            version, path = max(found.items())
            files = [identity(one) for one in (path / GRAPH, *sorted(path.glob("variables/*")))]
            self._attempt("version", files, lambda: self._change_version(version, path))
        export, applied = self.served.model.export, self.served.model.delta
        deltas = [identity(export.delta_path(number)) for number in (applied, applied + 1)]
        self._attempt(
            "delta", [self.served.identity, export.last_delta(), *deltas], self._apply_deltas
        )

    def _attempt(self, kind: str, files: Any, update: Callable[[], None]) -> None:
        """What was refused is tried again only once its files have changed."""
        earlier_files, earlier_cause = self._refused.get(kind, (None, None))
        if files == earlier_files:
            return
        try:
            update()
            self._refused.pop(kind, None)
        except (InputError, OSError, tf.errors.OpError) as error:
            self._refused[kind] = files, str(error)
            if str(error) != earlier_cause:
                self._on_refusal()
                log.error("error: %s; still serving %s", error, _describe(self.served))

    def _change_version(self, version: int, path: Path) -> None:
        if (version, identity(path / GRAPH)) != (self.served.version, self.served.identity):
            self._has_garbage = True
            fresh = _load(version, path)
            try:  # Its base alone may be older than what is being served.
                delta = fresh.model.export.combined_deltas()
            except InputError:
                delta = None
            self._serve(fresh._replace(model=fresh.model.with_delta(delta)) if delta else fresh)

    def _apply_deltas(self) -> None:
        model = self.served.model
        if identity(model.export.path / GRAPH) != self.served.identity:
            return  # The version is being removed or replaced.
        if identity(model.export.delta_path(model.delta)) != self._last_applied:  # A roll-back.
            base, whole = model.without_deltas(), model.export.combined_deltas()
            return self._serve(
                self.served._replace(model=base.with_delta(whole) if whole else base)
            )
        try:
            for delta in model.export.deltas(model.delta, model.delta_id):
                model = model.with_delta(delta)
        finally:
            if model is not self.served.model:
                self._serve(self.served._replace(model=model))

    def _serve(self, served: Served) -> None:
        self.served = served
        self._last_applied = identity(served.model.export.delta_path(served.model.delta))
        log.info("Serving %s", _describe(served))


def _describe(served: Served) -> str:
    return f"version {served.version}" + f", delta {served.model.delta}" * bool(served.model.delta)


def _load(version: int, path: Path) -> Served:
    graph, model = identity(path / GRAPH), LoadedExport(path)
    defined = saved_model_utils.get_meta_graph_def(str(path), "serve").signature_def
    if (warm_up := path / EXTRA / WARM_UP).exists():
        for record in tf.data.TFRecordDataset(str(warm_up)).as_numpy_iterator():
            request = prediction_log_pb2.PredictionLog.FromString(record).predict_log.request
            inputs = {
                name: tf.constant(tf.make_ndarray(one)) for name, one in request.inputs.items()
            }
            model.call(request.model_spec.signature_name, inputs)
    # Copies, or they would keep the whole graph in memory.
    copies = {n: type(defined[n]).FromString(defined[n].SerializeToString()) for n in model.inputs}
    return Served(version, model, copies, graph)
