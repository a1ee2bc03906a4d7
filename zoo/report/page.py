"""The report's page. It has no script, and loads nothing."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from zoo.display import Html, table, tag
from zoo.errors import InputError
from zoo.files import write_text
from zoo.report import charts
from zoo.report.runs import Run, open_run
from zoo.report.settings import ReportSettings

_HEAD = Html("""<meta charset="utf-8"><meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<style>
body { font: 15px/1.45 system-ui, sans-serif; color: #1a1a1a; background: #fff;
  max-width: 1060px; margin: 2em auto; padding: 0 1em }
h2 { margin: 1.8em 0 .3em; border-bottom: 1px solid #ddd }
section { display: flex; flex-wrap: wrap; gap: 1em 2em; align-items: start }
section > div { overflow-x: auto; max-width: 100% }
section > p { flex-basis: 100%; margin: 0 }
figure { margin: 0; flex: 0 1 510px } svg { width: 100%; height: auto }
figcaption, p { color: #555 } caption { font-weight: 600; padding: .4em .6em }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .25em .6em; max-width: 24em; overflow-wrap: break-word; vertical-align: top }
th { border-bottom: 1px solid #999 } tbody tr:nth-child(even) { background: #f6f6f6 }
.bar { display: inline-block; height: .8em; margin-right: .4em }
</style>""")
_MOST_VOCABULARIES = 10


def write_report(settings: ReportSettings, find_class: Callable[[str], Any]) -> None:
    if Path(settings.output).is_dir() or Path(settings.output).suffix not in (".html", ".htm"):
        raise InputError(f"--output must name an .html file, not {settings.output}")
    runs = [open_run(path, settings, find_class) for path in settings.model_dir]
    sections = {
        "Runs": _runs(runs),
        "Learning curves": _with_legend(runs, charts.learning_curves(runs)),
        "ROC and calibration": _scores(runs),
        "Metrics by slice": _slices(runs),
        "Table growth": _tables(runs),
        "Where the time went": _times(runs),
    }
    body = [tag("h1", "Training report")]
    for title, parts in sections.items():
        if listed := list(parts):
            body += [tag("h2", title), tag("section", *listed)]
    head = tag("head", _HEAD, tag("title", "Training report: ", ", ".join(settings.model_dir)))
    write_text(
        settings.output, f"<!doctype html>\n{tag('html', head, tag('body', *body), lang='en')}"
    )


def _bar(number: int, width: str) -> Html:
    return tag("span", class_="bar", style=f"width:{width};background:{charts.colour(number)}")


def _names(runs: Sequence[Run]) -> list[Html]:
    return [tag("span", _bar(at, ".8em"), run.name) for at, run in enumerate(runs)]


def _with_legend(runs: Sequence[Run], figures: Iterable[Html]) -> list[Html]:
    legend = tag("p", *(tag("span", one, style="margin-right:1.5em") for one in _names(runs)))
    return [legend] * (len(runs) > 1) + listed if (listed := list(figures)) else []


def _side_by_side(runs: Sequence[Run], columns: Sequence[Mapping[str, Any]], caption: str) -> Html:
    keys = dict.fromkeys(key for column in columns for key in column)
    rows = ([key, *(column.get(key) for column in columns)] for key in keys)
    return tag("div", table(["", *_names(runs)], rows, caption))


def _runs(runs: Sequence[Run]) -> Iterator[Html]:
    def outline(run: Run) -> dict[str, Any]:
        last = run.history.points[-1] if run.history.points else {}
        rows = sum(one["rows"] for one in run.vocabularies.values())
        figures = {
            "steps": last.get("step"),
            "kept step": run.step,
            "samples": last.get("samples"),
            "rows": rows,
        }
        return {"model": run.model, "state": run.state} | figures

    def spelled(value: Any) -> str:
        if isinstance(value, list):
            return ", ".join(map(spelled, value))
        return value if isinstance(value, str) else json.dumps(value)

    yield _side_by_side(runs, [run.metrics for run in runs], "Metrics")
    yield _side_by_side(runs, list(map(outline, runs)), "Training")
    given = [{name: spelled(one) for name, one in run.settings.items()} for run in runs]
    yield _side_by_side(runs, given, "Settings")
    for basis in dict.fromkeys(run.basis for run in runs):
        names = ", ".join(run.name for run in runs if run.basis == basis)
        yield tag("p", "The metrics of ", names, ": ", basis, ".")


def _scores(runs: Sequence[Run]) -> list[Html]:
    if not any(run.scored for run in runs):
        return []
    return _with_legend(runs, [charts.roc(runs), charts.calibration(runs)])


def _slices(runs: Sequence[Run]) -> Iterator[Html]:
    columns = dict.fromkeys(column for run in runs for column in run.slices)
    if not columns and any(run.scored for run in runs):
        yield tag("p", "For these, give --data and --slice=COLUMNS.")
    for column in columns:
        by_run = [run.slices.get(column, {}) for run in runs]
        found = [
            (value, name, own[value])
            for value in dict.fromkeys(value for own in by_run for value in own)
            for name, own in zip(_names(runs), by_run, strict=True)
            if value in own
        ]
        metrics = list(dict.fromkeys(metric for *_, figures in found for metric in figures))
        many = len(runs) > 1
        rows = (
            [value or tag("i", "missing"), *[name] * many, *map(figures.get, metrics)]
            for value, name, figures in found
        )
        yield tag("div", table(["value", *["run"] * many, *metrics], rows, column))


def _tables(runs: Sequence[Run]) -> Iterator[Html]:
    def largest(run: Run) -> dict[str, int]:
        rows = {", ".join(one["features"]): one["rows"] for one in run.vocabularies.values()}
        return dict(sorted(rows.items(), key=lambda pair: -pair[1])[:_MOST_VOCABULARIES])

    if any(run.history.points for run in runs):
        yield from _with_legend(runs, [charts.growth(runs)])
    yield _side_by_side(runs, list(map(largest, runs)), "Rows of the largest features")


def _times(runs: Sequence[Run]) -> Iterator[Html]:
    for at, run in enumerate(runs):
        if total := sum(run.history.seconds.values()):
            spent = sorted(run.history.seconds.items(), key=lambda pair: -pair[1])
            rows = (
                [
                    name,
                    f"{one:,.1f}",
                    tag("span", _bar(at, f"{9 * one / total:.2f}em"), f"{one / total:.0%}"),
                ]
                for name, one in spent
            )
            caption = f"{run.name}: {total:,.1f} seconds"
            yield tag("div", table(["activity", "seconds", "share"], rows, caption))
