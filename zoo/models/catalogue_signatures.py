"""The signatures of a retrieval model's export. docs/retrieval.md lists their inputs."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from zoo.artifacts.export import ITEM_LABELS, ITEM_VECTORS, NO_ITEM
from zoo.artifacts.saved_model import Signatures, input_specs
from zoo.core.errors import InputError
from zoo.data.batch import SampleTable
from zoo.data.events.conditions import Conditions
from zoo.data.events.inputs import USERS
from zoo.data.feature import Feature
from zoo.data.tensors import checked, encode_table
from zoo.embedding.frozen import FrozenTable, search
from zoo.embedding.shelf import Shelf
from zoo.layers.histories import Histories
from zoo.ops.best_products import Best
from zoo.ops.ids import text_to_ids

Tensors = Mapping[str, tf.Tensor]
_BYTES = [b"", *(bytes([code]) for code in range(1, 256))]


class CatalogueSignatures:
    def __init__(
        self, model: Any, frozen: Mapping[int, FrozenTable], compared: Sequence[Feature]
    ) -> None:
        self._model, self._frozen, self._compared = model, frozen, compared
        self._labels = frozen[ITEM_LABELS]

    def all(self) -> Signatures:
        of_users = input_specs([f for f in self._model.schema.features if f.table == USERS])
        lists, number = tf.TensorSpec([None, None], tf.string), tf.TensorSpec([None], tf.int32)
        user, options = {"history": lists}, {"k": number, "where": lists, "keep_seen": number}
        if taken := of_users.keys() & {*user, *options}:
            raise InputError(f"an export has an input {min(taken)!r} itself; rename that feature")
        plain = self.recommend, user | of_users | {"k": number}
        signatures = {
            "serving_default": plain,
            "recommend": plain,
            "filtered": (self.filtered, user | of_users | options),
        }
        if not self._model.is_exact:
            return signatures
        asked = {"ids": tf.TensorSpec([None], tf.int64), "where": tf.TensorSpec([None], tf.string)}
        vectors = tf.TensorSpec([None, self._model.settings.embed_size])
        return signatures | {
            "embed": (self.embed, user | of_users),
            "query": (self.query, {"history": vectors, "k": number} | of_users),
            "meets": (self.meets, asked),
        }

    def _shelf(self) -> Shelf:
        table = self._frozen[ITEM_VECTORS]
        parts = (table.keys, table.new_keys), (table.weights, table.new_weights)
        return Shelf(*(tuple(one.read_value() for one in pair) for pair in parts))

    def _histories(self, shelf: Shelf, inputs: Tensors) -> tuple[Histories, tf.RaggedTensor]:
        model, is_given = self._model, inputs["history"] != ""
        ids = text_to_ids(tf.boolean_mask(inputs["history"], is_given), model.schema.id_rule)
        offsets = tf.pad(tf.cumsum(tf.reduce_sum(tf.cast(is_given, tf.int32), 1)), [[1, 0]])
        lists = tf.RaggedTensor.from_row_splits(ids, offsets, validate=False)
        return model.histories(shelf, lists, self._users(inputs), self._frozen)

    def _users(self, inputs: Tensors) -> SampleTable | None:
        side = self._model.sides.get(USERS)
        return (
            None if side is None else encode_table(inputs, side.layout, self._model.schema.id_rule)
        )

    def _top(self, shelf: Shelf, inputs: Tensors) -> tf.Tensor:
        size = sum(tf.size(ids) - 1 for ids in shelf.ids)
        return tf.minimum(tf.reduce_max(tf.pad(inputs["k"], [[0, 1]])), size)

    def _lists(self, shelf: Shelf, best: Best, inputs: Tensors) -> dict[str, tf.Tensor]:
        """A row is filled up with empty items."""
        is_item = (best.places >= 0) & (tf.range(tf.shape(best.places)[1]) < inputs["k"][:, None])
        words = self._labels.pull(tf.reshape(shelf.ids_at(best.places), [-1]))[0]
        codes = tf.reshape(tf.bitcast(words, tf.uint8), [-1, 8 * words.shape[1]])
        names = tf.strings.reduce_join(tf.gather(_BYTES, tf.cast(codes, tf.int32)), axis=1)
        items = tf.where(is_item, tf.reshape(names, tf.shape(is_item)), "")
        return {"items": items, "scores": tf.where(is_item, best.scores, NO_ITEM)}

    def _met(self, conditions: Conditions, labels: Sequence[tf.Tensor]) -> tf.Tensor:
        return conditions.met_by(dict(zip(self._compared, labels[1:], strict=True)))

    def _conditions(self, texts: tf.Tensor) -> Conditions:
        return Conditions(texts, self._compared, self._model.schema.id_rule)

    def _allowed(self, shelf: Shelf, texts: tf.Tensor) -> tf.Tensor:
        """The two tables' bases have the same ids, and their overlays need not."""
        labels, conditions = self._labels, self._conditions(texts)
        base = self._met(conditions, tf.split(labels.weights.read_value(), labels.widths, axis=1))
        changed = labels.new_keys.read_value()
        met = self._met(conditions, labels.pull(tf.concat([changed, shelf.ids[1]], 0)))
        at, size = search(shelf.ids[0], changed)[0][:, None], tf.size(changed)
        return tf.concat([tf.tensor_scatter_nd_update(base, at, met[:size]), met[size:]], 0)

    def recommend(self, inputs: Tensors) -> Tensors:
        histories, seen = self._histories(shelf := self._shelf(), inputs)
        top = self._top(shelf, inputs)
        best = self._model.search(histories, shelf, None, seen, top, self._frozen)
        return self._lists(shelf, best, inputs) | {"known": seen.row_lengths()}

    def filtered(self, inputs: Tensors) -> Tensors:
        top = self._top(shelf := self._shelf(), inputs)

        def of_row(row: tf.Tensor) -> tuple[Best, tf.Tensor]:
            own = {name: column[row : row + 1] for name, column in inputs.items()}
            histories, seen = self._histories(shelf, own)
            barred = seen[:, : tf.size(seen.values) * tf.cast(own["keep_seen"][0] == 0, tf.int32)]
            allowed = self._allowed(shelf, own["where"][0])
            best = self._model.search(histories, shelf, allowed, barred, top, self._frozen)
            return Best(best.places[0], best.scores[0]), tf.size(seen.values)

        best, known = tf.map_fn(
            tf.autograph.experimental.do_not_convert(of_row),
            tf.range(tf.size(inputs["k"])),
            fn_output_signature=(Best(tf.int32, tf.float32), tf.int32),
            parallel_iterations=1,
        )
        best = Best(*(tf.reshape(one, [tf.size(known), top]) for one in best))
        return self._lists(shelf, best, inputs) | {"known": known}

    def embed(self, inputs: Tensors) -> Tensors:
        queries = self._model(self._histories(self._shelf(), inputs)[0], training=False)
        return {"vector": tf.reshape(queries, [-1, int(np.prod(queries.shape[1:]))])}

    def query(self, inputs: Tensors) -> Tensors:
        """`embed`, in half the ops, for a server that has found the histories' vectors itself.

        `history` has them end to end, and `k` how many are each user's.
        """
        model, table, lengths = self._model, self._users(inputs), inputs["k"]
        vectors, total = inputs["history"], tf.reduce_sum(tf.cast(lengths, tf.int64))
        fits = (lengths >= 0) & (total == tf.shape(vectors, tf.int64)[0])
        lengths = checked(lengths, fits, "k", "it must add up to the rows of `history`")
        offsets = tf.pad(tf.cumsum(lengths), [[1, 0]])
        count, no_ids = tf.size(lengths), tf.zeros_like(vectors[:, 0], tf.int64)
        users = model.user_vectors(table and model.pull_side(USERS, table, self._frozen), count)
        histories = Histories(vectors, no_ids, offsets, users, tf.range(count), lengths)
        return {"queries": model(histories, training=False)}

    def meets(self, inputs: Tensors) -> Tensors:
        """For the items that an index has proposed."""
        labels = self._labels.pull(inputs["ids"])
        return {"met": self._met(self._conditions(inputs["where"]), labels)}
