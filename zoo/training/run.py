"""`train`: starts the run in a `model_dir`, or resumes it."""

import contextlib
import logging
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from zoo.artifacts.checkpoint import open_checkpoint
from zoo.artifacts.model_dir import ModelDir
from zoo.cluster.members import coordinating
from zoo.cluster.roles import Role
from zoo.data.schema import Schema
from zoo.data.source import Source
from zoo.data.units import Order
from zoo.embedding.sharding import on_servers
from zoo.errors import InputError
from zoo.models.adapting import adapted_schema, with_adaptations
from zoo.models.base import Model
from zoo.models.settings import CoreSettings
from zoo.training.arrivals import Arrivals
from zoo.training.checkpoints import KeepCheckpoints
from zoo.training.follow import follow, wait_for_file
from zoo.training.history import KeepHistory
from zoo.training.publishing import KeepPublishing
from zoo.training.record import finish, finished_summary, make_request
from zoo.training.run_files import RunFiles, fingerprint
from zoo.training.schemas import first_schema, report_sharing
from zoo.training.settings import TrainSettings

log = logging.getLogger(__name__)


def train(
    model_class: type[Model],
    model_settings: CoreSettings,
    settings: TrainSettings,
    given_schema: Schema | None,
    report: Callable[[dict[str, Any]], None],
    role: Role | None = None,
) -> dict[str, Any]:
    """Returns a summary of the run. With `follow`, `report` gets each file's metrics."""
    run = ModelDir(settings.model_dir)
    history = KeepHistory(run, settings.valid, follows=settings.follow)
    publishing = KeepPublishing(settings, history)
    given = {
        "schema": given_schema and given_schema.to_dict(),
        "valid": fingerprint(settings.valid),
    }
    request = make_request(model_class, model_settings, settings, **given)
    if settings.epochs == 1 and model_class.default_epochs is Model.default_epochs:
        del request["epochs"]
    if settings.patience == model_class.patience:
        del request["patience"]
    vectors = [feature.init_from for feature in given_schema.features] if given_schema else []
    files = RunFiles(run, [*(() if settings.follow else settings.train), *settings.valid], vectors)
    with contextlib.ExitStack() as stack:
        if had_run := run.has_run:  # A new folder is made only once the data has been checked.
            stack.enter_context(run.locked())
        if summary := finished_summary(run, request, type(model_settings), files):
            if settings.publish:
                log.info("To publish it, use `export --publish=FOLDER`.")
            return summary
        cluster = stack.enter_context(coordinating(role, run))
        if cluster:
            cluster.connect(settings.device)
        is_new = not run.steps()
        source = _first_data(settings) if is_new or not settings.follow else None
        valid = settings.data_in(settings.valid, settings.format).open() if settings.valid else None
        source, valid = (one and model_class.open_labelled(one) for one in (source, valid))
        if source and is_new:
            start = open_checkpoint(settings.init_checkpoint) if settings.init_checkpoint else None
            schema = first_schema(source, settings, given_schema, start, model_settings.time)
            schema = schema.replace(graded=model_class.graded)
        else:
            schema = Schema.from_dict(run.read()["schema"])
        if source:
            source.units(schema, Order(), ())
        if valid:
            valid.units(schema.replace(weight=None, group=None), Order(), ())
        with on_servers(cluster.servers if cluster else ()):
            device = "cpu" if cluster else settings.device
            model = model_class(schema, device=device, **model_settings.to_dict())
            model.cluster = cluster
            model.compile_by_default()
            model.prepare_optimizer()
        if settings.follow and getattr(model, "full_batch", None):
            raise InputError("--follow needs a solver that updates for each sample, such as ftrl")
        if not had_run:
            stack.enter_context(run.locked())
            if run.has_run:
                raise InputError(f"another process has begun a run in {run.path}")
        if source and is_new:
            _begin(run, model, schema, source, settings, request)

        keeper = KeepCheckpoints(
            run,
            settings,
            history,
            settings.patience or model.patience,
            by_epoch=not settings.follow,
        )
        batch_size = run.read()["batch_size"]
        with files.recorded(), keeper.watching() as callbacks:
            if settings.follow:
                summary = follow(
                    model, settings, batch_size, valid, [*callbacks, publishing], report
                )
                publishing.publish()
                history.save()
                run.update(idle_since=time.time())
                return {"model_dir": str(run.path), **summary}
            model.fit(
                source,
                batch_size=batch_size,
                epochs=settings.epochs,
                validation_data=valid,
                shuffle=settings.shuffle,
                callbacks=[*callbacks, publishing],
            )
        if settings.publish and run.chosen_checkpoint() != run.checkpoint(model.steps):
            model.load_weights(run.path)
        publishing.publish()
        return finish(run, model.steps)


def _first_data(settings: TrainSettings) -> Source:
    if not settings.follow:
        return settings.data_in(settings.train, settings.format).open()
    arrivals = Arrivals(settings.train, settings.format, settings.settle_seconds, {})
    for output in filter(None, (settings.model_dir, settings.publish)):
        if any(
            Path(output).resolve().is_relative_to(Path(one).resolve()) for one in settings.train
        ):
            raise InputError(f"{output} is inside a folder that is followed; name another place")
    log.info("Following %s", ", ".join(settings.train))
    if not (name := wait_for_file(arrivals, settings.idle_seconds)):
        raise InputError(f"no whole file has arrived in {', '.join(settings.train)}")
    return settings.data_in([arrivals.path(name)], settings.format).open()


def _begin(
    run: ModelDir,
    model: Model,
    schema: Schema,
    source: Source,
    settings: TrainSettings,
    request: dict[str, Any],
) -> None:
    if not settings.init_checkpoint:
        model.use_schema(adapted_schema(model, source))
        schema = with_adaptations(schema, model.schema)
    log.info("%s\n", model.schema)
    if model.settings.compress:
        report_sharing(model.schema, source, settings)
    if settings.init_checkpoint:
        model.warm_start(settings.init_checkpoint, source)
    batch_size = settings.batch_size or model.default_batch_size(source.estimate_samples())
    schema.save(run.schema_path)
    run.update(request=request, schema=schema.to_dict(), batch_size=batch_size)
    log.info("The schema is saved in %s; edit a copy and pass it as --config.", run.schema_path)
