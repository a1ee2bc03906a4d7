"""Searches a retrieval model's catalogue, for the users of a log or for items."""

import contextlib
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import tensorflow as tf

from zoo.core.errors import InputError
from zoo.data import cells
from zoo.data.batch import Batch, SampleTable
from zoo.data.events.conditions import Conditions, attributes, comparable
from zoo.data.events.inputs import ITEMS, USERS
from zoo.data.events.log import NAME, EventLog, Stretches, as_ids, find
from zoo.embedding.frozen import LAST_KEY
from zoo.embedding.shelf import Shelf
from zoo.ops.best_products import Best
from zoo.ops.library import plain_errors

_ITEMS_AT_ONCE, _EVENTS_AT_ONCE, _FOUND_AT_ONCE = 1 << 16, 1 << 18, 1 << 18
_MANY_UNKNOWN = 0.2
Where = str | Sequence[str]


class Found(NamedTuple):
    """The lists of some users. The arrays are [users, top]."""

    log: EventLog
    ids: np.ndarray
    scores: np.ndarray

    @property
    def is_item(self) -> np.ndarray:
        return self.scores > -np.inf


class Recommender:
    """A model's. It keeps the traced searches."""

    def __init__(self, model: Any) -> None:
        self._model, self._graphs = model, dict[object, Callable[..., Best]]()

    def shelf(self) -> Shelf:
        """The items that can be scored: those that have been trained on, or have features."""
        model, items = self._model, self._model.sides[ITEMS]
        model.build_weights()
        model.flush()
        if not model.steps:
            raise InputError("the model has no items yet; call `fit` first")
        ids, size = np.full(len(items) + 1, LAST_KEY), 0
        vectors = np.zeros([len(ids), model.settings.embed_size], np.float32)
        for start in range(0, len(items), _ITEMS_AT_ONCE):
            some = items.ids[start : start + _ITEMS_AT_ONCE]
            found = model.item_vectors(model.pull_side(ITEMS, items.sample_table(some))).numpy()
            is_kept = found.any(axis=1) & model.knows_items(some)
            own = slice(size, size := size + is_kept.sum())
            ids[own], vectors[own] = some[is_kept], found[is_kept]
        return Shelf((tf.constant(ids[: size + 1]),), (tf.constant(vectors[: size + 1]),))

    def allowed(self, shelf: Shelf, where: Where) -> tf.Tensor | None:
        if not (
            texts := [one for one in ([where] if isinstance(where, str) else where or ()) if one]
        ):
            return None
        items, ids = self._model.sides[ITEMS], shelf.ids[0].numpy()
        with plain_errors():
            conditions = Conditions(
                tf.constant(texts), comparable(items), self._model.schema.id_rule
            )
        named = [f for f in comparable(items) if f.name.encode() in conditions.names.numpy()]
        met = np.concatenate(
            [
                conditions.met_by({f: tf.constant(attributes(items, f, some)) for f in named})
                for some in np.split(ids, range(_ITEMS_AT_ONCE, len(ids), _ITEMS_AT_ONCE))
            ]
        )
        if not met[:-1].any():
            raise InputError(f"no item meets {', '.join(texts)}")
        for text in (one for f in named if f.holds_ids for one in conditions.unmatched(items, f)):
            warnings.warn(f"the condition `{text}`: no item has that value", stacklevel=2)
        return tf.constant(met)

    def lists(
        self, shelf: Shelf, log: EventLog, top: int, allowed: tf.Tensor | None, keep_seen: bool
    ) -> Iterator[Found]:
        model, top = self._model, _checked_top(top, shelf)
        search = self._traced(allowed is None, keep_seen)
        for some in log.chunks(_EVENTS_AT_ONCE, model.settings.users_at_once(top)):
            users = model.sides[USERS].sample_table(some.user_ids) if USERS in model.sides else None
            with plain_errors():
                best = search(shelf, *_histories(some), tf.constant(top), users, allowed)
            yield Found(some, shelf.ids_at(best.places).numpy(), best.scores.numpy())

    def _traced(self, allows_all: bool, keep_seen: bool) -> Callable[..., Best]:
        model = self._model

        def search(
            shelf: Shelf,
            ids: tf.Tensor,
            offsets: tf.Tensor,
            top: tf.Tensor,
            users: SampleTable | None,
            allowed: tf.Tensor | None,
        ) -> Best:
            lists = tf.RaggedTensor.from_row_splits(ids, offsets, validate=False)
            histories, seen = model.histories(shelf, lists, users)
            return model.search(histories, shelf, allowed, seen[:, :0] if keep_seen else seen, top)

        key = allows_all, keep_seen, *map(id, model.search_variables())
        if key not in self._graphs:
            ids, of = tf.TensorSpec([None], tf.int64), tf.TensorSpec
            users = USERS in model.sides and Batch.spec(model.side_schema(USERS), ()).tables[0]
            self._graphs[key] = tf.function(search, autograph=False).get_concrete_function(
                Shelf((ids,), (of([None, model.settings.embed_size]),)),
                *(ids, of([None], tf.int32), of([], tf.int32)),
                users or None,
                None if allows_all else of([None], tf.bool),
            )
        return self._graphs[key]

    def popular_lists(
        self, shelf: Shelf, log: EventLog, top: int, allowed: tf.Tensor | None, keep_seen: bool
    ) -> Iterator[Found]:
        """The items with the most events in training, by the same rules."""
        ids = shelf.ids[0].numpy()[:-1]
        ids = ids if allowed is None else ids[allowed.numpy()[:-1]]
        counts = self._model.counts[find(self._model.sides[ITEMS].ids, ids)]
        needed = top + int(log.of_users.lengths.max())
        best = np.sort(np.argsort(-counts, kind="stable")[:needed])
        own = Shelf(
            (tf.constant(np.append(ids[best], LAST_KEY)),),
            (tf.constant(np.append(counts[best] + 1, 0)[:, None], tf.float32),),
        )
        for some in log.chunks(_EVENTS_AT_ONCE, _FOUND_AT_ONCE // top):
            seen, offsets = _histories(some)
            barred = tf.RaggedTensor.from_row_splits(own.find(seen), offsets, validate=False)
            ones = tf.ones([len(some.users), 1, 1])
            found = own.best(ones, None, barred[:, :0] if keep_seen else barred, top)
            yield Found(some, own.ids_at(found.places).numpy(), found.scores.numpy())

    def check_known(self, shelf: Shelf, log: EventLog) -> None:
        """Or a wrong column, or another spelling, would give everyone the same list."""
        is_known = find(shelf.ids[0].numpy(), log.item_ids) >= 0
        if is_known.all():
            return
        share, ours = log.counts[~is_known].sum() / log.counts.sum(), self._model.sides[ITEMS].rows
        names = log.items[NAME][int(np.argmin(is_known))], ours[NAME][0]
        theirs, own = (repr(name.as_py().decode(errors="replace")[:40]) for name in names)
        if share == 1:
            raise InputError(
                f"{log.name}: the model knows none of its items, such as {theirs}; its own are "
                f"like {own}"
            )
        if share > _MANY_UNKNOWN:
            warnings.warn(
                f"{log.name}: {share:.0%} of its events are of items that the model cannot score, "
                f"such as {theirs}. Histories are read without them",
                stacklevel=2,
            )

    def recommend(
        self, log: EventLog, top: int, where: Where, keep_seen: bool
    ) -> Iterator[pa.Table]:
        self.check_known(shelf := self.shelf(), log)
        for found in self.lists(shelf, log, top, self.allowed(shelf, where), keep_seen):
            yield self._rows("user", found.log.users[NAME], found.ids, found.scores)

    def similar(self, items: Iterable[object], top: int, where: Where) -> Iterator[pa.Table]:
        shelf, asked = self.shelf(), pd.Series(list(items), name="item", dtype=object)
        if asked.empty:
            raise InputError("name at least one item")
        ids, top = cells.to_ids(asked, self._model.schema.id_rule)[0], _checked_top(top, shelf)
        if (is_unknown := shelf.find(tf.constant(ids)).numpy() < 0).any():
            cause = f"no vector, such as {asked[is_unknown].iloc[0]!r:.40}"
            if is_unknown.all():
                raise InputError(f"the items have {cause}")
            warnings.warn(f"{is_unknown.sum():,} of the items have {cause}", stacklevel=2)
        units = shelf._replace(vectors=(tf.nn.l2_normalize(shelf.vectors[0], axis=1),))
        allowed, ids, step = self.allowed(shelf, where), ids[~is_unknown], _FOUND_AT_ONCE // top + 1
        for some in np.split(ids, range(step, len(ids), step)):
            places = shelf.find(tf.constant(some))
            own = tf.RaggedTensor.from_row_splits(places, tf.range(len(some) + 1))
            best = units.best(units.vectors_at(places)[:, None], allowed, own, top)
            found = shelf.ids_at(best.places).numpy(), best.scores.numpy()
            yield self._rows("query", self._model.sides[ITEMS].names(some), *found)

    def _rows(self, role: str, names: pa.Array, ids: np.ndarray, scores: np.ndarray) -> pa.Table:
        owners, ranks = np.nonzero(scores > -np.inf)
        items = self._model.sides[ITEMS].names(ids[owners, ranks])
        columns = {"rank": ranks + 1, "item": items, "score": scores[owners, ranks]}
        return pa.table({role: names.take(owners), **columns})


def _checked_top(top: int, shelf: Shelf) -> int:
    if top < 1:
        raise InputError(f"top must be at least 1, got {top}")
    return min(int(top), len(shelf.ids[0]))


def _histories(log: EventLog) -> tuple[tf.Tensor, tf.Tensor]:
    own: Stretches = log.of_users
    return tf.constant(log.events["item"][own.places]), tf.constant(own.offsets, tf.int32)


def as_frame(chunks: Iterable[pa.Table], given: object, origins: Mapping[str, str]) -> pd.DataFrame:
    """Ids take the type of the `given` DataFrame's column. Without one, integers become such."""
    table = pa.concat_tables(chunks)
    columns = {name: table[name].combine_chunks() for name in table.column_names}
    for name, origin in origins.items():
        text, columns[name] = columns[name], as_ids(columns[name])
        if isinstance(given, pd.DataFrame) and origin in given:
            with contextlib.suppress(pa.ArrowException):  # The model has ids of another kind too.
                kind = pa.array(given[origin].iloc[:1].to_numpy()).type
                columns[name] = text.cast(pa.large_string()).cast(kind)
    return pa.table(columns).to_pandas()
