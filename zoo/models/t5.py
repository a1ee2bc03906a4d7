"""T5's pretraining by span corruption (Raffel et al., 2020), from scratch or from a checkpoint.

text with sentinels for its masked spans ─ encoder ─┐
the spans so far ───────────────────────────────── decoder ─ the next piece
"""

import dataclasses
import tempfile
from pathlib import Path
from typing import Any

import pandas as pd
import tensorflow as tf

from zoo.core.encoding import text_encoding
from zoo.core.errors import InputError
from zoo.core.files import PathLike
from zoo.core.hub import Pretrained, find_tokenizer
from zoo.data.corpus import tokenized
from zoo.data.corpus.corruption import CorruptedSource, Corruption
from zoo.data.corpus.indexed import Corpus
from zoo.data.formats.tagged import TEXT
from zoo.data.inputs import Files
from zoo.data.pieces import BlankFiller
from zoo.data.schema import Schema
from zoo.data.targets import Tasks
from zoo.layers.encoders.t5 import KINDS, T5Network
from zoo.layers.features import Features
from zoo.models.encoding import EncoderModel
from zoo.models.settings import T5Settings
from zoo.solvers.settings import CoreSettings
from zoo.tasks.masked_spans import MaskedSpans

_SCHEMA = Schema((), texts=(TEXT,))


class T5(EncoderModel):
    """Learns to fill in the blanks of a text. It needs the extra `text`.

    Its data is text files, with a document or a sentence on each line, or an indexed corpus.

    Args:
        corpus: The data to take a tokenizer from, without a `tokenizer` or an `encoder`.
        device: Where the dense part runs: `auto`, `cpu` or `gpu`.
        **settings: The model's flags, which `zoo t5 train --help` lists.

    Example:
        model = T5("news.txt")
        model.fit("news.txt")
        model.predict(["Shares ___ on Monday."])
    """

    Settings = T5Settings
    pretrained: Pretrained
    tokenizer: BlankFiller

    def __init__(self, corpus: object = None, *, device: str = "auto", **settings: Any) -> None:
        stored, chosen = settings.pop("_pretrained", None), T5Settings.from_dict(settings)
        self.pretrained = stored or starting_point(chosen, corpus)
        super().__init__(_SCHEMA, device=device, **settings)
        dropout = {} if chosen.dropout is None else {"dropout_rate": chosen.dropout}
        self.encoder = T5Network(self.pretrained.config | dropout)
        self.tokenizer = BlankFiller(self.pretrained.tokenizer, self.schema)

    @classmethod
    def from_schema(cls, schema: Schema, **arguments: Any) -> "T5":
        return cls(**arguments)

    @classmethod
    def checked_schema(cls, schema: Schema, settings: CoreSettings, tasks: Tasks = None) -> Schema:
        return schema

    def usual_epochs(self, samples: int | None) -> int:
        return 1

    def make_task(self) -> MaskedSpans:
        return MaskedSpans(self.schema, self.encoder, self.tokenizer, self.open_corpus)

    def open_corpus(self, data: Any, scratch: PathLike | None = None) -> CorruptedSource:
        """Text is encoded into `scratch`, or into a temporary corpus."""
        if isinstance(data, CorruptedSource):
            return data
        files, folder = (
            data if isinstance(data, Files) else Files(data),
            tempfile.TemporaryDirectory(),
        )
        with text_encoding(files.encoding):
            parts = tokenized.find_parts(files.paths)
            corpus = tokenized.open_tokenized(
                parts, self.tokenizer, scratch or Path(folder.name, "text.idx")
            )
        chosen, marks = self.settings, (self.tokenizer.sentinels, self.tokenizer.end)
        name = CorruptedSource.name_for([parts.index] if isinstance(parts, Corpus) else parts)
        corrupt = Corruption(chosen.noise, chosen.span_length, *marks)
        source = CorruptedSource(corpus, chosen.max_length, corrupt, name)
        source.files = [folder]  # It lives as long as the source.
        return source

    def call(self, features: Features) -> tf.Tensor:
        pieces = features.pieces_of_text
        return self.encoder(pieces.of_type(0), pieces.of_type(1))

    def predict(  # type: ignore[override]
        self, x: object, batch_size: int | None = None, verbose: object = 0
    ) -> pd.DataFrame:
        """Each text with its blanks `filled`, and the probability of those words as `score`.

        Args:
            x: A text, a list of them, a DataFrame with a column `text`, a Path or `zoo.Files`.
                A blank is `___`, `[MASK]` or a sentinel such as `<extra_id_0>`.
        """
        found = [
            (text.decode(), score)
            for _, outputs in self.predict_batches(x, batch_size)
            for text, score in zip(outputs["filled"].numpy(), outputs["score"].numpy(), strict=True)
        ]
        return pd.DataFrame(found, columns=["filled", "score"])


def starting_point(chosen: T5Settings, corpus: Any) -> Pretrained:
    if chosen.encoder:
        found = Pretrained.find(chosen.encoder, KINDS)
        tokenizer, size = tokenized.with_sentinels(found.tokenizer)
        if size > found.config.get("vocab_size", 0):
            raise InputError(
                f"{chosen.encoder} has no room for T5's 100 sentinels among its pieces"
            )
        return dataclasses.replace(found, tokenizer=tokenizer)
    if chosen.tokenizer:
        given = find_tokenizer(chosen.tokenizer)
    elif corpus is None:
        raise InputError(
            "give T5 a corpus to take its tokenizer from, a `tokenizer` or an `encoder`"
        )
    else:
        files = corpus if isinstance(corpus, Files) else Files(corpus)
        with text_encoding(files.encoding):
            given = tokenized.tokenizer_for(tokenized.find_parts(files.paths), chosen.vocab_size)
    tokenizer, size = tokenized.with_sentinels(given)
    dim = chosen.embed_size
    config = {
        "model_type": "t5",
        "vocab_size": size,
        "num_layers": chosen.blocks,
        "dropout_rate": 0.0,
    }
    config |= {
        "d_model": dim,
        "d_ff": 4 * dim,
        "num_heads": chosen.heads,
        "d_kv": dim // chosen.heads,
    }
    # As in T5 1.1. Tied logits can grow only with the embeddings, so they learn slowly.
    config["tie_word_embeddings"] = False
    # Without it, the blocks soon drown the embeddings, and only the pieces' frequency is learned.
    # A sentinel's state must be drowned, by what stands around it.
    sentinels = BlankFiller(tokenizer, _SCHEMA).sentinels
    return Pretrained(config | {"embedding_scale": 100, "sentinels": sentinels}, tokenizer)
