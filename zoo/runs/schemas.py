"""The schema of a new run: inferred, from a config, or from the checkpoint that it starts from."""

import logging
import shlex

from zoo.artifacts.checkpoint import Checkpoint
from zoo.core.errors import InputError, within
from zoo.core.settings import Json
from zoo.data.infer.grouping import find_grouping, with_shared_tables
from zoo.data.infer.labels import measure, with_positives
from zoo.data.infer.schema import split_labels, with_join_keys
from zoo.data.inheriting import inherit_scales
from zoo.data.names import as_spelled, respelled
from zoo.data.schema import Schema
from zoo.data.sharing import compress
from zoo.data.source import Source, require_columns
from zoo.runs.settings import TrainSettings
from zoo.solvers.settings import CoreSettings

log = logging.getLogger(__name__)
_DATA_FLAGS = (
    "format",
    "columns",
    "label",
    "positive",
    "label_from",
    "join",
    "features",
    "ignore",
    "weight",
    "group",
)


def first_schema(
    source: Source,
    settings: TrainSettings,
    given: Schema | None,
    start: Checkpoint | None,
    chosen: CoreSettings,
) -> Schema:
    tasks = chosen.chosen_tasks
    wanted = given.columns if given else [*split_labels(settings.label), *settings.features]
    source.focus(wanted, settings.ignore)
    if start:
        stored = Schema.from_dict(start.about["schema"])
        given = inherit_scales(given or stored, stored, start.path)
    if settings.add_features and not given:
        raise InputError("--add_features adds to the schema of --init_checkpoint or --config")
    if given:
        texts = split_labels(getattr(chosen, "text", ()))
        texts = [as_spelled(name, list(source.sample().columns)) for name in texts]
        schema = _with_flags(given.replace(texts=texts or given.texts), source, settings, tasks)
    else:
        time = as_spelled(chosen.time, list(source.sample().columns))
        is_column = time in source.sample().columns and time not in settings.features
        ignore = [*settings.ignore, *([time] if time and is_column else [])]
        roles: Json = {"weight": settings.weight, "group": settings.group}
        roles["positive"] = settings.positive
        roles["text"] = getattr(chosen, "text", ())
        schema = Schema.infer(
            source, settings.label, features=settings.features, ignore=ignore, task=tasks, **roles
        )
    crosses = [*schema.crosses, *(tuple(one.split(":")) for one in settings.crosses)]
    return schema.replace(crosses=list(dict.fromkeys(crosses))).with_optional(settings.optional)


def _with_flags(
    given: Schema, source: Source, settings: TrainSettings, tasks: tuple[str, ...]
) -> Schema:
    known = [feature.name for feature in given.features]
    columns = list(source.sample().columns)
    labels = split_labels(settings.label, columns) or given.labels
    ignore = [as_spelled(name, known) for name in settings.ignore]
    chosen = [given[as_spelled(name, known)] for name in settings.features] or list(given.features)
    if added := [name for name in settings.add_features if name not in known]:
        group = settings.group or given.group
        kinds = given.replace(labels=labels).with_tasks(tasks).targets
        own = {target.name: target.task for target in kinds}
        named = settings.positive or [f"{one.name}:{one.positive}" for one in kinds if one.positive]
        inferred = Schema.infer(
            source, labels, features=added, group=group, task=own, positive=named
        )
        chosen += inferred.flattened().features
    if not settings.init_checkpoint:  # Then a column may have left the data since.
        require_columns(ignore, respelled(columns, ignore))
    chosen = list(with_join_keys([f for f in chosen if f.name not in ignore], source))
    schema = given.with_only(chosen).replace(
        labels=labels,
        weight=settings.weight or given.weight,
        group=settings.group or given.group,
    )
    schema = schema.with_tasks(tasks) if tasks else schema
    if settings.positive:
        with within(source.name):
            targets = with_positives(schema.label_targets, settings.positive, source)
        schema = schema.replace(targets=targets)
    return with_shared_tables(measure(schema, source), source)


def report_sharing(schema: Schema, source: Source, settings: TrainSettings) -> None:
    if len(schema.layouts) > 1 and (window := source.first_window(schema)):
        window = compress(window, schema)
        for table, layout in zip(window.tables[1:], schema.layouts[1:], strict=True):
            each = int(window.size) / max(int(table.num_rows), 1)
            log.info("A row of the shared table %r serves %.1f samples.", layout.name, each)
    has_lists = any(feature.is_list for feature in schema.features)  # Only they gain by it.
    if settings.group and has_lists and (grouping := find_grouping(schema, source)).is_scattered:
        given = settings.to_dict(defaults=False)
        flags = {"input": given["train"], "output": "shards"}
        flags |= {name: given[name] for name in _DATA_FLAGS if name in given}
        words = [f"--{k}={','.join(v) if isinstance(v, list) else v}" for k, v in flags.items()]
        log.info(
            "Little is shared: a run of one %s averages %.2f samples, and would average %.1f or "
            "more if the log were regrouped. To regroup it:\n  zoo data convert %s\n",
            *(settings.group, grouping.run, grouping.regrouped_run, shlex.join(words)),
        )
