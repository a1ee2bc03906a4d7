"""`train`: starts the run in a `model_dir`, or resumes it."""

import logging
import shlex
from typing import Any

from zoo.artifacts.model_dir import ModelDir
from zoo.data.formats import Files
from zoo.data.grouping import find_grouping, with_shared_tables
from zoo.data.numbers import measure_numbers
from zoo.data.schema import Schema
from zoo.data.sharing import compress
from zoo.data.source import Source, require_columns
from zoo.data.units import Order
from zoo.models.base import Model
from zoo.models.settings import CoreSettings
from zoo.training.checkpoints import KeepCheckpoints
from zoo.training.record import fingerprint, finish, finished_summary, make_request
from zoo.training.settings import TrainSettings

log = logging.getLogger(__name__)
_DATA_FLAGS = ("format", "label", "features", "ignore", "weight", "group")


def train(
    model_class: type[Model],
    model_settings: CoreSettings,
    settings: TrainSettings,
    given_schema: Schema | None,
) -> dict[str, Any]:
    """Returns a summary of the finished run."""
    run = ModelDir(settings.model_dir)
    given = {
        "schema": given_schema and given_schema.to_dict(),
        "valid": fingerprint(settings.valid),
    }
    request = make_request(model_class, model_settings, settings, **given)
    if settings.epochs == 1 and model_class.default_epochs is Model.default_epochs:
        del request["epochs"]
    if summary := finished_summary(run, request):
        return summary

    source = Files(settings.train, settings.format).open()
    valid = Files(settings.valid, settings.format).open() if settings.valid else None
    if run.steps():
        schema = Schema.from_dict(run.read()["schema"])
    else:
        schema = _schema(source, settings, given_schema)
        schema = schema.replace(
            crosses=[*schema.crosses, *settings.crosses], graded=model_class.graded
        )
    for data in filter(None, (source, valid)):
        data.units(schema, Order(), ())  # Checks the columns before anything is written.
    model = model_class(schema, device=settings.device, **model_settings.to_dict())
    model.build_weights()
    if run.steps():
        batch_size = run.read()["batch_size"]
    else:
        batch_size = settings.batch_size or model.default_batch_size(source.estimate_samples())
        log.info("%s\n", model.schema)
        if model_settings.compress:
            _report_sharing(model.schema, source, settings)

    with run.locked():
        if not run.steps():
            schema.save(run.schema_path)
            run.update(request=request, schema=schema.to_dict(), batch_size=batch_size)
            log.info(
                "The schema is saved in %s; edit a copy and pass it as --config.", run.schema_path
            )
        model.fit(
            source,
            batch_size=batch_size,
            epochs=settings.epochs,
            validation_data=valid,
            shuffle=settings.shuffle,
            callbacks=[KeepCheckpoints(run, settings, settings.patience)],
        )
        return finish(run, model.steps)


def _schema(source: Source, settings: TrainSettings, given: Schema | None) -> Schema:
    if given is None:
        return Schema.infer(
            source,
            settings.label,
            features=settings.features,
            ignore=settings.ignore,
            weight=settings.weight,
            group=settings.group,
        )
    chosen = [given[name] for name in settings.features] or given.features
    require_columns(settings.ignore, list(source.sample().columns))
    schema = given.with_only([f for f in chosen if f.name not in settings.ignore]).replace(
        labels=[settings.label] if settings.label else given.labels,
        weight=settings.weight or given.weight,
        group=settings.group or given.group,
    )
    return with_shared_tables(measure_numbers(schema, source), source)


def _report_sharing(schema: Schema, source: Source, settings: TrainSettings) -> None:
    if len(schema.layouts) > 1 and (window := source.first_window(schema)):
        window = compress(window, schema)
        for table, layout in zip(window.tables[1:], schema.layouts[1:], strict=True):
            each = int(window.size) / max(int(table.num_rows), 1)
            log.info("A row of the shared table %r serves %.1f samples.", layout.name, each)
    if settings.group and (grouping := find_grouping(schema, source)).is_scattered:
        given = settings.to_dict(defaults=False)
        flags = {"input": given["train"], "output": "shards"}
        flags |= {name: given[name] for name in _DATA_FLAGS if name in given}
        words = [f"--{k}={','.join(v) if isinstance(v, list) else v}" for k, v in flags.items()]
        log.info(
            "Little is shared: a run of one %s averages %.2f samples, and would average %.1f or "
            "more if the log were regrouped. To regroup it:\n  zoo data convert %s\n",
            *(settings.group, grouping.run, grouping.regrouped_run, shlex.join(words)),
        )
