"""Skip-gram (Mikolov et al., 2013), which on typed walks is metapath2vec (Dong et al., 2017).

A token's vector learns to tell the tokens near it from noise, by negative sampling or by
noise-contrastive estimation (Mnih and Kavukcuoglu, 2013).
"""

import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tf_keras as keras

from zoo.artifacts.checkpoint import Checkpoint
from zoo.data.corpus import Corpus
from zoo.data.feature import Feature
from zoo.data.schema import Schema
from zoo.data.sentences import open_corpus
from zoo.embedding.embedder import Embedder
from zoo.errors import InputError
from zoo.files import PathLike
from zoo.loop.loops import fit_loop
from zoo.loop.progress import Progress
from zoo.models.rows import BLOCKS_PER_WORKER
from zoo.models.settings import SkipGramSettings
from zoo.models.token_vectors import TokenVectors
from zoo.ops.ids import WORD_RULE
from zoo.skipgram.blocks import Block, BlockReader
from zoo.skipgram.dispatch import BlockDispatcher
from zoo.skipgram.learning import TOKEN, Learner, row_parts
from zoo.skipgram.lexicon import Lexicon, read_lexicon, types_of
from zoo.skipgram.noise import Sampling
from zoo.skipgram.watching import Watch

EPOCHS, BLOCK_TOKENS = 5, 1 << 20


class SkipGram(TokenVectors):
    """`SkipGram(embed_size=64, loss="nce")`; the settings are `zoo skipgram`'s flags."""

    Settings = SkipGramSettings
    sample_name = "tokens"

    def __init__(self, **settings: Any) -> None:
        super().__init__()
        chosen = self.settings = self.Settings.from_dict(settings)
        pair = Feature(TOKEN), Feature("context", vocabulary=TOKEN)
        self.schema = Schema(pair, id_rule=WORD_RULE)
        self.embedder = Embedder(self.schema, chosen.embed_size, row_parts, chosen.seed, chosen)
        self.lexicon = Lexicon.from_arrays()
        self.compile()

    def compile(self, optimizer: Any = None, loss: Any = None) -> None:
        if optimizer is not None or loss is not None:
            raise InputError("SkipGram needs no `compile`; `loss` and `learning_rate` are settings")
        # It has no weights to train, and holds the rate where Keras's callbacks look for it.
        super().compile(keras.optimizers.legacy.SGD(self.settings.learning_rate))

    def fit(
        self,
        x: Any,
        *,
        batch_size: int | None = None,
        epochs: int | None = None,
        verbose: int | str = "auto",
        callbacks: Sequence[keras.callbacks.Callback] | None = None,
        shuffle: bool = True,
        initial_epoch: int = 0,
        vocabulary: PathLike | None = None,
    ) -> keras.callbacks.History:
        """`x` is lists of tokens, or names files of text or indexed corpora.

        The learning rate falls to almost 0 over the `epochs`, 5 by default. A batch is only a block
        of work, in tokens. Another `fit` goes on from these vectors, and adds the new tokens.
        """
        epochs = EPOCHS if epochs is None else epochs
        if batch_size is not None and batch_size < 1:
            raise InputError(f"batch_size must be at least 1, got {batch_size}")
        with tempfile.TemporaryDirectory(prefix="zoo-corpus-") as scratch:
            corpus = open_corpus(x, Path(scratch, "corpus"), vocabulary)
            reader, learner, watch = self._prepare(
                corpus, epochs, batch_size or self.default_batch_size(corpus.size)
            )

            def step(block: Block) -> dict[str, Any]:
                return learner.step(block, self.optimizer.learning_rate)

            if self.cluster:
                reader = BlockDispatcher(
                    self.cluster, reader, learner, self.embedder.steps, self.settings.learning_rate
                )
            progress = [Progress(within_epochs=verbose != 2)] if verbose else []
            listed = [watch, *self.keeping_rows(callbacks), *progress]
            try:
                fit_loop(
                    self,
                    reader,
                    dict if self.cluster else step,
                    self._hooks(listed, epochs=epochs, steps=None, add_history=True),
                    lambda epoch: {},
                    epochs=range(initial_epoch, epochs),
                    steps_per_epoch=None,
                    shuffle=shuffle,
                )
            finally:
                self.fit_state = None
        return self.history

    def default_batch_size(self, tokens: int) -> int:
        blocks = BLOCKS_PER_WORKER * (self.num_workers - 1)
        return min(tokens // blocks + 1, BLOCK_TOKENS) if blocks else BLOCK_TOKENS

    def _prepare(self, corpus: Corpus, epochs: int, block: int) -> tuple[Any, Learner, Watch]:
        chosen = self.settings
        found, token_of = read_lexicon(corpus, self.lexicon, chosen.lowercase, chosen.min_count)
        sampling = Sampling(found, chosen)
        reader = BlockReader(corpus, token_of, sampling, chosen, block)
        learner = Learner(self.embedder, found.ids, sampling, chosen, epochs, self.num_workers)
        share = found.counts.sum() / (found.counts.sum() + self.lexicon.counts.sum())
        learner.make_rows(self.lexicon.find(found.ids) < 0, share)
        self.lexicon += found
        pairs = reader.held_out_pairs()
        types = types_of(found.tokens[pairs.reshape(-1)]).codes.astype(np.int64)
        kinds = types[::2] * len(types) + types[1::2]
        return reader, learner, Watch(learner.keys, sampling, pairs, kinds, chosen)

    def reported(self, logs: Mapping[str, float]) -> dict[str, float]:
        return {"tokens": len(self.lexicon)} | {n: logs[n] for n in ("loss", "pair_auc", "moved")}

    def own_arrays(self) -> Mapping[str, np.ndarray]:
        return self.lexicon.to_arrays()

    def restore_own(self, checkpoint: Checkpoint) -> None:
        self.lexicon = Lexicon.from_arrays(checkpoint.dense("own/"))

    def check_stored(self, checkpoint: Checkpoint) -> None:
        stored = checkpoint.about["settings"]
        for name in ("lowercase", "loss"):
            if (
                checkpoint.about["model"] == "SkipGram"
                and stored[name] != vars(self.settings)[name]
            ):
                raise InputError(f"{checkpoint.path} was trained with {name}={stored[name]}")

    @classmethod
    def from_schema(cls, schema: Schema, device: str = "auto", **settings: Any) -> "SkipGram":
        return cls(**settings)
