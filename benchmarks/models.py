"""Each deep model's training speed with default settings, on generated data, at batch 2048."""

import functools
import statistics
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import zoo
from benchmarks import deepctr
from benchmarks.harness import steady_fit
from zoo.core.settings import Settings, setting
from zoo.models.settings import ARCHS

BATCH = 2048


@dataclass(frozen=True)
class Options(Settings):
    steps: int = setting(100, "In a timed run.", minimum=10)
    rounds: int = setting(3, "Runs of each model.", minimum=1)


def run(options: Options) -> dict[str, Any]:
    from zoo.data.inputs import open_source

    warnings.simplefilter("ignore")
    clicks = deepctr.generate(options.steps * BATCH, 1)
    clicks["buy"] = clicks["label"] * (clicks["I2"] > 20)
    histories = zoo.generated.one_item_matters(options.steps * BATCH).drop(columns="decisive")
    both = zoo.Schema.infer(clicks, ["label", "buy"])
    one, of_histories = both.replace(labels=["label"]), zoo.Schema.infer(histories)
    clicks, histories = open_source(clicks), open_source(histories)

    models = zoo.models
    made: dict[str, tuple[Callable[[], Any], Any]] = {
        arch: (functools.partial(models.DeepCTR, one, arch=arch), clicks) for arch in ARCHS
    }
    for kind in (models.ESMM, models.MMoE, models.PLE):
        made[kind.__name__.lower()] = functools.partial(kind, both), clicks
    for other in (models.DIN, models.DIEN, models.BST):
        make = functools.partial(other, of_histories, history="items:item,topics:topic")
        made[other.__name__.lower()] = make, histories
    speeds: dict[str, list[float]] = {name: [] for name in made}
    for _ in range(options.rounds):
        for name, (build, data) in made.items():
            speeds[name].append(steady_fit(build(), data, BATCH, batch_size=BATCH)["samples_per_s"])
    return {name: round(statistics.median(some)) for name, some in speeds.items()}
