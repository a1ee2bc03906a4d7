"""RecTools' SASRec on the CPU: `python rectools_peer.py EVENTS.csv SETTINGS_JSON` prints its speed.

It is a script, as RecTools wants older libraries than zoo may have. Its batches are padded, so all
take the same time, and some steps tell that of an epoch.
"""

import json
import logging
import sys
import time
from typing import Any

import pandas as pd

_UNTIMED, _TIMED = 3, 12


def main(path: str, settings: dict[str, Any]) -> None:
    from pytorch_lightning import Trainer
    from pytorch_lightning.callbacks import LambdaCallback
    from rectools.dataset import Dataset
    from rectools.models import SASRecModel

    logging.disable(logging.WARNING)
    events, marks = pd.read_csv(path), []

    def trainer() -> Trainer:
        mark = LambdaCallback(on_train_batch_end=lambda *_: marks.append(time.perf_counter()))
        quiet = ("logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary")
        return Trainer(max_steps=_UNTIMED + _TIMED, callbacks=mark, **dict.fromkeys(quiet, False))

    table = events.set_axis(["user_id", "item_id", "datetime"], axis=1).assign(weight=1.0)
    SASRecModel(get_trainer_func=trainer, **settings).fit(Dataset.construct(table))
    steps = table["user_id"].nunique() / settings["batch_size"]
    seconds = (marks[-1] - marks[_UNTIMED - 1]) / _TIMED * steps
    print(json.dumps({"samples_per_s": len(events) / seconds, "epoch_seconds": seconds}))


if __name__ == "__main__":
    main(sys.argv[1], json.loads(sys.argv[2]))
