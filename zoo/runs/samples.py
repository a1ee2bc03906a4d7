"""A run on labelled samples: some epochs over files, or `--follow`."""

import logging
import time
from collections.abc import Callable
from pathlib import Path

import tf_keras as keras

from zoo.artifacts.checkpoint import open_checkpoint
from zoo.artifacts.model_dir import ModelDir
from zoo.core.errors import InputError
from zoo.core.remote import is_remote
from zoo.core.settings import Json
from zoo.data.options import join_pairs
from zoo.data.schema import Schema
from zoo.data.source import Source
from zoo.data.units import Order
from zoo.models.arguments import Labelled
from zoo.models.base import Model
from zoo.models.epochs import PATIENCE, choose_epochs
from zoo.models.evaluation import Evaluation
from zoo.models.pretrained import with_vector_widths
from zoo.models.training import Training, prepare_optimizer
from zoo.runs.checkpoints import KeepCheckpoints
from zoo.runs.follow import FollowedFolders, arrivals_of, wait_for_file
from zoo.runs.follow_topic import FollowedTopic, Subscription
from zoo.runs.history import KeepHistory
from zoo.runs.publishing import KeepPublishing
from zoo.runs.record import finish, make_request, newest_defaults
from zoo.runs.run import Recipe, stored_arguments
from zoo.runs.run_files import RunFiles, fingerprint
from zoo.runs.schemas import first_schema, report_sharing
from zoo.runs.settings import TrainSettings
from zoo.solvers.adapting import adapted_schema, with_adaptations
from zoo.solvers.batches import Samples
from zoo.solvers.settings import CoreSettings, ModelSettings

log = logging.getLogger(__name__)


