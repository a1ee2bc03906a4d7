"""`trials.json` in a `model_dir`: what `tune` has tried.

request    what makes the search this search
metric     the validation figure that it goes by
trials     in order: the `settings` that were drawn; the `state`, which is complete, pruned or
           failed; the chosen `epoch`, its `value` and `metrics`; the `curve` that pruning compares;
           and the `seconds` taken
kept       the number of the trial whose run the folder holds, counted from 1
held_back  how many training samples the trials were judged on; 0 with --valid
"""

import json
from dataclasses import asdict, dataclass, field

import msgspec

from zoo.artifacts.archive import reading
from zoo.artifacts.model_dir import ModelDir
from zoo.core.files import write_text
from zoo.core.settings import Json, check_version

VERSION = 1
COMPLETE, PRUNED, FAILED = "complete", "pruned", "failed"


@dataclass
class Trial:
    settings: Json
    state: str = FAILED
    epoch: int | None = None
    value: float | None = None
    metrics: dict[str, float] = field(default_factory=dict)
    curve: list[float] = field(default_factory=list)
    seconds: float = 0.0


@dataclass
class Trials:
    request: Json
    metric: str = "val_loss"
    trials: list[Trial] = field(default_factory=list)
    kept: int | None = None
    held_back: int = 0

    @classmethod
    def of(cls, run: ModelDir) -> "Trials | None":
        if not run.trials_path.exists():
            return None
        with reading(run.trials_path):
            stored = json.loads(run.trials_path.read_bytes())
            check_version(run.trials_path, stored["version"], VERSION)
            return msgspec.convert(stored, cls)

    def save(self, run: ModelDir) -> None:
        write_text(run.trials_path, json.dumps({"version": VERSION, **asdict(self)}, indent=1))

    def ranked(self) -> list[int]:
        """The trials' numbers, from 1: the complete ones, best first, and then the others."""
        sign = 1 if self.metric == "val_loss" else -1

        def key(number: int) -> tuple[bool, bool, float]:
            trial = self.trials[number - 1]
            return trial.state != COMPLETE, trial.value is None, sign * (trial.value or 0)

        return sorted(range(1, len(self.trials) + 1), key=key)
