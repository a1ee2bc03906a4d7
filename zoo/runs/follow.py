"""`train --follow`: one pass over what arrives. Here, that is the files of some folders."""

import contextlib
import logging
import time
from collections.abc import Callable, Iterator
from typing import Any

from zoo.artifacts.checkpoint import open_checkpoint
from zoo.core.errors import InputError
from zoo.core.lakes import is_delta_table
from zoo.core.settings import Json
from zoo.data.inputs import Files
from zoo.engine.state import FitState
from zoo.engine.streams import Pass, Stream
from zoo.models.rows import RowModel
from zoo.runs.arrivals import Arrivals
from zoo.runs.checkpoints import KeepCheckpoints
from zoo.runs.publishing import KeepPublishing
from zoo.runs.run_files import fingerprint
from zoo.runs.settings import TrainSettings
from zoo.runs.trained_files import Trained
from zoo.solvers.batches import Samples
from zoo.tasks.scored import Logs

log = logging.getLogger(__name__)
_FEW_LINES = 1000
_POLL_SECONDS, _SLOWEST_POLL = 0.2, 2.0


def wait_for_file(
    arrivals: Arrivals,
    idle_seconds: float | None,
    meanwhile: Callable[[], None] = lambda: None,
) -> str | None:
    began = time.monotonic()
    while not (name := arrivals.next_file()) or _is_empty(arrivals, name):
        if name:
            continue
        if idle_seconds is not None and time.monotonic() - began >= idle_seconds:
            return None
        meanwhile()
        time.sleep(min(max(arrivals.seconds_between_listings, _POLL_SECONDS), _SLOWEST_POLL))
    return name


def _is_empty(arrivals: Arrivals, name: str) -> bool:
    """Such as a header alone, from a quiet hour; or a file that has just been taken away."""
    path = arrivals.path(name)
    try:
        source = Files([path], arrivals.format, columns=arrivals.columns).open()
        estimate = source.estimate_samples()  # It counts blank lines too.
        if estimate != 0 and ((estimate or 0) > _FEW_LINES or not source.sample().empty):
            return False
        arrivals.pass_over(name)
    except (InputError, FileNotFoundError):
        if path.exists():
            raise
    return True


class Followed(Stream[Samples]):
    """Reports each pass's progressive metrics: a sample is scored before it is trained on."""

    counted: str  # What its notes count, beside the samples.

    def __init__(
        self,
        model: RowModel,
        settings: TrainSettings,
        batch_size: int,
        keeper: KeepCheckpoints,
        publishing: KeepPublishing,
        report: Callable[[Json], None],
    ) -> None:
        self._model, self._settings, self._batch_size = model, settings, batch_size
        self._keeper, self._publishing, self._report = keeper, publishing, report

    def _own_notes(self, name: str, start: Callable[[Json], Json]) -> Json:
        """Each checkpoint keeps them. `start` gets those of the run that this one starts from."""
        if name not in self._keeper.notes:
            counts = {"current": None, self.counted: 0, "samples": 0}
            self._keeper.notes[name] = start(notes_before(self._settings, name)) | counts
        self._notes = self._keeper.notes[name]
        return self._notes

    @property
    def totals(self) -> Json:
        return {name: self._notes[name] for name in (self.counted, "samples")}

    def _idle(self) -> None:
        self._keeper.save_if_due()
        self._publishing.publish_if_due()

    def _count_pass(self, state: FitState, logs: Logs, count: int, about: Json) -> None:
        notes, samples = self._notes, state.tally.loss.samples
        notes.update(current=None, samples=notes["samples"] + samples)
        notes[self.counted] += count
        self._report(about | {"samples": samples, **logs, "rows": self._model.num_rows})

    @contextlib.contextmanager
    def saving(self) -> Iterator[None]:
        """Around the loop. Bad data must not cost the good."""
        before = self._notes[self.counted]
        try:
            yield
        except InputError:
            if self._notes[self.counted] > before:
                self._give_up_pass()
                self._keeper.save_if_changed()
            raise
        self._keeper.save_if_changed()

    def _give_up_pass(self) -> None: ...


class FollowedFolders(Followed):
    counted = "files"

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        notes = self._own_notes("follow", lambda earlier: {"done": earlier.get("done", {})})
        self._arrivals = arrivals_of(self._settings, notes["done"])
        for table in filter(is_delta_table, self._settings.train):
            log.warning(
                "warning: --follow does not read the log of the Delta table %s. Rows that were "
                "removed are trained on, and those that were rewritten or compacted are twice",
                table,
            )
        self._is_new_file = False
        self._find_current()

    def next_pass(self, state: FitState) -> Pass[Samples] | None:
        notes, chosen = self._notes, self._settings
        while name := notes["current"] or wait_for_file(
            self._arrivals, chosen.idle_seconds, self._idle
        ):
            self._path = self._arrivals.path(name)
            with self.reading():
                self._is_new_file |= not notes["current"]
                notes.update(current=name, seen=list(Trained.at(self._path)))
                source = self._model.task.open_labelled(chosen.data_in([self._path], chosen.format))
                starts_over, self._is_new_file = self._is_new_file, False
                return Pass(Samples(source, self._batch_size), starts_over)
        return None

    @contextlib.contextmanager
    def reading(self) -> Iterator[None]:
        """If the file is moved meanwhile, training goes on from the same batch, wherever it is."""
        try:
            yield
        except (InputError, FileNotFoundError):
            if self._path.exists():
                raise
            self._find_current()

    def _find_current(self) -> None:
        if name := self._notes["current"]:
            self._notes["current"] = _find_again(self._arrivals, name, self._notes["seen"])

    def end_pass(self, state: FitState, logs: Logs) -> None:
        self._arrivals.trained.add(self._notes["current"], Trained.of(self._notes["seen"]))
        self._count_pass(state, logs, 1, {"file": str(self._path)})

    def _give_up_pass(self) -> None:
        self._notes["current"] = None


def arrivals_of(settings: TrainSettings, done: Json) -> Arrivals:
    return Arrivals(
        settings.train, settings.format, settings.settle_seconds, done, settings.columns
    )


def _find_again(arrivals: Arrivals, name: str, seen: str | list) -> str | None:
    """The file in which the run was stopped."""
    path = arrivals.path(name)
    if isinstance(seen, str):  # As the first release stored it.
        found = name if path.exists() and fingerprint([str(path)]) == seen else None
    elif path.exists() and Trained.at(path).checksum == Trained.of(seen).checksum:
        found = name
    else:
        found = arrivals.renamed(Trained.of(seen))
    if not found:
        log.warning("warning: %s was partly trained on, and has changed or gone since", path)
    return found


def notes_before(settings: TrainSettings, name: str) -> Json:
    """Of the run that this one starts from."""
    about = open_checkpoint(settings.init_checkpoint).about if settings.init_checkpoint else {}
    return (about.get("notes") or {}).get(name, {})
