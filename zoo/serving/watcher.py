"""Keeps the newest version of a folder loaded, with its deltas."""

import functools
import gc
import logging
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import tensorflow as tf
from tensorflow.python.tools import saved_model_utils

from zoo.artifacts.export import EXTRA
from zoo.artifacts.loaded import LoadedExport
from zoo.artifacts.saved_model import warm_up_inputs
from zoo.artifacts.versions import GRAPH, newest, versions
from zoo.core.errors import InputError
from zoo.core.files import identity

log = logging.getLogger(__name__)
_RETRY_SECONDS = 60


class Served(NamedTuple):
    version: int
    model: LoadedExport
    signature_defs: dict[str, Any]
    identity: object  # Of its files but the deltas, which tells when any is added or replaced.


class _Refused(NamedTuple):
    files: object  # As they were.
    cause: str
    at: float


class Watcher:
    """`served` is replaced as a whole, and only by a model that has loaded and answered."""

    def __init__(self, folder: Path, on_refusal: Callable[[], None], indexed: bool = True) -> None:
        self._folder, self._on_refusal, self._indexed = folder, on_refusal, indexed
        self._refused: dict[int | str, _Refused] = {}  # By version, or as "delta".
        self._has_garbage = False
        self._last_applied: object = None  # The identity of its last delta.
        self._served: Served | None = None
        self._follow_versions()
        if not self._served:  # Nothing is whole. The newest may still do, as a bare SavedModel.
            path = newest(folder)
            self._serve(_load(max(versions(folder)), path, indexed))
        self.poll()

    @property
    def served(self) -> Served:
        assert self._served
        return self._served

    @property
    def problems(self) -> list[str]:
        return [one.cause for one in list(self._refused.values())]

    def poll(self) -> None:
        if self._has_garbage:  # An old version is held in cycles. Its requests have ended by now.
            self._has_garbage = False
            gc.collect()
        self._follow_versions()
        export, applied = self.served.model.export, self.served.model.delta
        deltas = [identity(export.delta_path(number)) for number in (applied, applied + 1)]
        self._attempt(
            "delta", [self.served.identity, export.last_delta(), *deltas], self._apply_deltas
        )

    def _follow_versions(self) -> None:
        """Serves the newest that is whole, and keeps the causes of those that are newer."""
        found = {int(one.name): one for one in self._folder.glob("[0-9]*/") if one.name.isdecimal()}
        tried: list[int | str] = ["delta"]
        for version, path in sorted((found | versions(self._folder)).items(), reverse=True):
            files, served = _files_of(path), self._served
            if served and (version, files) == (served.version, served.identity):
                break
            tried.append(version)
            change = functools.partial(self._change_version, version, path)
            # While the served version is being written over, an older one is no better.
            if self._attempt(version, files, change) or (served and version == served.version):
                break
        for stale in self._refused.keys() - {*tried}:
            del self._refused[stale]

    def _attempt(self, kind: int | str, files: object, update: Callable[[], None]) -> bool:
        """What was refused is tried again once its files change, and now and then anyway."""
        earlier = self._refused.get(kind)
        if earlier and earlier.files == files and time.monotonic() < earlier.at + _RETRY_SECONDS:
            return False
        try:
            update()
        except (InputError, OSError, tf.errors.OpError) as error:
            self._refused[kind] = _Refused(files, str(error), time.monotonic())
            if not earlier or earlier.cause != str(error):
                self._on_refusal()
                kept = f"; still serving {_describe(self._served)}" if self._served else ""
                log.error("error: %s%s", error, kept)
            return False
        self._refused.pop(kind, None)
        return True

    def _change_version(self, version: int, path: Path) -> None:
        if not (path / GRAPH).exists():
            raise InputError(f"{path} is not whole: it has no {GRAPH}")
        self._has_garbage = True
        fresh = _load(version, path, self._indexed)
        takes_bare = self._served and self._served.model.missing_file
        if (missing := fresh.model.missing_file) and not takes_bare:
            raise InputError(f"{path} is not whole: it has no {missing.relative_to(path)}")
        try:  # Its base alone may be older than what is being served.
            delta = fresh.model.export.combined_deltas()
        except InputError:
            delta = None
        self._serve(fresh._replace(model=fresh.model.with_delta(delta)) if delta else fresh)

    def _apply_deltas(self) -> None:
        model = self.served.model
        if _files_of(model.export.path) != self.served.identity:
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
        self._served = served
        self._last_applied = identity(served.model.export.delta_path(served.model.delta))
        log.info("Serving %s", _describe(served))


def _describe(served: Served) -> str:
    return f"version {served.version}" + f", delta {served.model.delta}" * bool(served.model.delta)


def _files_of(path: Path) -> list[object]:
    below = [one for folder in ("variables", EXTRA) for one in sorted(path.glob(f"{folder}/*"))]
    return [identity(one) for one in (path / GRAPH, *below)]


def _load(version: int, path: Path, indexed: bool) -> Served:
    files, model = _files_of(path), LoadedExport(path, indexed=indexed)
    defined = saved_model_utils.get_meta_graph_def(str(path), "serve").signature_def
    # Copies, or they would keep the whole graph in memory.
    copies = {n: type(defined[n]).FromString(defined[n].SerializeToString()) for n in model.inputs}
    for signature, specs in model.inputs.items():
        outputs = model.call(signature, warm_up_inputs(signature, specs))
        if model.tokenizer:  # Its clients see the texts, not the graph's pieces.
            _declare(copies[signature].inputs, specs)
            _declare(copies[signature].outputs, outputs)
    return Served(version, model, copies, files)


def _declare(infos: Any, tensors: Mapping[str, Any]) -> None:
    for name in infos.keys() - tensors.keys():
        del infos[name]
    for name in tensors.keys() - infos.keys():
        infos[name].name, infos[name].dtype = name, tensors[name].dtype.as_datatype_enum
        infos[name].tensor_shape.CopyFrom(tf.TensorShape([None]).as_proto())
