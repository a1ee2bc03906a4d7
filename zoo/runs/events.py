"""A run of a retrieval model, on an event log."""

import logging

import tf_keras as keras

from zoo.artifacts.checkpoint import open_checkpoint
from zoo.artifacts.model_dir import ModelDir
from zoo.core.errors import InputError, listed
from zoo.core.settings import Json
from zoo.data.events.inputs import Events
from zoo.data.inputs import open_source
from zoo.data.schema import Schema
from zoo.models.pretrained import read_projected_again
from zoo.models.retriever import Retriever
from zoo.models.training import prepare_optimizer
from zoo.runs.checkpoints import KeepCheckpoints
from zoo.runs.history import KeepHistory
from zoo.runs.record import finish, make_request
from zoo.runs.retrieval_settings import EventSettings
from zoo.runs.run import Recipe
from zoo.runs.run_files import RunFiles, fingerprint
from zoo.solvers.settings import RetrievalSettings

log = logging.getLogger(__name__)


class OnEvents(Recipe):
    settings: EventSettings

    def __init__(
        self,
        kind: type[Retriever],
        model_settings: RetrievalSettings,
        settings: EventSettings,
        schema: Schema | None,
    ) -> None:
        self._kind, self._given, self.model_settings = kind, schema, model_settings
        self.run, self.settings = ModelDir(settings.model_dir), settings
        self.history = KeepHistory(self.run)
        self.patience = settings.patience or kind.task_class.patience
        others = {name: getattr(settings, name) for name in ("valid", "users", "items")}
        prints = {name: fingerprint(files) for name, files in others.items()}
        given = schema and schema.to_dict()
        self.request = make_request(kind, model_settings, settings, schema=given, **prints)
        data = [*settings.train, *(one for files in others.values() for one in files)]
        self.files = RunFiles(self.run, data, [getattr(model_settings, "tree", None)])

    def open_data(self) -> None:
        chosen, schema = self.settings, self._given
        if self.run.steps():
            schema = Schema.from_dict(self.run.read()["schema"])
        elif chosen.init_checkpoint:
            schema = Schema.from_dict(open_checkpoint(chosen.init_checkpoint).about["schema"])
        self._events = chosen.events_in(chosen.train, schema, chosen.format, chosen.ignore)
        self._schema = self._completed(schema) if schema else self._events.schema

    def _completed(self, schema: Schema) -> Schema:
        """One from a config or a checkpoint, with what the flags say."""
        events = self._events
        if schema is self._given:
            kept = [feature for feature in schema.features if feature.name not in events.ignore]
            schema = schema.with_only(kept).replace(events=(events.user, events.item, events.time))
        elif used := {*events.ignore} & {*schema.columns}:
            raise InputError(f"--ignore: the checkpoint was trained with {min(used)!r}")
        known = [*schema.columns, *schema.events, *events.ignore]
        for source in (open_source(one) for one in (events.users, events.items) if one):
            if unused := [name for name in source.sample_of(known) if name and name not in known]:
                log.warning("warning: the schema lacks %s of %s", listed(unused), source.name)
        return schema

    def make_model(self, device: str) -> Retriever:
        chosen = self.settings
        model = self._model = self._kind(
            self._schema, device=device, **self.model_settings.to_dict()
        )
        prepare_optimizer(model)
        if chosen.init_checkpoint and not self.run.steps():
            model.load_weights(chosen.init_checkpoint)
            read_projected_again(model.embedder, model.schema)
            prepare_optimizer(model)
        return model

    def begin(self, is_new: bool) -> None:
        chosen, model, events = self.settings, self._model, self._events
        self._log, self._valid = model.open_log(events), None
        if chosen.valid:
            files = chosen.data_in(chosen.valid, chosen.format)
            self._valid = model.open_log(Events(files, events.user, events.item, events.time))
        if not is_new:
            return
        sizes = (f"{len(one):,}" for one in (self._log, self._log.users, self._log.items))
        log.info("%s\n\nThe log has %s events, of %s users and %s items.", model.schema, *sizes)
        if not chosen.valid:
            log.info("Each user's last event is held back, to choose the epoch.")
        model.schema.save(self.run.schema_path)
        self.run.update(
            request=self.request,
            schema=model.schema.to_dict(),
            epochs=chosen.epochs or model.task.default_epochs(len(self._log)),
            batch_size=chosen.batch_size or model.task.default_batch_size(len(self._log)),
        )

    def fit(self, keeper: KeepCheckpoints, callbacks: list[keras.callbacks.Callback]) -> Json:
        sizes = map(self.run.read().get, ("batch_size", "epochs"))
        training = self._model.training_on(self._log, self._valid, *sizes)
        training.shuffle = self.settings.shuffle
        training.run([*callbacks, training.validate], "auto", resumed=keeper.resumed)
        return finish(self.run, self._model.steps)
