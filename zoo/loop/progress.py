"""The progress line."""

import os
import sys
import time
from pathlib import Path
from typing import Any

from zoo.loop.callback import Callback


def resident_bytes() -> int:
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def short(number: float) -> str:
    """12345 -> 12.3k"""
    for size, suffix in ((1e9, "B"), (1e6, "M"), (1e3, "k")):
        if number >= size * 0.9995:
            return f"{number / size:.3g}{suffix}"
    return f"{number:.0f}"


def _is_shown(name: str) -> bool:
    """Of the metrics by task or type, only AUC: the others would drown the line."""
    return "/" not in name or name.endswith("/auc")


def format_logs(logs: dict[str, Any]) -> list[str]:
    numbers = {
        name: f"{value:.4f}"
        for name, value in logs.items()
        if isinstance(value, float) and _is_shown(name)
    }
    repeats = [
        n
        for n in numbers
        if numbers[n] == numbers.get(n.replace("log_loss", "loss")) and "log_loss" in n
    ]
    return [f"{name} {text}" for name, text in numbers.items() if name not in repeats]


class Progress(Callback):
    """Rewrites one line on a terminal or in a notebook; in a log, adds one every ten seconds."""

    def __init__(self, *, within_epochs: bool) -> None:
        super().__init__()
        self._in_place = sys.stderr.isatty() or "ipykernel" in sys.modules
        self._interval = (0.5 if self._in_place else 10.0) if within_epochs else float("inf")
        self._due, self._shown = 0.0, 0

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        self._epoch, self._due = epoch, time.monotonic() + self._interval

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        if time.monotonic() >= self._due:
            self._due = time.monotonic() + self._interval
            self._show(logs, final=False)

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        self._show(logs, final=True)

    def _show(self, logs: dict[str, Any], *, final: bool) -> None:
        tally = self.model.fit_state.tally
        parts = [
            f"epoch {self._epoch + 1}/{self.params['epochs']}",
            f"{tally.loss.samples:,} {self.model.sample_name}",
            *format_logs(logs),
            f"{short(self.model.num_rows)} rows",
            f"{resident_bytes() / 2**30:.1f} GiB",
        ]
        if tally.seconds:
            parts.append(f"{short(tally.samples_per_second)} {self.model.sample_name}/s")
        if tally.seconds and not self.model.cluster:
            parts.append(f"input wait {tally.waited / tally.seconds:.0%}")
        line = "  ".join(parts)
        if self._in_place:
            line, self._shown = "\r" + line.ljust(self._shown), 0 if final else len(line)
        print(line, end="\n" if final or not self._in_place else "", file=sys.stderr, flush=True)


class PassProgress(Callback):
    """A line for each pass of a full-batch solver."""

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        tally = self.model.fit_state.tally
        parts = [
            f"pass {epoch + 1}",
            f"objective {logs['objective']:.9g}",
            f"{logs['nonzeros']:,} nonzeros",
            *format_logs({name: logs[name] for name in logs if name.startswith("val_")}),
            f"{resident_bytes() / 2**30:.1f} GiB",
            f"{short(tally.loss.samples / tally.seconds)} samples/s",
        ]
        print(*parts, sep="  ", file=sys.stderr, flush=True)
