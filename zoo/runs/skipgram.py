"""A run of skip-gram: encodes the text into the `model_dir`, once, and trains on that."""

import logging

import tf_keras as keras

from zoo.artifacts.model_dir import ModelDir
from zoo.core.encoding import text_encoding
from zoo.core.settings import Json
from zoo.data.corpus.indexed import Corpus
from zoo.data.corpus.sentences import open_corpus
from zoo.engine.streams import Epochs
from zoo.models.skipgram import SkipGram
from zoo.models.training import Training
from zoo.runs.checkpoints import KeepCheckpoints
from zoo.runs.history import KeepHistory
from zoo.runs.record import finish, make_request
from zoo.runs.run import Recipe
from zoo.runs.run_files import RunFiles
from zoo.runs.settings import CorpusSettings
from zoo.solvers.settings import SkipGramSettings
from zoo.solvers.skipgram.solver import BLOCK_TOKENS, Text, default_block

log = logging.getLogger(__name__)


class OnText(Recipe):
    settings: CorpusSettings

    def __init__(self, model_settings: SkipGramSettings, settings: CorpusSettings) -> None:
        self.run, self.settings = ModelDir(settings.model_dir), settings
        self.model_settings = model_settings
        self.history = KeepHistory(self.run)
        self.request = make_request(SkipGram, model_settings, settings)
        self.files = RunFiles(
            self.run, settings.train, [settings.vocabulary, model_settings.noise_file]
        )

    def make_model(self, device: str) -> SkipGram:
        self._model = SkipGram(**self.model_settings.to_dict())
        if self.settings.init_checkpoint and not self.run.steps():
            self._model.load_weights(self.settings.init_checkpoint)
        return self._model

    def begin(self, is_new: bool) -> None:
        settings, encoded = self.settings, self.run.path / "corpus.idx"
        text = settings.train if is_new or not encoded.exists() else Corpus(encoded)
        with text_encoding(settings.encoding):
            self._corpus = open_corpus(text, encoded, settings.vocabulary)
        log.info("%s holds %s tokens.", self._corpus.index, f"{self._corpus.size:,}")
        if is_new:
            usual = default_block(self._corpus.size, self._model.executor.workers)
            self.run.update(request=self.request, batch_size=settings.batch_size or usual)

    def fit(self, keeper: KeepCheckpoints, callbacks: list[keras.callbacks.Callback]) -> Json:
        chosen = self.settings
        block = self.run.read().get("batch_size", chosen.batch_size or BLOCK_TOKENS)
        stream = Epochs(Text(self._corpus, block, chosen.epochs), chosen.epochs)
        Training(self._model, stream, shuffle=chosen.shuffle).run(
            callbacks, "auto", resumed=keeper.resumed
        )
        return finish(self.run, self._model.steps)
