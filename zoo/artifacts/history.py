"""`history.json` in a `model_dir`: how the run went, for `zoo report`. Training never needs it.

points    step, rows, and the samples and the summed loss so far
epochs    the same at the end of each epoch, or of each followed file, with its `metrics`
seconds   by activity
scores    [logit, negatives, positives] in bins, of samples that were scored before training
valid     the validation files
"""

import json
from dataclasses import dataclass, field
from typing import TypedDict

import msgspec

from zoo.artifacts.archive import reading
from zoo.artifacts.model_dir import ModelDir
from zoo.core.files import write_text
from zoo.core.settings import Count, check_version

VERSION = 1


class Point(TypedDict):
    step: Count
    samples: Count
    loss: float
    rows: Count


class Epoch(Point):
    epoch: Count
    metrics: dict[str, int | float]


@dataclass
class RunHistory:
    points: list[Point] = field(default_factory=list)
    epochs: list[Epoch] = field(default_factory=list)
    seconds: dict[str, float] = field(default_factory=dict)
    scores: list[list[float]] = field(default_factory=list)
    valid: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, run: ModelDir) -> "RunHistory":
        """Empty, if the run has none."""
        if not run.history_path.exists():
            return cls()
        with reading(run.history_path):
            stored = json.loads(run.history_path.read_bytes())
            check_version(run.history_path, stored["version"], VERSION)
            return msgspec.convert({name: stored[name] for name in vars(cls())}, cls)

    def save(self, run: ModelDir) -> None:
        write_text(run.history_path, json.dumps({"version": VERSION, **vars(self)}))
