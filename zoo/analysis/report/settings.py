"""The settings of `zoo report`."""

from dataclasses import KW_ONLY, dataclass

from zoo.core.settings import setting
from zoo.data.inputs import DerivingSettings, format_setting
from zoo.solvers.settings import StoreSettings


@dataclass(frozen=True)
class ReportSettings(DerivingSettings, StoreSettings):
    model_dir: tuple[str, ...] = setting(
        (), "The runs, joined by commas. They may also stand without the flag."
    )
    output: str = setting("report.html", "The page to write.")
    data: tuple[str, ...] = setting((), "Labelled samples; each run's --valid by default.")
    format: str | None = format_setting("Of the data; as in training by default.")
    slice: tuple[str, ...] = setting(
        (), "Columns to give the metrics by; by default, features with few values."
    )
    _: KW_ONLY
    importance: bool = setting(True, "Show each feature's, for a model of up to 100 features.")
