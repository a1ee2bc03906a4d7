"""`train --follow`: one pass over each file, as it arrives."""

import logging
import time
from collections.abc import Callable
from typing import Any

import tf_keras as keras

from zoo.data.formats import Files
from zoo.data.source import Source
from zoo.training.arrivals import Arrivals
from zoo.training.checkpoints import KeepCheckpoints
from zoo.training.publishing import KeepPublishing
from zoo.training.settings import TrainSettings

log = logging.getLogger(__name__)
_POLL_SECONDS = 0.2


def wait_for_file(
    arrivals: Arrivals,
    done: dict[str, int],
    idle_seconds: float | None,
    meanwhile: Callable[[], None] = lambda: None,
) -> str | None:
    began = time.monotonic()
    while not (name := arrivals.next_file(done)):
        if idle_seconds is not None and time.monotonic() - began >= idle_seconds:
            return None
        meanwhile()
        time.sleep(_POLL_SECONDS)
    return name


def follow(
    model: Any,
    settings: TrainSettings,
    batch_size: int,
    valid: Source | None,
    callbacks: tuple[KeepCheckpoints, KeepPublishing],
    report: Callable[[dict[str, Any]], None],
) -> dict[str, Any]:
    """Reports each file's progressive metrics: a sample is scored before it is trained on."""
    keeper, publishing = callbacks
    arrivals = Arrivals(settings.train, settings.format, settings.settle_seconds)
    state = keeper.notes.setdefault(
        "follow", {"done": {}, "current": None, "files": 0, "samples": 0}
    )
    for callback in callbacks:
        callback.set_model(model)
    if state["current"] and not arrivals.path(state["current"]).exists():
        log.warning("warning: %s is gone, half trained on", arrivals.path(state["current"]))
        state["current"] = None
    if keeper.resumed and not state["current"]:
        model.load_weights(keeper.resumed.path)
        keeper.resumed = None

    def meanwhile() -> None:
        keeper.save_if_due()
        publishing.publish_if_due()

    def finish_file(epoch: int, logs: Any) -> None:
        path, samples = arrivals.path(state["current"]), model.fit_state.tally.loss.samples
        state["done"][state["current"]] = size
        state.update(current=None, files=state["files"] + 1, samples=state["samples"] + samples)
        report({"file": str(path), "samples": samples, **logs, "rows": model.num_rows})

    while name := state["current"] or wait_for_file(
        arrivals, state["done"], settings.idle_seconds, meanwhile
    ):
        state["current"], size = name, arrivals.path(name).stat().st_size
        source = Files([arrivals.path(name)], settings.format).open()
        if source.estimate_samples() == 0:  # A header alone, from a quiet hour.
            state["done"][name], state["current"] = size, None
            continue
        model.fit(
            source,
            batch_size=batch_size,
            epochs=1,
            verbose=0,
            validation_data=valid,
            shuffle=settings.shuffle,
            callbacks=[*callbacks, keras.callbacks.LambdaCallback(on_epoch_end=finish_file)],
        )
    keeper.save_if_changed()
    return {"step": model.steps, "files": state["files"], "samples": state["samples"]}
