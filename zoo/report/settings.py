"""The settings of `zoo report`."""

from dataclasses import dataclass

from zoo.data.formats import BadRowSettings, format_setting
from zoo.models.settings import StoreSettings
from zoo.settings import setting


@dataclass(frozen=True)
class ReportSettings(BadRowSettings, StoreSettings):
    model_dir: tuple[str, ...] = setting(
        (), "The runs, joined by commas. They may also stand without the flag."
    )
    output: str = setting("report.html", "The page to write.")
    data: tuple[str, ...] = setting((), "Labelled samples; each run's --valid by default.")
    format: str | None = format_setting("Of the data; as in training by default.")
    slice: tuple[str, ...] = setting(
        (), "Columns to give the metrics by; by default, features with few values."
    )
