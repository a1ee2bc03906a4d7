"""A `model_dir`: all that a run leaves, and all that eval, predict and export need.

run.json             the format's version, what was asked for, and how far the run has come
schema.yaml          an editable copy of the schema, for `--config`
history.json         its curves, as history.py has them
trials.json          after `tune`: what it tried, as trials.py has it
best.yaml            and the best settings, for `--config`
first_messages       after --follow on a topic: those that showed their format
checkpoints/step-N/  the latest few, and the best
"""

import json
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from zoo.core.errors import InputError
from zoo.core.files import PathLike, local, locked, remove, remove_leftovers, rename, write_text
from zoo.core.settings import Json, check_version
from zoo.data.inputs import TAGGED_FORMATS

VERSION = 1


class ModelDir:
    def __init__(self, path: PathLike) -> None:
        self.path = local(path)
        self._updating = threading.Lock()
        self.record_path = self.path / "run.json"
        self.schema_path = self.path / "schema.yaml"
        self.history_path = self.path / "history.json"
        self.trials_path, self.config_path = self.path / "trials.json", self.path / "best.yaml"
        self._checkpoints = self.path / "checkpoints"

    @property
    def has_run(self) -> bool:
        return self.record_path.exists()

    def read(self) -> Json:
        if not self.has_run:
            raise InputError(f"{self.path} holds no model; make one there with `train`")
        try:
            record = json.loads(self.record_path.read_bytes())
            version = record["version"]
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(f"{self.record_path} is damaged ({error})") from None
        check_version(self.record_path, version, VERSION)
        return record

    @property
    def data_format(self) -> str | None:
        """What it was trained on, unless such files say so themselves."""
        format = self.read()["request"].get("format") if self.has_run else None
        return None if format in ("parquet", "shards", *TAGGED_FORMATS) else format

    @property
    def reading(self) -> Json:
        """The settings by which its data was read, for the commands that read more of it."""
        record = self.read() if self.has_run else {"request": {}}
        found = {name: record["request"].get(name) for name in ("columns", "label_from")}
        found |= {"format": self.data_format, "join": record.get("join")}
        return {name: one for name, one in found.items() if one}

    def update(self, **entries: Any) -> None:
        with self._updating:
            record = self.read() if self.has_run else {"version": VERSION}
            write_text(self.record_path, json.dumps(record | entries, indent=1))

    def checkpoint(self, step: int) -> Path:
        return self._checkpoints / f"step-{step}"

    def steps(self) -> list[int]:
        names = [path.name.removeprefix("step-") for path in self._checkpoints.glob("step-*")]
        return sorted(int(name) for name in names if name.isdigit())

    def chosen_checkpoint(self) -> Path:
        """The best on the validation data, or else the latest that is fit for use."""
        best, whole = map(self.read().get, ("best", "whole"))
        if not (steps := self.steps()):
            raise InputError(f"{self.path} has no checkpoint yet; run its `train` command again")
        return self.checkpoint(best["step"] if best else whole if whole in steps else steps[-1])

    def by_preference(self) -> list[Path]:
        """The chosen checkpoint, then the earlier ones from the latest back, then the later."""
        chosen = int(self.chosen_checkpoint().name.removeprefix("step-"))
        steps = sorted(
            {chosen, *self.steps()}, key=lambda step: (step > chosen, abs(step - chosen))
        )
        return [self.checkpoint(step) for step in steps]

    def set_aside(self, checkpoint: Path) -> None:
        aside = checkpoint.with_name(f"damaged-{checkpoint.name}")
        remove(aside)
        rename(checkpoint, aside)

    def prune(self, latest: int) -> None:
        """Keeps that many checkpoints and the best, and clears what a crash left half written."""
        paths = [self.checkpoint(step) for step in self.steps()]
        leftovers = self._checkpoints.glob(".step-*")
        for path in {*paths[:-latest], *leftovers} - {self.chosen_checkpoint()}:
            remove(path)

    def clear(self) -> None:
        """Removes the run, and keeps the trials."""
        own = self.config_path, self.schema_path, self.history_path, self.record_path
        for path in (*map(self.checkpoint, self.steps()), *own):
            remove(path)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """It clears what a kill left half written, as that may be what fills the disk."""
        with locked(self.path, f"another process is training in {self.path}"):
            remove_leftovers(self._checkpoints)
            for name in ("corpus.*", "run.json", "history.json", "trials.json", "*.yaml"):
                remove_leftovers(self.path, name)
            yield
