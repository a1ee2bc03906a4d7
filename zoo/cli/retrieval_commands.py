"""The commands of `zoo twotower`, `zoo sasrec` and `zoo tdm`."""

import logging
from collections.abc import Iterable, Sequence
from typing import Any

from zoo.artifacts.model_dir import ModelDir
from zoo.artifacts.remembered import as_in_training
from zoo.cli.flags import require
from zoo.cli.model_commands import (
    Commands,
    ModelSpec,
    load,
    print_json,
    read_train_flags,
    require_other_file,
    with_vectors,
)
from zoo.core.encoding import text_encoding
from zoo.core.errors import InputError
from zoo.core.files import find_files
from zoo.core.settings import Json
from zoo.data.csv_output import write_csv
from zoo.data.plain_text import text_lines
from zoo.engine.cluster.roles import find_role
from zoo.runs.retrieval_settings import (
    CatalogueExportSettings,
    CatalogueSettings,
    EventSettings,
    ListSettings,
    RecommendSettings,
    SimilarItemSettings,
)

log = logging.getLogger(__name__)


def _train(model: ModelSpec, given: Json) -> None:
    """trains on an event log, or resumes its training"""
    settings, model_settings, config = read_train_flags(EventSettings, model, given)
    find_files([*settings.train, *settings.users, *settings.items])
    from zoo.runs.events import OnEvents
    from zoo.runs.run import train

    recipe = OnEvents(model.get_class(), model_settings, settings, config.get("schema"))
    print_json(train(recipe, find_role()))


def _load(model: ModelSpec, settings: CatalogueSettings) -> Any:
    """With the rows of --items."""
    if settings.beam and "beam" not in model.settings.names():
        raise InputError("--beam is for tdm; this model scores every item")
    loaded = load(model, settings, **({"beam": settings.beam} if settings.beam else {}))
    loaded.describe(items=settings.table_in(settings.items) if settings.items else None)
    return loaded


def _load_with_log(model: ModelSpec, settings: ListSettings) -> tuple[Any, Any]:
    require(settings, "data", "model_dir")
    find_files([*settings.data, *settings.users, *settings.items])
    settings = as_in_training(settings, ModelDir(settings.model_dir), settings.data)
    loaded = _load(model, settings)
    events = settings.events_in(settings.data, loaded.schema, settings.format, items=False)
    return loaded, events


def _write(output: str, first: str, tables: Iterable[Any]) -> None:
    def columns(table: Any) -> dict[str, Sequence[bytes]]:
        ranks, scores = (table[name].to_numpy().tolist() for name in ("rank", "score"))
        numbers = {"rank": [b"%d" % one for one in ranks], "score": [b"%.7g" % x for x in scores]}
        return numbers | {name: table[name].to_pylist() for name in (first, "item")}

    names = [first, "rank", "item", "score"]
    write_csv(output, names, map(columns, tables), numbers=["rank", "score"])


def _eval(model: ModelSpec, given: Json) -> None:
    """prints how well each user's last event is predicted from the earlier ones, as JSON"""
    loaded, events = _load_with_log(model, settings := ListSettings(**given))
    print_json(loaded.evaluate(events, where=settings.where, keep_seen=settings.keep_seen))


def _recommend(model: ModelSpec, given: Json) -> None:
    """writes each user's best items, as CSV"""
    chosen = RecommendSettings(**given)
    require_other_file(chosen.output, [*chosen.data, *chosen.users, *chosen.items])
    loaded, events = _load_with_log(model, chosen)
    job = loaded.open_log(events), chosen.top, chosen.where, chosen.keep_seen
    _write(chosen.output, "user", loaded.recommender.recommend(*job))


def _similar(model: ModelSpec, given: Json) -> None:
    """writes the items that are most like a given one, as CSV"""
    chosen = SimilarItemSettings(**given)
    if bool(chosen.query) == bool(chosen.queries):
        raise InputError("give either --query=ITEM or --queries=FILE")
    require_other_file(chosen.output, [*chosen.items, *filter(None, [chosen.queries])])
    with text_encoding(chosen.encoding):
        asked = [line for _, line in text_lines(chosen.queries)] if chosen.queries else []
    job = asked or [chosen.query], chosen.top, chosen.where
    _write(chosen.output, "query", _load(model, chosen).recommender.similar(*job))


def _export(model: ModelSpec, given: Json) -> None:
    """writes a SavedModel that recommends"""
    settings = CatalogueExportSettings(**given)
    loaded = with_vectors(_load(model, settings), settings)
    if settings.publish:
        log.info("Exported to %s", loaded.publish(settings.publish, delta=settings.delta))
    else:
        loaded.export(settings.output)
        log.info("Exported to %s", settings.output)


COMMANDS: Commands = {
    "train": (_train, EventSettings),
    "eval": (_eval, ListSettings),
    "recommend": (_recommend, RecommendSettings),
    "similar": (_similar, SimilarItemSettings),
    "export": (_export, CatalogueExportSettings),
}