class OnSamples(Recipe):
    settings: TrainSettings
    model_settings: CoreSettings

    def __init__(
        self,
        kind: type[Model],
        model_settings: CoreSettings,
        settings: TrainSettings,
        schema: Schema | None,
        report: Callable[[Json], None],
    ) -> None:
        """With `follow`, `report` gets each file's metrics."""
        self._kind, self._given, self._report = kind, schema, report
        self.run, self.settings = ModelDir(settings.model_dir), settings
        self.model_settings = model_settings
        self.history = KeepHistory(self.run, settings.valid, follows=settings.follow)
        self._publishing = KeepPublishing(settings, self.history)
        self.patience = None if settings.follow else settings.patience or kind.task_class.patience
        given = {"schema": schema and schema.to_dict(), "valid": fingerprint(settings.valid)}
        self.request = make_request(kind, model_settings, settings, **given)
        if settings.patience == kind.task_class.patience and settings.epochs:  # It is the default.
            del self.request["patience"]
        vectors = [feature.init_from for feature in schema.features] if schema else []
        fixed = () if settings.follow else (*settings.train, *join_pairs(settings.join).values())
        data = [*fixed, *settings.valid]
        self.files = RunFiles(self.run, data, vectors)

    def open_data(self) -> None:
        settings, is_new = self.settings, not self.run.steps()
        source: Source | None = None
        if settings.topic:
            self._subscription = Subscription(settings, self.run)
            source = self._subscription.reader.first if is_new else None
        elif is_new or not settings.follow:
            source = _first_data(settings)
        valid = settings.data_in(settings.valid, settings.format) if settings.valid else None
        self.source, self.valid = (
            self._kind.task_class.open_labelled(one) if one else None for one in (source, valid)
        )
        if self.source and is_new:
            start = open_checkpoint(settings.init_checkpoint) if settings.init_checkpoint else None
            schema = first_schema(self.source, settings, self._given, start, self.model_settings)
            self._schema = with_vector_widths(
                self._kind.checked_schema(schema, self.model_settings)
            )
        else:
            self._schema = Schema.from_dict(self.run.read()["schema"])
        if self.source:
            self.source.units(self._schema, Order(), self._schema.texts)
        if self.valid:
            self.valid.units(
                self._schema.replace(weight=None, group=None), Order(), self._schema.texts
            )

    def make_model(self, device: str) -> Model:
        chosen = self.model_settings.to_dict()
        if "defaults_version" in chosen and self.run.steps():
            then = newest_defaults(self.run.read())
            chosen["defaults_version"] = min(chosen["defaults_version"], then)
        chosen |= stored_arguments(self._kind, self.run, self.settings.init_checkpoint)
        model = self._model = self._kind(self._schema, device=device, **chosen)
        model.compile_by_default()
        prepare_optimizer(model)
        if self.settings.follow:
            model.solver.require_steps("--follow")
        return model

    def begin(self, is_new: bool) -> None:
        source, settings = self.source, self.settings
        if is_new and source:
            self._start(source)
        if tables := join_pairs(settings.join):
            places = (one if is_remote(one) else Path(one).absolute() for one in tables.values())
            self.run.update(join=[f"{key}={one}" for key, one in zip(tables, places, strict=True)])
        record = self.run.read()
        if self.patience and not settings.patience and record.get("tries_epochs"):
            self.patience = max(self.patience, PATIENCE)

    def _start(self, source: Source) -> None:
        model, schema, settings = self._model, self._schema, self.settings
        if not settings.init_checkpoint:
            model.use_schema(adapted_schema(model.schema, source, model.solver.adapts))
            schema = with_adaptations(schema, model.schema)
        log.info("%s\n", model.schema)
        if model.settings.compress:
            report_sharing(model.schema, source, settings)
        if settings.init_checkpoint:
            model.warm_start(settings.init_checkpoint, source)
        samples = model.samples_of(Labelled(source), settings.batch_size)
        samples = samples._replace(batch_size=samples.batch_size * model.executor.replicas)
        schema.save(self.run.schema_path)
        self.run.update(
            request=self.request,
            schema=schema.to_dict(),
            batch_size=samples.batch_size,
            defaults_version=ModelSettings.defaults_version,
            **self._epochs(samples),
        )
        log.info(
            "The schema is saved in %s; edit a copy and pass it as --config.", self.run.schema_path
        )

    def _epochs(self, samples: Samples) -> Json:
        """With validation data, the run itself finds its best epoch."""
        model, settings, size = self._model, self.settings, samples.source.estimate_samples()
        if settings.epochs or settings.follow:
            return {"epochs": settings.epochs, "tries_epochs": False}
        if most := self.valid and model.solver.epochs_to_try(size):
            return {"epochs": most, "tries_epochs": True}
        if model.executor.cluster:
            return {"epochs": model.solver.default_epochs(size), "tries_epochs": False}
        chosen = choose_epochs(model, samples, None, settings.shuffle)
        return {"epochs": chosen, "tries_epochs": False}

    def fit(self, keeper: KeepCheckpoints, callbacks: list[keras.callbacks.Callback]) -> Json:
        model, run, settings, publishing = self._model, self.run, self.settings, self._publishing
        callbacks, batch_size = [*callbacks, publishing], run.read()["batch_size"]
        validate = Evaluation(model, Labelled(self.valid)).checked() if self.valid else None
        if settings.follow:
            parts = model, settings, batch_size, keeper, publishing, self._report
            stream = (
                FollowedTopic(self._subscription, *parts)
                if settings.topic
                else FollowedFolders(*parts)
            )
            with stream.saving():
                Training(model, stream, validate, settings.shuffle).run(
                    callbacks, 0, resumed=keeper.resumed
                )
            publishing.publish()
            self.history.save()
            run.update(idle_since=time.time())
            return {"model_dir": str(run.path), "step": model.steps, **stream.totals}
        assert self.source
        samples = model.samples_of(Labelled(self.source), batch_size)
        training = model.training_on(samples, run.read().get("epochs", settings.epochs))
        training.validate, training.shuffle = validate, settings.shuffle
        training.run(callbacks, "auto", resumed=keeper.resumed)
        if settings.publish and run.chosen_checkpoint() != run.checkpoint(model.steps):
            model.load_weights(run.path)
        publishing.publish()
        return finish(run, model.steps)


def _first_data(settings: TrainSettings) -> Source:
    if not settings.follow:
        return settings.data_in(settings.train, settings.format).open()
    arrivals = arrivals_of(settings, {})
    for output in filter(None, (settings.model_dir, settings.publish)):
        if any(
            Path(output).resolve().is_relative_to(Path(one).resolve()) for one in settings.train
        ):
            raise InputError(f"{output} is inside a folder that is followed; name another place")
    log.info("Following %s", ", ".join(settings.train))
    if not (name := wait_for_file(arrivals, settings.idle_seconds)):
        raise InputError(f"no whole file has arrived in {', '.join(settings.train)}")
    return settings.data_in([arrivals.path(name)], settings.format).open()
