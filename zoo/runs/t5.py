"""A run of T5: encodes the text into the `model_dir`, once, and trains on that."""

import logging

import tf_keras as keras

from zoo.artifacts.model_dir import ModelDir
from zoo.core.settings import Json
from zoo.data.inputs import Files
from zoo.models.arguments import Labelled
from zoo.models.evaluation import Evaluation
from zoo.models.settings import T5Settings
from zoo.models.t5 import T5
from zoo.models.training import prepare_optimizer
from zoo.runs.checkpoints import KeepCheckpoints
from zoo.runs.history import KeepHistory
from zoo.runs.record import finish, make_request
from zoo.runs.run import Recipe, stored_arguments
from zoo.runs.run_files import RunFiles, fingerprint
from zoo.runs.settings import PretrainingSettings

log = logging.getLogger(__name__)


class OnCorpus(Recipe):
    settings: PretrainingSettings
    patience = 3

    def __init__(self, model_settings: T5Settings, settings: PretrainingSettings) -> None:
        self.run, self.settings = ModelDir(settings.model_dir), settings
        self.model_settings = model_settings
        self.history = KeepHistory(self.run, settings.valid)
        self.request = make_request(T5, model_settings, settings, valid=fingerprint(settings.valid))
        self.files = RunFiles(self.run, [*settings.train, *settings.valid])

    def _files(self, paths: tuple[str, ...]) -> Files:
        return Files(paths, encoding=self.settings.encoding)

    def make_model(self, device: str) -> T5:
        start = self.settings.init_checkpoint
        chosen = self.model_settings.to_dict() | stored_arguments(T5, self.run, start)
        model = self._model = T5(self._files(self.settings.train), device=device, **chosen)
        if start and not self.run.steps():
            model.warm_start(start)
        model.compile_by_default()
        prepare_optimizer(model)
        return model

    def begin(self, is_new: bool) -> None:
        model, settings, encoded = self._model, self.settings, self.run.path / "corpus.idx"
        is_ours = not is_new and self.run.read().get("has_corpus") and encoded.exists()
        source = model.open_corpus(encoded if is_ours else self._files(settings.train), encoded)
        log.info("%s holds %s pieces.", source.corpus.index, f"{source.corpus.size:,}")
        self._valid = model.open_corpus(self._files(settings.valid)) if settings.valid else None
        size = settings.batch_size if is_new else self.run.read()["batch_size"]
        self._samples = model.samples_of(Labelled(source), size)
        if is_new:
            size = self._samples.batch_size * model.executor.replicas
            self._samples = self._samples._replace(batch_size=size)
            self.run.update(
                request=self.request,
                batch_size=self._samples.batch_size,
                has_corpus=source.corpus.index == encoded,
            )

    def fit(self, keeper: KeepCheckpoints, callbacks: list[keras.callbacks.Callback]) -> Json:
        training = self._model.training_on(self._samples, self.settings.epochs)
        training.validate = Evaluation(self._model, Labelled(self._valid)) if self._valid else None
        training.shuffle = self.settings.shuffle
        training.run(callbacks, "auto", resumed=keeper.resumed)
        return finish(self.run, self._model.steps)
