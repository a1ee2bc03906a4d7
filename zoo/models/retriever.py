"""The base of the retrieval models. A subclass's `call` turns histories into queries."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import tensorflow as tf
import tf_keras as keras

from zoo.core.errors import InputError, as_first_raised
from zoo.core.files import PathLike
from zoo.data.batch import Batch, SampleTable
from zoo.data.events.inputs import ITEMS, USERS, Events
from zoo.data.events.log import EventLog
from zoo.data.schema import Schema
from zoo.embedding.blocks import EMBEDDING
from zoo.embedding.embedder import Embedder, Pulled
from zoo.embedding.frozen import FrozenTable
from zoo.embedding.shelf import Shelf
from zoo.embedding.table import Part
from zoo.engine.streams import Epochs
from zoo.layers.dense import SharedDense
from zoo.layers.features import Features
from zoo.layers.histories import Histories, ItemTower
from zoo.layers.randomness import name_ops_by_place, seeded
from zoo.models.arguments import one_or_several
from zoo.models.catalogue import CatalogueModel
from zoo.models.catalogue_export import CatalogueExport
from zoo.models.devices import find_device
from zoo.models.epochs import KeepBest
from zoo.models.held_out import Validation, evaluate_last
from zoo.models.pretrained import with_vector_widths
from zoo.models.recommending import Recommender, as_frame
from zoo.models.training import Callbacks, Training
from zoo.ops.best_products import Best
from zoo.solvers.descent import dense_optimizer
from zoo.solvers.retrieval import Interactions, RetrievalSolver
from zoo.solvers.settings import RetrievalSettings
from zoo.tasks.retrieval import Retrieval
from zoo.tasks.scored import Logs

Frozen = Mapping[int, FrozenTable] | None  # In an export: its tables.


class Retriever(CatalogueModel):
    """Finds each user's next items in a catalogue.

    Where a method takes `x`, that is `zoo.Events`, or a log with the columns of the model's schema:
    a DataFrame, file names or `zoo.Files`. The model keeps the rows of any users and items that
    come with it.
    """

    Settings: type[RetrievalSettings] = RetrievalSettings
    task_class = Retrieval
    tables_taken: tuple[str, ...] = (USERS, ITEMS)  # Of its schema.
    task: Retrieval
    solver: RetrievalSolver
    is_exact = True  # Whether an item's score is its product with a query.

    def __init__(self, schema: Schema, *, device: str = "auto", **settings: Any) -> None:
        super().__init__()
        chosen = self.settings = self.Settings.from_dict(settings)
        schema = self.schema = with_vector_widths(self.checked_schema(schema))
        self.dense_device, dim = find_device(device), chosen.embed_size

        def parts(width: int) -> list[Part]:
            return [Part(EMBEDDING, width, chosen.for_embeddings(), chosen.init_scale)]

        self.use_embedder(Embedder(schema, dim, parts, chosen.seed, chosen))
        self.task, self.solver = self.task_class(), self.make_solver()
        self.start_tables()
        self.recommender = Recommender(self)
        self.item_tower, self.user_tower = (
            ItemTower(schema.events[1], dim, chosen.id_dropout),
            SharedDense(dim),
        )
        self.compile()

    # What an architecture may change.

    def checked_schema(self, schema: Schema) -> Schema:
        if not (isinstance(schema, Schema) and len(schema.events) == 3):
            raise InputError("a retrieval model needs the `schema` of a zoo.Events")
        own = [f for f in schema.features if f.name == schema.events[1]]
        if [(f.kind, f.table) for f in own] != [("id", ITEMS)]:
            raise InputError(f"{schema.events[1]!r} must be an id in `table: item`")
        if own[0].embed_size not in (None, dim := self.settings.embed_size):
            raise InputError(
                f"{own[0].name!r}: its `dim`, or the last of `project`, must be --embed_size, {dim}"
            )
        for feature in schema.features:
            if feature.table not in self.tables_taken:
                raise InputError(f"{feature.name!r} needs `table: user` or `table: item`")
            if feature.given_limits() or feature.statistics:
                raise InputError(
                    f"{feature.name!r}: retrieval has no admission, expiry or statistics"
                )
        if schema.crosses:
            raise InputError("`crosses` do not apply to retrieval")
        return schema

    def make_solver(self) -> RetrievalSolver:
        return RetrievalSolver(self)

    def call(self, histories: Histories) -> tf.Tensor:
        """[samples, interests, embed_size]"""
        raise NotImplementedError

    def search(
        self,
        histories: Histories,
        shelf: Shelf,
        allowed: tf.Tensor | None,
        barred: tf.RaggedTensor,
        top: tf.Tensor,
        frozen: Frozen = None,
    ) -> Best:
        return shelf.best(self(histories, training=False), allowed, barred, top)

    def search_variables(self) -> list[tf.Variable]:
        """What `search` reads beside the weights."""
        return []

    # What the solver and the searches use.

    def side_features(self, pulled: Pulled, side: str) -> Features:
        """At the size of the side's own table."""
        names = [layout.name for layout in pulled.schema.layouts]
        table = pulled.batch.tables[names.index(side) if side in names else 0]
        blocks = [block for block in pulled.blocks if block.table is table]
        return Features(self.side_schema(side), Batch.of(table), self.blocks_of(pulled, blocks))

    def pull_side(self, side: str, table: SampleTable, frozen: Frozen = None) -> Pulled:
        return self.embedder.pull(Batch.of(table), self.side_schema(side), False, frozen)

    def item_vectors(self, pulled: Pulled, training: bool = False) -> tf.Tensor:
        """Each has the length 1, or is zeros."""
        vectors = self.item_tower(self.side_features(pulled, ITEMS), training=training)
        return tf.nn.l2_normalize(vectors, axis=1)

    @property
    def input_scale(self) -> float:
        """Makes the numbers of an item's vector large enough for a dense layer."""
        return self.settings.embed_size**0.5 / 2

    def as_queries(self, vectors: tf.Tensor) -> tf.Tensor:
        """Their products with items are then cosines over the temperature."""
        return tf.nn.l2_normalize(vectors, axis=2) / self.settings.temperature

    def user_vectors(self, pulled: Pulled | None, users: tf.Tensor) -> tf.Tensor:
        if pulled is None or USERS not in self.sides:
            return tf.zeros([users, self.settings.embed_size])
        return self.user_tower(self.side_features(pulled, USERS))

    def histories(
        self, shelf: Shelf, ids: tf.RaggedTensor, users: SampleTable | None, frozen: Frozen = None
    ) -> tuple[Histories, tf.RaggedTensor]:
        """Of each user's latest items; and the places of all. Unknown items are passed over."""
        places = shelf.find(ids.values)
        before = tf.concat([[0], tf.cumsum(tf.cast(places >= 0, tf.int32))], 0)
        bounds, places = tf.gather(before, ids.row_splits), tf.boolean_mask(places, places >= 0)
        starts = tf.maximum(bounds[:-1], bounds[1:] - self.settings.max_history)
        latest = tf.ragged.range(starts, bounds[1:], row_splits_dtype=tf.int32)
        own, count = tf.gather(places, latest.values), tf.size(starts)
        histories = Histories(
            shelf.vectors_at(own),
            shelf.ids_at(own),
            latest.row_splits,
            self.user_vectors(users and self.pull_side(USERS, users, frozen), count),
            tf.range(count),
            bounds[1:] - starts,
        )
        return histories, tf.RaggedTensor.from_row_splits(places, bounds, validate=False)

    def blank_histories(self) -> Histories:
        pulled = {
            name: self.pull_side(name, self.sides[name].sample_table(np.arange(2)))
            for name in (ITEMS, USERS)
            if name in self.sides
        }
        items, users = self.item_vectors(pulled[ITEMS]), self.user_vectors(pulled.get(USERS), 2)
        ids, rows = tf.range(2, dtype=tf.int64), tf.range(2)
        return Histories(items, ids, tf.range(3), users, rows, tf.ones_like(rows))

    def build_weights(self) -> None:
        if not self.built:
            with seeded(self.settings.seed), as_first_raised(), tf.device(self.dense_device):
                self.build_layers(self.blank_histories())
            name_ops_by_place(self)

    def build_layers(self, histories: Histories) -> None:
        """Random weights must be made here, where the model's seed holds."""
        self(histories)

    def use_schema(self, schema: Schema) -> None:
        super().use_schema(schema)
        self.recommender = Recommender(self)

    # Keras's interface.

    def compile(self, optimizer: keras.optimizers.Optimizer | None = None) -> None:
        """Optional: `optimizer` takes the place of the settings' one for the dense weights."""
        chosen = self.settings
        with tf.device(self.dense_device):
            usual = dense_optimizer("adam", chosen.learning_rate, chosen.schedule)
            super().compile(optimizer or usual)

    def fit(
        self,
        x: object,
        *,
        batch_size: int | None = None,
        epochs: int | None = None,
        verbose: int | str = "auto",
        callbacks: Callbacks = None,
        validation_data: object = None,
        shuffle: bool = True,
        patience: int | None = None,
    ) -> keras.callbacks.History:
        """Trains until validation stops improving, and keeps the best epoch.

        Args:
            x: The events. Each user's last one is held back, unless there is `validation_data`.
            batch_size: Events in a step; by default as suits their number.
            epochs: The most to train for.
            validation_data: Events, of which each user's last is to be predicted.
            patience: How many epochs without a better one end the training.

        Example:
            model.fit(zoo.Events("views.csv", "user_id", "item_id", "time"))
        """
        log = self.open_log(x)
        valid = None if validation_data is None else self.open_log(validation_data)
        training = self.training_on(log, valid, batch_size, epochs)
        training.shuffle = shuffle
        with KeepBest(patience or self.task.patience) as keeper:
            return training.run([*(callbacks or ()), keeper, training.validate], verbose)

    def training_on(
        self, log: EventLog, valid: EventLog | None, batch_size: int | None, epochs: int | None
    ) -> Training:
        if batch_size is not None and batch_size < 1:
            raise InputError(f"batch_size must be at least 1, got {batch_size}")
        validation = Validation(self, log, valid)
        size = batch_size or self.task.default_batch_size(len(log))
        data = Interactions(log if valid else log.without_last(), size)
        most = self.task.default_epochs(len(log)) if epochs is None else epochs
        return Training(self, Epochs(data, most), validation)

    def evaluate(
        self,
        x: object,
        *,
        where: str | Sequence[str] = (),
        keep_seen: bool = False,
        verbose: object = 0,
        return_dict: bool = True,
    ) -> Logs:
        """Predicts each user's last event from the earlier ones, over the whole catalogue.

        It gives `recall@10`, `recall@50`, `ndcg@10` and `coverage`, and the same for lists of the
        most popular items, as `popular/recall@10` and so on. The arguments are as for `recommend`.
        """
        return evaluate_last(self, self.open_log(x), where, keep_seen)

    def recommend(
        self, x: object, top: int = 10, *, where: str | Sequence[str] = (), keep_seen: bool = False
    ) -> pd.DataFrame:
        """Each user's best items, as the columns `user`, `rank`, `item` and `score`.

        Args:
            x: The users' histories. They need not have been trained on.
            top: How many items to find for each.
            where: Conditions on the items' features, such as `genre=Drama` or `price<20`.
            keep_seen: Whether the items of a user's own history may be among them.

        Example:
            model.recommend(views, top=5, where="in_stock=1")
        """
        chunks = self.recommender.recommend(self.open_log(x), top, where, keep_seen)
        given = x.log if isinstance(x, Events) else x
        return as_frame(
            chunks, given, dict(zip(("user", "item"), self.schema.events, strict=False))
        )

    def similar(
        self, item: object, top: int = 10, *, where: str | Sequence[str] = ()
    ) -> pd.DataFrame:
        """The items whose vectors have the highest cosine, as `query`, `rank`, `item` and `score`.

        Args:
            item: An item's id, or a list of them.
            top: How many to find for each.
            where: As for `recommend`.
        """
        asked = one_or_several(item)
        given, chunks = pd.DataFrame({"item": asked}), self.recommender.similar(asked, top, where)
        return as_frame(chunks, given, {"query": "item", "item": "item"})

    def predict(self, *args: object, **kwargs: object) -> None:
        raise InputError("a retrieval model has no `predict`; use `recommend` or `similar`")

    def export(self, filepath: PathLike) -> None:
        """Writes a SavedModel that recommends, and needs only stock TensorFlow.

        Args:
            filepath: A folder.
        """
        CatalogueExport(self).write(filepath)

    def publish(self, folder: PathLike, *, delta: bool = False) -> Path:
        """Exports as a folder's next numbered version, for `zoo serve`, and returns its path.

        Args:
            folder: Of the versions.
            delta: Adds only what has changed to the newest version, if that is possible.
        """
        contents = CatalogueExport(self)
        return self._publisher_for(folder).publish(contents.write, contents if delta else None)
