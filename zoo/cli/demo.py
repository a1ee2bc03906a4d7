"""`zoo demo`: the whole road, from a generated click log to a served score."""

import contextlib
import logging
import shlex
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from zoo.cli.flags import read_flags
from zoo.cli.model_commands import model_program
from zoo.core.errors import InputError, TrainingError
from zoo.core.files import local
from zoo.core.settings import Settings, setting
from zoo.models.registry import MODELS

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class DemoSettings(Settings):
    output: str = setting(
        "", "A new folder in which to keep the files; a temporary one by default."
    )
    samples: int = setting(300_000, "How many clicks and non-clicks to generate.", minimum=1000)


def demo(arguments: Sequence[str]) -> None:
    summary = "the whole road, from a generated click log to a served score"
    if not (settings := read_flags("zoo demo", summary, arguments, DemoSettings)):
        return
    with contextlib.ExitStack() as stack:
        folder = local(settings.output or stack.enter_context(tempfile.TemporaryDirectory()))
        folder.mkdir(parents=True, exist_ok=True)
        if any(folder.iterdir()):
            raise InputError(f"{folder} is not empty; name a new --output")
        _run(folder, settings.samples)


def _run(folder: Path, samples: int) -> None:
    import pandas as pd
    import tensorflow as tf

    from zoo.generated import click_log

    log.info("Generating %s impressions with a planted signal in %s", f"{samples:,}", folder)
    clicks = click_log(samples).drop(columns="chance")
    train, test = clicks[: samples * 9 // 10], clicks[samples * 9 // 10 :]
    train.to_csv(folder / "train.csv", index=False)
    test.to_csv(folder / "test.csv", index=False)

    def deepctr(command: str, **flags: object) -> None:
        words = [command, f"--model_dir={folder / 'model'}"]
        words += [f"--{name}={value}" for name, value in flags.items()]
        log.info("\n$ zoo deepctr %s", shlex.join(words))
        entry = MODELS["deepctr"]
        model_program("zoo deepctr", entry.settings, entry.model_class, words)

    deepctr("train", train=folder / "train.csv", label="click", epochs=1)
    deepctr("eval", data=folder / "test.csv", group="user_id")
    deepctr("predict", data=folder / "test.csv", output=folder / "scores.csv")
    deepctr("export", output=folder / "export")

    log.info("\nScoring five raw rows with the export, which needs only stock TensorFlow:")
    rows = test.drop(columns="click").head(5)
    request = {
        name: tf.constant(column, tf.float32)
        if column.dtype.kind == "f"
        else tf.constant(column.fillna("").astype(str).tolist())
        for name, column in rows.items()
    }
    served = tf.saved_model.load(str(folder / "export"))
    scores = served.signatures["serving_default"](**request)["score"].numpy()
    predicted = pd.read_csv(folder / "scores.csv")["score"].to_numpy()[:5]
    print(rows.assign(export=scores, predict=predicted).to_string(index=False))
    if abs(scores - predicted).max() > 1e-5:
        raise TrainingError("the export does not score as `predict` does")
