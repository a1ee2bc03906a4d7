"""Keeps a folder's newest and labelled versions loaded, each with its deltas."""

import functools
import gc
import logging
import random
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import tensorflow as tf

from zoo.artifacts.export import EXTRA
from zoo.artifacts.loaded import LoadedExport
from zoo.artifacts.rollout import CANARY, FILE, STABLE, Rollout
from zoo.artifacts.saved_model import warm_up_inputs
from zoo.artifacts.versions import GRAPH, newest, versions
from zoo.core.errors import InputError
from zoo.core.files import PathLike, identity, local
from zoo.core.internals import signature_defs
from zoo.core.remote import is_remote
from zoo.core.scratch import with_urls
from zoo.data.feature import ListSyntax
from zoo.serving.requests import list_syntaxes

log = logging.getLogger(__name__)
_RETRY_SECONDS = 60


class Served(NamedTuple):
    version: int
    model: LoadedExport
    signature_defs: dict[str, Any]
    syntaxes: dict[str, ListSyntax]  # Of its inputs that are lists.
    identity: object  # Of its files but the deltas, which tells when any is added or replaced.
    last_delta: object = None  # The identity of the last that was applied.


class Offer(NamedTuple):
    """What requests can reach. Every labelled version is among the `versions`."""

    versions: Mapping[int, Served]
    rollout: Rollout

    @property
    def usual(self) -> Served:
        return self.versions[self.rollout.labels.get(STABLE, max(self.versions))]

    def drawn(self) -> Served:
        """For a request that names no version."""
        if random.random() < self.rollout.canary_share:
            return self.versions[self.rollout.labels[CANARY]]
        return self.usual


class _Refused(NamedTuple):
    files: object  # As they were.
    cause: str
    at: float


