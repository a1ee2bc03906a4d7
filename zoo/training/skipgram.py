"""`zoo skipgram train`: encodes the text into the `model_dir`, once, and trains on that."""

import logging
from typing import Any

from zoo.artifacts.checkpoint import open_checkpoint
from zoo.artifacts.model_dir import ModelDir
from zoo.cluster.members import coordinating
from zoo.cluster.roles import Role
from zoo.data.corpus import Corpus
from zoo.data.sentences import open_corpus
from zoo.embedding.sharding import on_servers
from zoo.models.settings import SkipGramSettings
from zoo.models.skipgram import BLOCK_TOKENS, SkipGram
from zoo.training.checkpoints import KeepCheckpoints
from zoo.training.history import KeepHistory
from zoo.training.record import finish, finished_summary, make_request
from zoo.training.run_files import RunFiles
from zoo.training.settings import CorpusSettings

log = logging.getLogger(__name__)


def train_skipgram(
    model_settings: SkipGramSettings, settings: CorpusSettings, role: Role | None = None
) -> dict[str, Any]:
    run = ModelDir(settings.model_dir)
    history = KeepHistory(run)
    request = make_request(SkipGram, model_settings, settings)
    files = RunFiles(run, settings.train, [settings.vocabulary, model_settings.noise_file])
    if summary := finished_summary(run, request, SkipGramSettings, files):
        return summary
    with coordinating(role, run) as cluster:
        if cluster:
            cluster.connect()
        with on_servers(cluster.servers if cluster else ()):
            model, encoded = SkipGram(**model_settings.to_dict()), run.path / "corpus.idx"
        model.cluster = cluster
        if settings.init_checkpoint and run.steps():
            model.restore_own(open_checkpoint(run.path))
        elif settings.init_checkpoint:
            model.load_weights(settings.init_checkpoint)
        with run.locked():
            if run.steps() and encoded.exists():
                corpus = Corpus(encoded)
            else:
                corpus = open_corpus(settings.train, encoded, settings.vocabulary)
            log.info("%s holds %s tokens.", corpus.index, f"{corpus.size:,}")
            if not run.steps():
                run.update(
                    request=request,
                    batch_size=settings.batch_size or model.default_batch_size(corpus.size),
                )
            keeper = KeepCheckpoints(run, settings, history)
            with files.recorded(), keeper.watching() as callbacks:
                model.fit(
                    corpus,
                    batch_size=run.read().get("batch_size", settings.batch_size or BLOCK_TOKENS),
                    epochs=settings.epochs,
                    shuffle=settings.shuffle,
                    callbacks=callbacks,
                )
            return finish(run, model.steps)
