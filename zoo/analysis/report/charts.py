"""The report's pictures, as inline SVG. They hold none of a user's text but metrics' names."""

import io
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator
from numpy.typing import ArrayLike

from zoo.analysis.report.runs import Run
from zoo.engine.progress import short
from zoo.tasks.scored import Scored

# Okabe and Ito's, which colour-blind readers can tell apart.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#999999")
_STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "zoo",
    "font.family": "sans-serif",
    "text.parse_math": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.color": "#e8e8e8",
}
_CURVE_POINTS, _ROC_POINTS, _CALIBRATION_BINS = 40, 200, 12
_EPOCH_METRICS = (
    "val_auc",
    "val_rmse",
    "val_accuracy",
    "val_ndcg@10",
    "val_f1",
    "pair_auc",
    "nonzeros",
    "auc",
    "rmse",
    "accuracy",
)
Line = tuple[ArrayLike, ArrayLike] | None
Chart = tuple[str, str]  # Its caption and its SVG.


def colour(number: int) -> str:
    return COLOURS[number % len(COLOURS)]


def learning_curves(runs: Sequence[Run]) -> Iterator[Chart]:
    def draw_loss(axes: Axes) -> None:
        _lines(axes, [_mean_losses(run) for run in runs])
        _lines(axes, [_by_epoch(run, "val_loss", "samples") for run in runs], "o", mfc="white")

    if any(run.history.points for run in runs):
        has_rings = any("val_loss" in one["metrics"] for run in runs for one in run.history.epochs)
        caption = "Training loss." + (" Rings are the validation loss." if has_rings else "")
        yield _chart(caption, "samples", "loss", draw_loss)
    name_of = [
        next((n for n in _EPOCH_METRICS if n in run.history.epochs[-1]["metrics"]), None)
        for run in runs
        if len(run.history.epochs) > 1
    ]
    for name in dict.fromkeys(filter(None, name_of)):
        lines = [_by_epoch(run, name, "epoch") for run in runs]
        unit = "file" if all(run.state == "following" for run in runs) else "epoch"
        shown = (
            "Training AUC"
            if name == "auc"
            else f"Training {name}"
            if name in ("rmse", "accuracy")
            else name
        )
        yield _chart(f"{shown} by {unit}.", unit, name, _drawing(lines, ".-"))


def roc(runs: Sequence[Run]) -> Chart:
    def draw(axes: Axes) -> None:
        axes.plot([0, 1], [0, 1], ":", color="#888")
        _lines(axes, [run.scored and roc_points(run.scored) for run in runs])

    caption = "ROC. The dotted line is chance."
    return _chart(caption, "false positive rate", "true positive rate", draw)


def calibration(runs: Sequence[Run]) -> Chart:
    def draw(axes: Axes) -> None:
        _lines(axes, [run.scored and calibration_points(run.scored) for run in runs], ".-")
        top = min(max(axes.get_xlim()[1], axes.get_ylim()[1]), 1)
        axes.plot([0, top], [0, top], ":", color="#888")

    caption = "Calibration, in equally filled bins. On the dotted line, scores are right."
    return _chart(caption, "mean score", "share of positives", draw)


def mean_labels(runs: Sequence[Run]) -> Chart:
    def draw(axes: Axes) -> None:
        _lines(
            axes,
            [
                run.numbers and calibration_points(run.numbers, run.numbers.predictions)
                for run in runs
            ],
            ".-",
        )
        axes.axline((axes.get_xlim()[0],) * 2, slope=1, linestyle=":", color="#888")

    caption = "Labels against scores, in equally filled bins. On the dotted line, scores are right."
    return _chart(caption, "mean score", "mean label", draw)


def growth(runs: Sequence[Run]) -> Chart:
    points = [run.history.points for run in runs]
    lines: list[Line] = [([p["samples"] for p in one], [p["rows"] for p in one]) for one in points]
    return _chart("Ids that have a row.", "samples", "rows", _drawing(lines, "-"))


def roc_points(scored: Scored) -> Line:
    _, ties = np.unique(-scored.predictions, return_inverse=True)
    counts = [np.bincount(ties, scored.weights * one) for one in (1 - scored.labels, scored.labels)]
    if not all(one.sum() for one in counts):
        return None
    false, true = (np.r_[0, np.cumsum(one)] / one.sum() for one in counts)
    kept = np.searchsorted(false + true, np.linspace(0, 2, _ROC_POINTS)).clip(max=len(true) - 1)
    kept = np.union1d(kept, np.maximum(kept - 1, 0))
    return false[kept], true[kept]


def calibration_points(scored: Scored, scores: np.ndarray | None = None) -> Line:
    """The `scores` are by default the probabilities."""
    _, ties = np.unique(scored.predictions, return_inverse=True)
    sizes = np.bincount(ties, scored.weights)
    bins = (_CALIBRATION_BINS * (np.cumsum(sizes) - sizes / 2) / (sizes.sum() or 1)).astype(int)
    scores = np.exp(-np.logaddexp(0, -scored.predictions)) if scores is None else scores
    weights, predicted, observed = (
        np.bincount(bins[ties], scored.weights * one) for one in (1, scores, scored.labels)
    )
    filled = weights > 0
    return predicted[filled] / weights[filled], observed[filled] / weights[filled]


def _mean_losses(run: Run) -> Line:
    """Each is over the samples since the one before."""
    points = run.history.points[:: -(len(run.history.points) // _CURVE_POINTS + 1)][::-1]
    samples, losses = (np.array([0, *(p[name] for p in points)]) for name in ("samples", "loss"))
    grew = np.diff(samples) > 0
    return samples[1:][grew], np.diff(losses)[grew] / np.diff(samples)[grew]


def _by_epoch(run: Run, metric: str, axis: Literal["epoch", "samples"]) -> Line:
    epochs = [one for one in run.history.epochs if metric in one["metrics"]]
    return [one[axis] for one in epochs], [one["metrics"][metric] for one in epochs]


def _drawing(lines: Sequence[Line], style: str) -> Callable[[Axes], None]:
    return lambda axes: _lines(axes, lines, style)


def _lines(axes: Axes, lines: Sequence[Line], style: str = "-", **options: Any) -> None:
    for number, line in enumerate(lines):
        if line:
            own = "o" if np.size(line[0]) == 1 and style == "-" else style
            axes.plot(*line, own, color=colour(number), **options)


def _chart(caption: str, across: str, up: str, draw: Callable[[Axes], None]) -> Chart:
    with mpl.rc_context(_STYLE):
        figure = Figure(figsize=(5.2, 3.4), layout="constrained")
        axes = figure.subplots()
        draw(axes)
        for axis, label in ((axes.xaxis, across), (axes.yaxis, up)):
            axis.set_label_text(label)
            if label in ("samples", "rows", "epoch", "file", "nonzeros"):
                axis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 5, 10]))
                axis.set_major_formatter(FuncFormatter(lambda value, _: short(value)))
        stream, blank = io.StringIO(), dict.fromkeys(["Creator", "Date", "Format", "Type"])
        figure.savefig(stream, format="svg", metadata=blank)
    return caption, "<svg" + stream.getvalue().partition("<svg")[2]
