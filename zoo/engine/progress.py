"""The progress line."""

import os
import sys
import time
from pathlib import Path

from tqdm import tqdm

from zoo.engine.callback import Callback
from zoo.tasks.scored import Logs


def resident_bytes() -> int:
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def short(number: float) -> str:
    """12345 -> 12.3k"""
    return tqdm.format_sizeof(number) if number >= 999.5 else f"{number:.0f}"


def _is_shown(name: str) -> bool:
    """Of the metrics by label or type, only the main one: the others would drown the line."""
    return "/" not in name or name.endswith(("/auc", "/rmse", "/accuracy"))


def format_logs(logs: Logs) -> list[str]:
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
        self._due = 0.0
        self._bar: tqdm | None = None

    def on_epoch_begin(self, epoch: int, logs: Logs) -> None:
        self._epoch, self._due = epoch, time.monotonic() + self._interval

    def on_train_batch_end(self, batch: int, logs: Logs) -> None:
        if time.monotonic() >= self._due:
            self._due = time.monotonic() + self._interval
            self._show(logs, final=False)

    def on_epoch_end(self, epoch: int, logs: Logs) -> None:
        self._show(logs, final=True)

    def _show(self, logs: Logs, *, final: bool) -> None:
        tally = self.state.tally
        parts = [
            f"epoch {self._epoch + 1}/{self.params['epochs']}",
            f"{tally.loss.samples:,} {self.model.task.sample_name}",
            *format_logs(logs),
            f"{short(self.model.num_rows)} rows",
            f"{resident_bytes() / 2**30:.1f} GiB",
        ]
        if tally.seconds:
            parts.append(f"{short(tally.samples_per_second)} {self.model.task.sample_name}/s")
        if tally.seconds and "staleness" not in logs:
            parts.append(f"input wait {tally.waited / tally.seconds:.0%}")
        line = "  ".join(parts)
        if self._in_place and not final:
            if self._bar is None:
                self._bar = tqdm(
                    bar_format="{desc}", leave=False, dynamic_ncols=sys.stderr.isatty()
                )
            self._bar.set_description_str(line)
            return
        if self._bar is not None:
            self._bar.close()
            self._bar = None
        print(line, file=sys.stderr, flush=True)


class PassProgress(Callback):
    """A line for each pass of a full-batch solver."""

    def on_epoch_begin(self, epoch: int, logs: Logs) -> None:
        self._began = time.perf_counter()

    def on_epoch_end(self, epoch: int, logs: Logs) -> None:
        tally = self.state.tally
        parts = [
            f"pass {epoch + 1}",
            f"objective {logs['objective']:.9g}",
            f"{logs['nonzeros']:,} nonzeros",
            *format_logs({name: logs[name] for name in logs if name.startswith("val_")}),
            f"{resident_bytes() / 2**30:.1f} GiB",
            f"{short(tally.loss.samples / (time.perf_counter() - self._began))} samples/s",
        ]
        print(*parts, sep="  ", file=sys.stderr, flush=True)
