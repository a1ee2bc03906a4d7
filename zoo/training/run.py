"""`train`: starts the run in a `model_dir`, or resumes it."""

import hashlib
import json
import logging
import shlex
from collections.abc import Sequence
from typing import Any

from zoo.artifacts.model_dir import ModelDir
from zoo.data.formats import Files
from zoo.data.grouping import find_grouping, with_shared_tables
from zoo.data.numbers import measure_numbers
from zoo.data.schema import Schema
from zoo.data.sharing import compress
from zoo.data.source import Source, require_columns
from zoo.data.units import Order
from zoo.errors import InputError
from zoo.files import find_files
from zoo.models.base import Model
from zoo.models.settings import CoreSettings
from zoo.training.checkpoints import KeepCheckpoints
from zoo.training.settings import ProcessSettings, TrainSettings

log = logging.getLogger(__name__)
_SAMPLED_BYTES = 1 << 16
_DATA_FLAGS = ("format", "label", "features", "ignore", "weight", "group")


def train(
    model_class: type[Model],
    model_settings: CoreSettings,
    settings: TrainSettings,
    given_schema: Schema | None,
) -> dict[str, Any]:
    """Returns a summary of the finished run."""
    run = ModelDir(settings.model_dir)
    request = _request(model_class, model_settings, settings, given_schema)
    if run.has_run:
        _require_same_run(run, request)
        if run.read().get("finished"):
            log.info("%s holds this run, finished; nothing to do", run.path)
            return run.read()["summary"]
    elif run.path.is_file() or run.steps():
        raise InputError(f"{run.path} is in use for something else; name a new --model_dir")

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
            callbacks=[KeepCheckpoints(run, settings)],
        )
        best = run.read().get("best") or {"step": model.steps}
        best |= run.read().get("figures", {})
        run.update(finished=True, summary={"model_dir": str(run.path), **best})
    return run.read()["summary"]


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


def _request(
    model_class: type[Model],
    model_settings: CoreSettings,
    settings: TrainSettings,
    schema: Schema | None,
) -> dict[str, Any]:
    """What makes a run this run. Defaults are left out, so that a new setting changes nothing."""
    request = model_settings.to_dict(defaults=False) | settings.to_dict(defaults=False)
    for name in (*ProcessSettings.names(), "checkpoint_steps", "checkpoint_seconds"):
        request.pop(name, None)
    if settings.epochs == 1 and model_class.default_epochs is Model.default_epochs:
        del request["epochs"]
    request |= {
        "model": model_class.__name__,
        "schema": schema.to_dict() if schema else None,
        "train": _fingerprint(settings.train),
        "valid": _fingerprint(settings.valid),
    }
    return json.loads(json.dumps(request))


def _fingerprint(patterns: Sequence[str]) -> str:
    """Of the files' sizes and ends: it survives a move, and costs little at any size."""
    digest = hashlib.blake2b(digest_size=16)
    for path in find_files(patterns) if patterns else []:
        size = path.stat().st_size
        with path.open("rb") as stream:
            digest.update(f"{size}:".encode() + stream.read(_SAMPLED_BYTES))
            stream.seek(max(size - _SAMPLED_BYTES, 0))
            digest.update(stream.read())
    return digest.hexdigest()


def _require_same_run(run: ModelDir, request: dict[str, Any]) -> None:
    if not run.steps():
        return  # It failed before its first checkpoint, so there is nothing to lose.
    record = run.read()
    earlier = record["request"]
    changed = [name for name in earlier | request if earlier.get(name) != request.get(name)]
    if run.schema_path.exists() and Schema.load(run.schema_path) != Schema.from_dict(
        record["schema"]
    ):
        changed.append(f"{run.schema_path.name} (edited)")
    if changed:
        raise InputError(
            f"{run.path} holds a different run; it differs in: {', '.join(changed)}. "
            "Name a new --model_dir"
        )
