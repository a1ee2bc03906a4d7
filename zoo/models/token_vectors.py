"""What a model of token vectors answers, once it is trained."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import tensorflow as tf

from zoo.artifacts.publishing import Publisher
from zoo.core.errors import InputError, unknown
from zoo.core.files import PathLike, local_files
from zoo.data.batch import Batch
from zoo.data.corpus.indexed import corpus_files
from zoo.data.corpus.sentences import token_bytes
from zoo.data.events.log import find
from zoo.data.inputs import open_source
from zoo.data.reader import BatchReader
from zoo.embedding.blocks import salt_of
from zoo.embedding.table import Table
from zoo.models.arguments import one_or_several
from zoo.models.rows import RowModel
from zoo.models.settings import SIMILARITIES, VECTOR_FORMATS
from zoo.ops.ids import WORD_RULE, text_to_ids
from zoo.solvers.skipgram.learning import TOKEN
from zoo.vectors.evaluation import evaluate_file
from zoo.vectors.export import export_vectors
from zoo.vectors.lexicon import Lexicon, folded, spelled_ids
from zoo.vectors.neighbours import nearest, unit_length
from zoo.vectors.projector import MOST_POINTS, write_projector
from zoo.vectors.word2vec import write_word2vec

_ROWS_AT_ONCE = 1 << 16
_TOKENS_SUGGESTED_FROM = 50_000


class TokenVectors(RowModel):
    lexicon: Lexicon

    @property
    def table(self) -> Table:
        return self.embedder.tables[self.settings.embed_size]

    def call(self, tokens: tf.Tensor) -> tf.Tensor:
        """The vectors of a tensor of text or integers; zeros for an unknown token."""
        flat = tf.reshape(tokens, [-1])
        if flat.dtype == tf.string:
            flat = text_to_ids(folded(flat, self.settings.lowercase), WORD_RULE)
        keys = tf.bitwise.bitwise_xor(
            tf.cast(flat, tf.int64), tf.constant(salt_of(TOKEN), tf.int64)
        )
        shape = tf.concat([tf.shape(tokens), [self.settings.embed_size]], 0)
        return tf.reshape(self.table.pull(keys)[0], shape)

    def vectors(self, tokens: Iterable[object] | None = None) -> pd.DataFrame:
        """[tokens, embed_size], with the tokens as the index.

        Args:
            tokens: By default all of them, the most frequent first.
        """
        places = slice(None) if tokens is None else self._require_known(one_or_several(tokens))
        index = pd.Index(self._spelled(places), object, name=TOKEN)
        return pd.DataFrame(self.vectors_at(places), index, copy=False)

    def similar(
        self,
        query: object,
        top: int = 10,
        type: str | None = None,
        by: str | None = None,
        exclude: Iterable[object] | Mapping[object, Iterable[object]] = (),
    ) -> pd.DataFrame:
        """The best tokens for a query, as the columns `query`, `token` and `score`.

        Args:
            query: A token, or a list of them.
            top: How many to find for each.
            type: Finds only tokens that start with this and a colon.
            by: The `cosine`, or the `probability` of meeting the token near the query. The latter
                is the default for a query of another type, such as a user who wants movies.
            exclude: Tokens to leave out: a list for all the queries, or a dict of lists by query.

        Example:
            model.similar("user:42", type="movie")
        """
        if top < 1:
            raise InputError(f"top must be at least 1, got {top}")
        if by not in (None, *SIMILARITIES):
            raise unknown("score", by, SIMILARITIES)
        asked, among = self._require_known(one_or_several(query)), np.arange(len(self.lexicon))
        if type:
            among = self.lexicon.of_type(type.lower() if self.settings.lowercase else type)
        own = self._barred(asked, among, exclude)
        crosses = ~np.isin(asked, among) & bool(type and self.lexicon.is_typed)
        likely = crosses if by is None else np.full(len(asked), by == "probability")
        places = np.zeros([len(asked), min(top, len(among))], np.int64)
        scores, vectors = np.zeros(places.shape, np.float32), self.vectors_at(asked)
        if likely.any():
            with_bias = np.pad(vectors[likely], [(0, 0), (0, 1)], constant_values=1)
            outputs = self.vectors_at(among, outputs=True)
            places[likely], scores[likely] = nearest(
                with_bias, outputs, own[likely], top, softmax=True
            )
        if not likely.all():
            units = unit_length(vectors[~likely]), unit_length(self.vectors_at(among))
            places[~likely], scores[~likely] = nearest(*units, own[~likely], top)
        found = np.isfinite(scores)
        queries, tokens = asked[np.nonzero(found)[0]], among[places[found]]
        return pd.DataFrame(
            {"query": self._spelled(queries), TOKEN: self._spelled(tokens), "score": scores[found]}
        )

    def _barred(self, asked: np.ndarray, among: np.ndarray, exclude: Any) -> np.ndarray:
        """For each query, an array of the places in `among` that it may not get."""

        def places(tokens: object) -> np.ndarray:
            return find(among, self.find(one_or_several(tokens)))

        by_query = exclude if isinstance(exclude, Mapping) else {}
        own = dict(zip(self.find(by_query), map(places, by_query.values()), strict=True))
        for_all, barred = places(() if by_query else exclude), np.empty(len(asked), object)
        for row, (query, itself) in enumerate(zip(asked, find(among, asked), strict=True)):
            barred[row] = np.append(own.get(query, for_all), itself)
        return barred

    def evaluate(
        self, x: PathLike | Sequence[PathLike], analogy_tokens: int = 30_000
    ) -> dict[str, dict[str, float]]:
        """By file: the share of analogies solved, or Spearman's correlation with its ratings.

        Args:
            x: Files with lines such as `man woman king queen` or `cup mug 8.5`.
            analogy_tokens: Analogies use this many of the most frequent tokens.
        """
        paths: list = local_files(x)
        by_name = len({path.name for path in paths}) == len(paths)
        return {
            p.name if by_name else str(p): evaluate_file(self, p, analogy_tokens) for p in paths
        }

    def predict(self, x: object, batch_size: int | None = None, verbose: object = 0) -> np.ndarray:
        """[rows, 1]: the cosine of the columns `token` and `context`; 0 if either is unknown."""
        scores = [
            outputs["score"].numpy()[:, None] for _, outputs in self.predict_batches(x, batch_size)
        ]
        return np.concatenate(scores) if scores else np.zeros([0, 1], np.float32)

    def predict_batches(
        self, x: object, batch_size: int | None = None, *, keep: Sequence[str] = ()
    ) -> Iterator[tuple[Batch, dict[str, tf.Tensor]]]:
        as_text = [*keep, *self.schema.input_columns]  # An id cannot be lower-cased.
        reader = BatchReader(
            open_source(x), self.schema, batch_size or self.task.scoring_batch_size, as_text
        )
        for batch in reader.read(scoring=True):
            units = tf.nn.l2_normalize(self(batch.kept[:, -2:]), axis=2, epsilon=1e-30)
            yield batch, {"score": tf.reduce_sum(units[:, 0] * units[:, 1], axis=1)}

    def save_vectors(self, filepath: PathLike, format: str = "text") -> None:
        """Writes the vectors for other tools.

        Args:
            filepath: A file, or for the projector a folder.
            format: word2vec's `text` or `binary`, or TensorBoard's `projector`.
        """
        if format not in VECTOR_FORMATS:
            raise unknown("format", format, VECTOR_FORMATS)
        if corpus_files(filepath)[0].exists() and Path(filepath) in corpus_files(filepath):
            raise InputError(f"{filepath} belongs to a corpus; name another file")
        if format == "projector":
            write_projector(filepath, self.lexicon, self.vectors_at(slice(MOST_POINTS)))
        else:
            tokens, vectors = self.lexicon.tokens.tolist(), self.vectors_at(slice(None))
            write_word2vec(filepath, tokens, vectors, binary=format == "binary")

    def export(self, filepath: PathLike) -> None:
        """Writes a SavedModel that needs only stock TensorFlow."""
        vectors = self.vectors_at(slice(None))
        outputs = self.vectors_at(slice(None), outputs=True) if self.lexicon.is_typed else None
        export_vectors(
            filepath, self.schema, self.lexicon, vectors, outputs, self.settings.lowercase
        )

    def publish(self, folder: PathLike) -> Path:
        """Exports as the folder's next numbered version."""
        return Publisher(folder).publish(self.export)

    def find(self, tokens: Iterable[object]) -> np.ndarray:
        """Their places in the lexicon, or -1."""
        ids = spelled_ids([token_bytes(token) for token in tokens], self.settings.lowercase)[1]
        return self.lexicon.find(ids)

    def vectors_at(self, places: np.ndarray | slice, *, outputs: bool = False) -> np.ndarray:
        """Or their output vectors, each followed by its bias."""
        if not len(self.lexicon):
            raise InputError("there are no vectors yet; call `fit` first")
        keys = self.lexicon.ids[places] ^ salt_of(TOKEN)
        vectors = np.empty([len(keys), self.settings.embed_size + outputs], np.float32)
        for start in range(0, len(keys), _ROWS_AT_ONCE):
            some = slice(start, start + _ROWS_AT_ONCE)
            inputs, *rest = self.table.pull(keys[some])
            vectors[some] = np.hstack(rest) if outputs else inputs
        return vectors

    def _spelled(self, places: np.ndarray | slice) -> list[str]:
        return [token.decode() for token in self.lexicon.tokens[places].tolist()]

    def _require_known(self, tokens: list[object]) -> np.ndarray:
        places = self.find(tokens)
        if (places < 0).any():
            self.vectors_at(slice(0))
            absent = tokens[int(np.argmin(places))]
            typed = [f"{kind}:{absent}" for kind in self.lexicon.types.categories[:100]]
            meant = [one for one, at in zip(typed, self.find(typed), strict=True) if at >= 0]
            raise unknown(TOKEN, absent, meant or self._spelled(slice(_TOKENS_SUGGESTED_FROM)))
        return places
