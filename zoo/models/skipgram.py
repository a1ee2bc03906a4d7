"""Skip-gram (Mikolov et al., 2013), which on typed walks is metapath2vec (Dong et al., 2017).

A token's vector learns to tell the tokens near it from noise, by negative sampling or by
noise-contrastive estimation (Mnih and Kavukcuoglu, 2013).
"""

import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import tf_keras as keras

from zoo.artifacts.checkpoint import Checkpoint
from zoo.core.errors import InputError
from zoo.core.files import PathLike
from zoo.data.corpus.sentences import open_corpus
from zoo.data.feature import Feature
from zoo.data.schema import Schema
from zoo.embedding.embedder import Embedder
from zoo.engine.streams import Epochs
from zoo.models.token_vectors import TokenVectors
from zoo.models.training import Callbacks, Training
from zoo.ops.ids import WORD_RULE
from zoo.solvers.settings import SkipGramSettings
from zoo.solvers.skipgram.learning import TOKEN, row_parts
from zoo.solvers.skipgram.solver import SkipGramSolver, Text, default_block
from zoo.tasks.base import BaseTask
from zoo.vectors.lexicon import Lexicon

EPOCHS = 5


class SkipGram(TokenVectors):
    """Vectors of words or of a graph's nodes.

    Args:
        **settings: The model's flags, which `zoo skipgram train --help` lists.

    Example:
        model = SkipGram(embed_size=64)
        model.fit("sentences.txt")
        model.similar("king")
    """

    Settings = SkipGramSettings

    def __init__(self, **settings: Any) -> None:
        super().__init__()
        chosen = self.settings = self.Settings.from_dict(settings)
        pair = Feature(TOKEN), Feature("context", vocabulary=TOKEN)
        self.schema = Schema(pair, id_rule=WORD_RULE)
        self.embedder = Embedder(self.schema, chosen.embed_size, row_parts, chosen.seed, chosen)
        self.lexicon = Lexicon.from_arrays()
        self.task, self.solver = BaseTask(), SkipGramSolver(self)
        self.task.sample_name = "tokens"
        self.compile()

    def compile(self, optimizer: object = None, loss: object = None) -> None:
        if optimizer is not None or loss is not None:
            raise InputError("SkipGram needs no `compile`; `loss` and `learning_rate` are settings")
        # It has no weights to train, and holds the rate where Keras's callbacks look for it.
        super().compile(keras.optimizers.legacy.SGD(self.settings.learning_rate))

    def fit(
        self,
        x: object,
        *,
        batch_size: int | None = None,
        epochs: int | None = None,
        verbose: int | str = "auto",
        callbacks: Callbacks = None,
        shuffle: bool = True,
        initial_epoch: int = 0,
        vocabulary: PathLike | None = None,
    ) -> keras.callbacks.History:
        """Trains the vectors. Another `fit` goes on from them, and adds the new tokens.

        Args:
            x: Lists of tokens, or the names of text files or indexed corpora.
            batch_size: Tokens in a block of work. It changes only speed and memory.
            epochs: 5 by default. The learning rate falls to almost 0 over them.
            vocabulary: Of another tool's indexed corpus.
        """
        epochs = EPOCHS if epochs is None else epochs
        if batch_size is not None and batch_size < 1:
            raise InputError(f"batch_size must be at least 1, got {batch_size}")
        with tempfile.TemporaryDirectory(prefix="zoo-corpus-") as scratch:
            corpus = open_corpus(x, Path(scratch, "corpus"), vocabulary)
            block = batch_size or default_block(corpus.size, self.executor.workers)
            text = Text(corpus, block, epochs)
            training = Training(self, Epochs(text, epochs), shuffle=shuffle)
            return training.run(callbacks, verbose, initial_epoch)

    def own_arrays(self) -> Mapping[str, np.ndarray]:
        return self.lexicon.to_arrays()

    def restore(self, checkpoint: Checkpoint) -> None:
        stored = checkpoint.about["settings"]
        for name in ("lowercase", "loss") if checkpoint.about["model"] == "SkipGram" else ():
            if stored[name] != vars(self.settings)[name]:
                raise InputError(f"{checkpoint.path} was trained with {name}={stored[name]}")
        super().restore(checkpoint)
        self.lexicon = Lexicon.from_arrays(checkpoint.dense("own/"))

    @classmethod
    def from_schema(cls, schema: Schema, device: str = "auto", **settings: Any) -> "SkipGram":
        return cls(**settings)
