"""`history.json` in a `model_dir`: how the run went, for `zoo report`. Training never needs it.

points    step, rows, and the samples and the summed loss so far
epochs    the same at the end of each epoch, or of each followed file, with its `metrics`
seconds   by activity
scores    [logit, negatives, positives] in bins, of samples that were scored before training
valid     the validation files
"""

import dataclasses
import json
from dataclasses import dataclass, field
from typing import Any

from zoo.artifacts.archive import reading
from zoo.artifacts.model_dir import ModelDir
from zoo.files import write_text
from zoo.settings import check_version
from zoo.shapes import require_shape

VERSION = 1
Point = dict[str, Any]
_POINT = {"step": int, "samples": int, "loss": float, "rows": int}
_SHAPE = {
    "points": [_POINT],
    "epochs": [_POINT | {"epoch": int, "metrics": {...: float}}],
    "seconds": {...: float},
    "scores": [[float]],
    "valid": [str],
}


@dataclass
class History:
    points: list[Point] = field(default_factory=list)
    epochs: list[Point] = field(default_factory=list)
    seconds: dict[str, float] = field(default_factory=dict)
    scores: list[list[float]] = field(default_factory=list)
    valid: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, run: ModelDir) -> "History":
        """Empty, if the run has none."""
        if not run.history_path.exists():
            return cls()
        with reading(run.history_path):
            stored = json.loads(run.history_path.read_bytes())
            check_version(run.history_path, stored["version"], VERSION)
            require_shape(stored, _SHAPE)
        return cls(**{name: stored[name] for name in _SHAPE})

    def save(self, run: ModelDir) -> None:
        stored = {one.name: getattr(self, one.name) for one in dataclasses.fields(self)}
        write_text(run.history_path, json.dumps({"version": VERSION, **stored}))