class Watcher:
    """`offer` is replaced as a whole, and holds only models that have loaded and answered."""

    def __init__(
        self,
        place: PathLike,
        on_refusal: Callable[[], None],
        indexed: bool = True,
        keep: int = 1,
        mapped: bool = False,
    ) -> None:
        self._place, self._folder, self._keep = place, local(place).resolve(), keep
        self._on_refusal, self._how = on_refusal, {"indexed": indexed, "mapped": mapped}
        self._refused: dict[str, _Refused] = {}  # By what was refused, such as "delta of 3".
        self._has_garbage, self.offer = False, Offer({}, Rollout())
        self._wanted = Rollout.of(self._folder)  # Until its versions have loaded.
        self._follow_versions()
        if not self.offer.versions:  # Nothing is whole. The newest may do, as a bare SavedModel.
            path = newest(self._folder)
            self._serve(_load(max(versions(self._folder)), path, **self._how))
        self._switch()
        self.poll()

    @property
    def served(self) -> Served:
        return self.offer.usual

    @property
    def problems(self) -> list[str]:
        """An older version that does not load matters only if a label wants it."""
        newest_loaded, labelled = max(self.offer.versions), self._wanted.labels.values()

        def matters(kind: str) -> bool:
            number = kind.removeprefix("version ")
            return not number.isdecimal() or int(number) >= newest_loaded or int(number) in labelled

        return [one.cause for kind, one in list(self._refused.items()) if matters(kind)]

    def poll(self) -> None:
        if self._has_garbage:  # An old version is held in cycles. Its requests have ended by now.
            self._has_garbage = False
            gc.collect()
        if is_remote(self._place) and not self._attempt("store", object(), self._pull):
            return
        is_read = self._attempt("rollout", object(), self._read_rollout)
        self._follow_versions()
        if is_read:
            self._attempt("labels", object(), self._switch)
        for version, served in self.offer.versions.items():
            export, applied = served.model.export, served.model.delta
            deltas = [identity(export.delta_path(number)) for number in (applied, applied + 1)]
            files = [served.identity, export.last_delta(), *deltas]
            self._attempt(
                f"delta of {version}", files, functools.partial(self._apply_deltas, served)
            )

    def _pull(self) -> None:
        local(self._place)

    def _read_rollout(self) -> None:
        self._wanted = Rollout.of(self._folder)

    def _switch(self) -> None:
        for label, version in self._wanted.labels.items():
            if version not in self.offer.versions:
                raise InputError(
                    f"{self._folder / FILE}: version {version}, `{label}`, has not loaded"
                )
        if self._wanted != self.offer.rollout:
            self.offer = self.offer._replace(rollout=self._wanted)
            log.info("Serving %s with %s", self._place, self._wanted.as_arguments())

    def _follow_versions(self) -> None:
        """Loads the newest that are whole, and keeps the causes of those that it passes over."""
        found = {int(one.name): one for one in self._folder.glob("[0-9]*/") if one.name.isdecimal()}
        found |= versions(self._folder)
        labelled = {*self._wanted.labels.values(), *self.offer.rollout.labels.values()}
        kept, tried = list[int](), list[str]()
        for version, path in sorted(found.items(), reverse=True):
            if len(kept) >= self._keep and version not in labelled:
                continue
            files, served = _files_of(path), self.offer.versions.get(version)
            if not served or files != served.identity:  # While it is written over, it serves on.
                tried.append(f"version {version}")
                self._attempt(tried[-1], files, functools.partial(self._add_version, version, path))
            if version in self.offer.versions:
                kept.append(version)
                self._keep_only({*found, *labelled})  # After a roll-back, the next may load slowly.
        if kept:
            self._keep_only({*kept, *labelled})
        tried += [f"delta of {version}" for version in self.offer.versions]
        for stale in self._refused.keys() - {*tried, "store", "rollout", "labels"}:
            del self._refused[stale]

    def _keep_only(self, wanted: set[int]) -> None:
        before = self.offer.versions
        if not before.keys() <= wanted:
            rest = {version: one for version, one in before.items() if version in wanted}
            self.offer, self._has_garbage = self.offer._replace(versions=rest), True
            log.info("Serving %s", _describe(self.served))

    def _attempt(self, kind: str, files: object, update: Callable[[], None]) -> bool:
        """What was refused is tried again once its files change, and now and then anyway."""
        earlier = self._refused.get(kind)
        if earlier and earlier.files == files and time.monotonic() < earlier.at + _RETRY_SECONDS:
            return False
        try:
            update()
        except (InputError, OSError, tf.errors.OpError) as error:
            self._refused[kind] = _Refused(files, cause := with_urls(str(error)), time.monotonic())
            if not earlier or earlier.cause != cause:
                self._on_refusal()
                kept = f"; still serving {_describe(self.served)}" if self.offer.versions else ""
                log.error("error: %s%s", error, kept)
            return False
        self._refused.pop(kind, None)
        return True

    def _add_version(self, version: int, path: Path) -> None:
        if not (path / GRAPH).exists():
            raise InputError(f"{path} is not whole: it has no {GRAPH}")
        self._has_garbage = True
        fresh = _load(version, path, **self._how)
        takes_bare = self.offer.versions and self.served.model.missing_file
        if (missing := fresh.model.missing_file) and not takes_bare:
            raise InputError(f"{path} is not whole: it has no {missing.relative_to(path)}")
        try:  # Its base alone may be older than what is being served.
            delta = fresh.model.export.combined_deltas()
        except InputError:
            delta = None
        self._serve(fresh._replace(model=fresh.model.with_delta(delta)) if delta else fresh)

    def _apply_deltas(self, served: Served) -> None:
        model = served.model
        if _files_of(model.export.path) != served.identity:
            return  # The version is being removed or replaced.
        if identity(model.export.delta_path(model.delta)) != served.last_delta:  # A roll-back.
            base, whole = model.without_deltas(), model.export.combined_deltas()
            return self._serve(served._replace(model=base.with_delta(whole) if whole else base))
        try:
            for delta in model.export.deltas(model.delta, model.delta_id):
                model = model.with_delta(delta)
        finally:
            if model is not served.model:
                self._serve(served._replace(model=model))

    def _serve(self, served: Served) -> None:
        served = served._replace(
            last_delta=identity(served.model.export.delta_path(served.model.delta))
        )
        self.offer = self.offer._replace(versions={**self.offer.versions, served.version: served})
        log.info("%s %s", "Serving" if served is self.served else "Loaded", _describe(served))


def _describe(served: Served) -> str:
    return f"version {served.version}" + f", delta {served.model.delta}" * bool(served.model.delta)


def _files_of(path: Path) -> list[object]:
    below = [one for folder in ("variables", EXTRA) for one in sorted(path.glob(f"{folder}/*"))]
    return [identity(one) for one in (path / GRAPH, *below)]


def _load(version: int, path: Path, **how: bool) -> Served:
    files, model = _files_of(path), LoadedExport(path, **how)
    defined = signature_defs(str(path))
    # Copies, or they would keep the whole graph in memory.
    copies = {n: type(defined[n]).FromString(defined[n].SerializeToString()) for n in model.inputs}
    for signature, specs in model.inputs.items():
        outputs = model.call(signature, warm_up_inputs(signature, specs))
        if model.tokenizer:  # Its clients see the texts, not the graph's pieces.
            _declare(copies[signature].inputs, specs)
            _declare(copies[signature].outputs, outputs)
    return Served(version, model, copies, list_syntaxes(model.schema), files)


def _declare(infos: Any, tensors: Mapping[str, Any]) -> None:
    for name in infos.keys() - tensors.keys():
        del infos[name]
    for name in tensors.keys() - infos.keys():
        infos[name].name, infos[name].dtype = name, tensors[name].dtype.as_datatype_enum
        infos[name].tensor_shape.CopyFrom(tf.TensorShape([None]).as_proto())
