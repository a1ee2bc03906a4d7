"""The settings that `tune` draws: each model's own, and those of a config's `space`."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

from zoo.core.errors import InputError, unknown, within
from zoo.core.settings import Json, Settings, field_types
from zoo.models.settings import DeepCTRSettings, RankSettings, TaggerSettings, TowerSettings
from zoo.runs.settings import TrainSettings
from zoo.solvers.settings import QUASI_NEWTON, CoreSettings, LRSettings

if TYPE_CHECKING:
    from zoo.models.base import Model

# They change how the data is read, or what the loss measures.
_FIXED = {
    "task",
    "loss",
    "quantile",
    "history",
    "negative_rate",
    "time",
    "store",
    "defaults_version",
}


class Range(NamedTuple):
    low: float
    high: float
    log: bool = False


Space = dict[str, Range | list]


def usual_values(model: "Model", batch_size: int) -> Json:
    """Its settings, with the rates and penalties that it worked out for itself."""
    chosen = model.settings
    values = chosen.to_dict() | {"batch_size": batch_size}
    if _is_linear(chosen):
        rule = chosen.for_rows()
        l1, l2 = chosen.penalties if isinstance(chosen, LRSettings) else (rule.l1, rule.l2)
        return values | {"learning_rate": rule.learning_rate, "l1": l1, "l2": l2}
    parts = next((table.parts for dim, table in model.embedder.tables.items() if dim), ())
    rows = zip(("sparse_learning_rate", "wide_learning_rate"), parts, strict=False)
    values |= {name: part.optimizer.learning_rate for name, part in rows}
    if parts:
        values["initial_accumulator"] = parts[0].optimizer.initial_accumulator
    dense_rate = chosen.dense_rate(chosen.optimizer, model.task.dense_rate_factor)
    return values | {"learning_rate": dense_rate, "forget": chosen.forgetting}


def _is_linear(chosen: CoreSettings) -> bool:
    if isinstance(chosen, RankSettings):
        return chosen.scorer == "linear"
    return isinstance(chosen, LRSettings)


def default_space(chosen: CoreSettings, usual: Json) -> Space:
    """Around the `usual` values, which it holds."""

    def around(**factors: float) -> Space:
        return {
            name: Range(usual[name] / factor, usual[name] * factor, log=True)
            for name, factor in factors.items()
            if usual.get(name)
        }

    def or_usual(name: str, *others: object) -> Space:
        return {name: [usual[name], *(one for one in others if one != usual[name])]}

    if _is_linear(chosen) and usual["solver"] in QUASI_NEWTON:
        return around(l1=30, l2=100)
    if _is_linear(chosen):
        sparse = or_usual("l1", 0.1, 0.3, 1.0, 3.0) if usual["solver"] == "ftrl" else {}
        return or_usual("l2", 1.0, 10.0, 100.0) | around(learning_rate=5, l2=20) | sparse
    space = around(learning_rate=5, sparse_learning_rate=8, wide_learning_rate=3, forget=8)
    space |= or_usual("embed_size", usual["embed_size"] // 2 or 1, usual["embed_size"] * 2)
    if isinstance(chosen, DeepCTRSettings) and chosen.arch == "fm":
        return space
    if isinstance(chosen, TowerSettings | TaggerSettings):
        units = usual["hidden_units"]
        scaled = ([max(round(size * factor), 1) for size in units] for factor in (0.5, 2))
        space |= or_usual("hidden_units", *scaled) | or_usual("dropout", 0.0, 0.2, 0.4)
    return space


def read_space(given: object, kind: type[CoreSettings]) -> Space:
    """Checks a config's `space`."""
    if not isinstance(given, Mapping):
        raise InputError("space: expected lines such as `dropout: [0, 0.2]`")
    known, space = [*(name for name in kind.names() if name not in _FIXED), "batch_size"], Space()
    for name, values in given.items():
        with within("space"):
            if name in _FIXED or (name in TrainSettings.names() and name not in known):
                raise InputError(f"{name} must be the same in every trial; give it outside `space`")
            if name not in known:
                raise unknown("setting", name, known)
            space[name] = _dimension(name, values, TrainSettings if name == "batch_size" else kind)
    return space


def _dimension(name: str, values: object, kind: type[Settings]) -> Range | list:
    def checked(value: object) -> object:
        one = kind.check_each({name: value})[name]
        return list(one) if isinstance(one, tuple) else one

    if isinstance(values, list) and values:
        return list(map(checked, values))
    is_number = field_types(kind)[name] in (int, float, int | None, float | None)
    if is_number and isinstance(values, Mapping) and values.keys() - {"log"} == {"low", "high"}:
        low, high = (kind.check_each({name: values[end]})[name] for end in ("low", "high"))
        if None in (low, high) or low >= high or (values.get("log") and low <= 0):
            raise InputError(f"{name}: `low` must be below `high`, and above 0 with `log`")
        return Range(low, high, bool(values.get("log")))
    ranges = ", or {low: A, high: B, log: true}" * is_number
    raise InputError(f"{name}: expected a list of values to try{ranges}; got {values!r}")
