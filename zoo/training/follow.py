"""`train --follow`: one pass over each file, as it arrives."""

import logging
import time
from collections.abc import Callable
from typing import Any

import tf_keras as keras

from zoo.artifacts.checkpoint import open_checkpoint
from zoo.data.formats import Files
from zoo.data.source import Source
from zoo.errors import InputError
from zoo.training.arrivals import Arrivals
from zoo.training.checkpoints import KeepCheckpoints
from zoo.training.publishing import KeepPublishing
from zoo.training.run_files import fingerprint
from zoo.training.settings import TrainSettings
from zoo.training.trained_files import Trained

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
        source = Files([path], arrivals.format).open()
        estimate = source.estimate_samples()  # It counts blank lines too.
        if estimate != 0 and ((estimate or 0) > _FEW_LINES or not source.sample().empty):
            return False
        arrivals.pass_over(name)
    except (InputError, FileNotFoundError):
        if path.exists():
            raise
    return True


def follow(
    model: Any,
    settings: TrainSettings,
    batch_size: int,
    valid: Source | None,
    callbacks: list[Any],
    report: Callable[[dict[str, Any]], None],
) -> dict[str, Any]:
    """Reports each file's progressive metrics: a sample is scored before it is trained on."""
    keeper: KeepCheckpoints = callbacks[-2]
    publishing: KeepPublishing = callbacks[-1]
    if "follow" not in keeper.notes:
        keeper.notes["follow"] = {
            "done": _done_before(settings),
            "current": None,
            "files": 0,
            "samples": 0,
        }
    state = keeper.notes["follow"]
    arrivals = Arrivals(settings.train, settings.format, settings.settle_seconds, state["done"])
    for callback in callbacks:
        callback.set_model(model)
    if state["current"]:
        state["current"] = _find_again(arrivals, state["current"], state["seen"])
    if keeper.resumed and not state["current"]:
        model.load_weights(keeper.resumed.path)
        keeper.resumed = None

    def meanwhile() -> None:
        keeper.save_if_due()
        publishing.publish_if_due()

    def finish_file(epoch: int, logs: Any) -> None:
        path, samples = arrivals.path(state["current"]), model.fit_state.tally.loss.samples
        arrivals.trained.add(state["current"], Trained.of(state["seen"]))
        state.update(current=None, files=state["files"] + 1, samples=state["samples"] + samples)
        report({"file": str(path), "samples": samples, **logs, "rows": model.num_rows})

    def train_on(name: str) -> None:
        path, progress = arrivals.path(name), []
        own = keras.callbacks.LambdaCallback(
            on_epoch_begin=lambda *_: progress.append(model.fit_state), on_epoch_end=finish_file
        )
        try:
            state["current"], state["seen"] = name, list(Trained.at(path))
            model.fit(
                settings.data_in([path], settings.format),
                batch_size=batch_size,
                epochs=1,
                verbose=0,
                validation_data=valid,
                shuffle=settings.shuffle,
                callbacks=[*callbacks, own],
            )
        except (InputError, FileNotFoundError):
            if path.exists():
                raise
            # It was moved while it was read. Training goes on from the same batch, wherever it is.
            state["current"] = state["current"] and _find_again(arrivals, name, state["seen"])
            if state["current"] and progress and progress[0].step:
                keeper.resume_later(progress[0])

    try:
        while name := state["current"] or wait_for_file(arrivals, settings.idle_seconds, meanwhile):
            train_on(name)
    except InputError:
        if not keeper.resumed and state["files"]:  # A bad file must not cost the good ones.
            state["current"] = None
            keeper.save_if_changed()
        raise
    keeper.save_if_changed()
    return {"step": model.steps, "files": state["files"], "samples": state["samples"]}


def _find_again(arrivals: Arrivals, name: str, seen: Any) -> str | None:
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


def _done_before(settings: TrainSettings) -> dict[str, Any]:
    """By the run that this one starts from."""
    about = open_checkpoint(settings.init_checkpoint).about if settings.init_checkpoint else {}
    return (about.get("notes") or {}).get("follow", {}).get("done", {})
