"""The report's page, which `page.html` lays out. It has no script, and loads nothing."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

from zoo.analysis.report import charts
from zoo.analysis.report.runs import Run, open_run
from zoo.analysis.report.settings import ReportSettings
from zoo.artifacts.trials import Trials
from zoo.core.display import template
from zoo.core.errors import InputError
from zoo.core.files import write_text
from zoo.core.settings import Json
from zoo.models.registry import MODELS

_MOST_VOCABULARIES = 10


def write_report(settings: ReportSettings, find_class: Callable[[str], type | None]) -> None:
    if Path(settings.output).is_dir() or Path(settings.output).suffix not in (".html", ".htm"):
        raise InputError(f"--output must name an .html file, not {settings.output}")
    runs = [open_run(path, settings, find_class) for path in settings.model_dir]
    named = _keys(run.settings for run in runs)
    given = [{name: _setting(run, name) for name in named} for run in runs]
    overview = {
        "Metrics": [run.metrics for run in runs],
        "Training": list(map(_outline, runs)),
        "Settings": given,
    }
    columns = dict.fromkeys(column for run in runs for column in run.slices)
    page = template("analysis/report/page.html")(
        runs=runs,
        colour=charts.colour,
        overview={caption: _side_by_side(one) for caption, one in overview.items()},
        curves=list(charts.learning_curves(runs)),
        of_clicks=[charts.roc(runs), charts.calibration(runs)]
        if any(run.scored for run in runs)
        else [],
        of_numbers=[charts.mean_labels(runs)] if any(run.numbers for run in runs) else [],
        slices={column: _sliced(runs, column) for column in columns},
        trials={run.name: _trials(run.trials) for run in runs if run.trials and run.trials.trials},
        growth=[charts.growth(runs)] if any(run.history.points for run in runs) else [],
        largest=_side_by_side(list(map(_largest, runs))),
    )
    write_text(settings.output, page)


def _keys(mappings: Iterable[Mapping[str, object]]) -> list[str]:
    return list(dict.fromkeys(key for one in mappings for key in one))


def _side_by_side(columns: Sequence[Mapping[str, object]]) -> list[list[object]]:
    return [[key, *(column.get(key) for column in columns)] for key in _keys(columns)]


def _outline(run: Run) -> Json:
    last = dict(run.history.points[-1]) if run.history.points else {}
    rows = sum(one["rows"] for one in run.vocabularies.values())
    figures = {"steps": last.get("step"), "kept step": run.step, "samples": last.get("samples")}
    return {"model": run.model, "state": run.state} | figures | {"rows": rows}


def _setting(run: Run, name: str) -> str:
    """Where it was not given, what held instead."""
    if name in run.settings:
        return _spelled(run.settings[name])
    if run.usual.get(name) not in (None, "", []):
        return f"{_spelled(run.usual[name])} (default)"
    is_of_a_model = any(name in entry.settings.names() for entry in MODELS.values())
    return "does not apply" if is_of_a_model and name not in run.usual else "(default)"


def _trials(done: Trials) -> tuple[list[str], list[list[object]]]:
    """A header and rows, the best first."""
    drawn = [
        n for n in done.trials[0].settings if len({str(t.settings[n]) for t in done.trials}) > 1
    ]
    metrics = [done.metric, *(n for n in _keys(t.metrics for t in done.trials) if n != done.metric)]
    rows: list[list[object]] = []
    for number in done.ranked():
        trial = done.trials[number - 1]
        state = "kept" if number == done.kept else trial.state
        figures = [*map(trial.metrics.get, metrics[:2]), trial.epoch]
        settings = [_spelled(trial.settings[name]) for name in drawn]
        rows.append([number, state, *figures, *settings, round(trial.seconds)])
    return ["trial", "state", *metrics[:2], "epoch", *drawn, "seconds"], rows


def _spelled(value: object) -> str:
    if isinstance(value, list):
        return ", ".join(map(_spelled, value))
    return value if isinstance(value, str) else json.dumps(value)


def _sliced(runs: Sequence[Run], column: str) -> tuple[list[str], list[tuple[str, int, list]]]:
    """The metrics' names; and for each value and each run's number, their figures."""
    by_run = [run.slices.get(column, {}) for run in runs]
    names = _keys(figures for own in by_run for figures in own.values())
    pairs = [
        (value, at) for value in _keys(by_run) for at, own in enumerate(by_run) if value in own
    ]
    return names, [(value, at, list(map(by_run[at][value].get, names))) for value, at in pairs]


def _largest(run: Run) -> dict[str, int]:
    rows = {", ".join(one["features"]): one["rows"] for one in run.vocabularies.values()}
    return dict(sorted(rows.items(), key=lambda pair: -pair[1])[:_MOST_VOCABULARIES])
