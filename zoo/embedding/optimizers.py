"""The optimizers that run at the table, and learning-rate schedules."""

import math
import re
from dataclasses import dataclass
from typing import Any

from zoo.core.errors import InputError, unknown
from zoo.core.settings import Settings, setting

# Floats of state per weight.
SLOTS = {"sgd": 0, "momentum": 1, "adagrad": 1, "rmsprop": 1, "adam": 2, "ftrl": 2}
_SCHEDULES = ("warmup", "linear", "cosine", "exponential")
SCHEDULE_HELP = "e.g. warmup:100,cosine:9000; also linear:N and exponential:N (halves in N steps)."


@dataclass(frozen=True)
class RowOptimizer(Settings):
    """The Keras optimizer of the same name, applied only to the rows that a step touches.

    It gets the gradient of the batch's summed loss, so that what a sample teaches an id does not
    shrink as the batch grows. `l2` adds l2 * w to that gradient. For FTRL, `l1` and `l2` are the
    proximal penalties l1 * |w| + l2 * w² / 2. `rare_l2` adds rare_l2 / n to l2 for an id that
    n samples have held so far: DIN's mini-batch-aware regularisation.
    """

    name: str = setting("adagrad", "The update rule.", choices=list(SLOTS))
    learning_rate: float = 0.05
    schedule: str = ""
    l1: float = 0.0
    l2: float = 0.0
    rare_l2: float = 0.0
    initial_accumulator: float = 0.1

    def __post_init__(self) -> None:
        super().__post_init__()
        parse_schedule(self.schedule)
        if self.l1 and self.name != "ftrl":
            raise InputError(f"l1 needs the ftrl optimizer, not {self.name}")

    def kernel_settings(self) -> list[float]:
        """Momentum, decay and epsilon as Keras has them, then this optimizer's own."""
        decay = 0.999 if self.name == "adam" else 0.9
        return [0.9, decay, 1e-7, self.initial_accumulator, self.l1, self.l2, self.rare_l2]


def parse_schedule(schedule: str) -> list[tuple[str, int]]:
    terms = []
    for term in filter(None, schedule.replace(" ", "").split(",")):
        match = re.fullmatch(r"(\w+):([1-9]\d*)", term)
        if not match:
            raise InputError(f"{term!r} is not NAME:STEPS; a schedule is {SCHEDULE_HELP}")
        if match[1] not in _SCHEDULES:
            raise unknown("schedule", match[1], _SCHEDULES)
        terms.append((match[1], int(match[2])))
    return terms


def scheduled_rate(learning_rate: float, schedule: str, steps_done: Any) -> Any:
    """The rate for the next step, as a tensor: `learning_rate` times each term's factor."""
    import tensorflow as tf  # Not at the top: `--help` reads this module.

    rate, done = tf.constant(learning_rate, tf.float32), tf.cast(steps_done, tf.float32)
    for name, steps in parse_schedule(schedule):
        if name == "warmup":
            rate *= tf.minimum((done + 1) / steps, 1)
        elif name == "linear":
            rate *= tf.maximum(1 - done / steps, 0)
        elif name == "cosine":
            rate *= (1 + tf.cos(math.pi * tf.minimum(done / steps, 1))) / 2
        else:
            rate *= 0.5 ** (done / steps)
    return rate
