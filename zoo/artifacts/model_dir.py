"""A `model_dir`: all that a run leaves, and all that eval, predict and export need.

run.json             the format's version, what was asked for, and how far the run has come
schema.yaml          an editable copy of the schema, for `--config`
checkpoints/step-N/  the latest, and the best if that is another
"""

import fcntl
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from zoo.errors import InputError
from zoo.files import PathLike, remove, write_text
from zoo.settings import check_version

VERSION = 1


class ModelDir:
    def __init__(self, path: PathLike) -> None:
        self.path = Path(path)
        self.record_path = self.path / "run.json"
        self.schema_path = self.path / "schema.yaml"
        self._checkpoints = self.path / "checkpoints"

    @property
    def has_run(self) -> bool:
        return self.record_path.exists()

    def read(self) -> dict[str, Any]:
        if not self.has_run:
            raise InputError(f"{self.path} holds no model; make one there with `train`")
        try:
            record = json.loads(self.record_path.read_bytes())
            version = record["version"]
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(f"{self.record_path} is damaged ({error})") from None
        check_version(self.record_path, version, VERSION)
        return record

    def update(self, **entries: Any) -> None:
        record = self.read() if self.has_run else {"version": VERSION}
        write_text(self.record_path, json.dumps(record | entries, indent=1))

    def checkpoint(self, step: int) -> Path:
        return self._checkpoints / f"step-{step}"

    def steps(self) -> list[int]:
        names = [path.name.removeprefix("step-") for path in self._checkpoints.glob("step-*")]
        return sorted(int(name) for name in names if name.isdigit())

    def chosen_checkpoint(self) -> Path:
        """The best on the validation data, or else the latest."""
        best = self.read().get("best")
        if not self.steps():
            raise InputError(f"{self.path} has no checkpoint yet; run its `train` command again")
        return self.checkpoint(best["step"] if best else self.steps()[-1])

    def prune(self) -> None:
        """Keeps the latest and the best checkpoints, and clears what a crash left half written."""
        keep = {self.checkpoint(self.steps()[-1]), self.chosen_checkpoint()}
        for path in {
            *map(self.checkpoint, self.steps()),
            *self._checkpoints.glob(".step-*"),
        } - keep:
            remove(path)

    @contextmanager
    def locked(self) -> Iterator[None]:
        self.path.mkdir(parents=True, exist_ok=True)
        with (self.path / ".lock").open("w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise InputError(f"another process is training in {self.path}") from None
            yield
