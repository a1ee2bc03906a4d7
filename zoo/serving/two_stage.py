"""One request that retrieves candidates with one model, and orders them with another."""

import functools
from collections.abc import Callable

import numpy as np
import pandas as pd
import tensorflow as tf

from zoo.artifacts.export import NO_ITEM
from zoo.artifacts.saved_model import input_name
from zoo.core.errors import InputError
from zoo.data import cells
from zoo.data.events.log import MISSING
from zoo.data.feature import MAIN, ListSyntax
from zoo.data.inputs import Files
from zoo.data.kept import read_by_id
from zoo.data.list_cells import split_texts
from zoo.serving.requests import Arrays
from zoo.serving.settings import ServeSettings
from zoo.serving.watcher import Served, Watcher

SIGNATURES = {"recommend_ranked": "recommend", "filtered_ranked": "filtered"}
Score = Callable[[Served, str, Arrays], dict[str, np.ndarray]]


class TwoStage:
    """It fills in the ranker's inputs that follow from the item or the history: the item's column,
    those of the items' table, and `history_` before any of these. The request has the others."""

    def __init__(self, settings: ServeSettings, retriever: Served, ranker: Watcher) -> None:
        schema = retriever.model.schema
        if not (schema and schema.events):
            raise InputError("--ranker needs a --model that retrieves: twotower, sasrec or tdm")
        self.ranker, self._candidates, self._item = ranker, settings.candidates, schema.events[1]
        self._ids, self._cells = pd.Index([], np.int64), dict[str, np.ndarray]()
        if settings.items:
            self._read_items(settings.items, schema.id_rule)
        self._id_rule = schema.id_rule
        self.specs(retriever, "recommend_ranked")

    def _read_items(self, path: str, id_rule: int) -> None:
        source, item = Files(path).open(), self._item
        names = [name for name in source.sample_of([item]).columns if name and name != item]
        self._ids, table = read_by_id(source, item, names, id_rule)
        self._cells = {input_name(n): np.append(table[n].to_numpy(), b"") for n in names}

    def _is_filled(self, name: str) -> bool:
        return bool({name, name.removeprefix("history_")} & {input_name(self._item), *self._cells})

    def specs(self, retriever: Served, signature: str) -> dict[str, tf.TensorSpec]:
        model, own = self.ranker.served.model, retriever.model.inputs[SIGNATURES[signature]]
        theirs = model.inputs["serving_default"]
        if input_name(self._item) not in theirs or "score" not in model.outputs["serving_default"]:
            raise InputError(f"--ranker must give a `score`, and take the item as {self._item!r}")
        for name in theirs.keys() & own.keys():
            if (theirs[name].dtype, theirs[name].shape) != (own[name].dtype, own[name].shape):
                raise InputError(f"the two models take the input {name!r} in different forms")
        return {name: spec for name, spec in theirs.items() if not self._is_filled(name)} | own

    def syntaxes(self) -> dict[str, ListSyntax]:
        return self.ranker.served.syntaxes

    def answer(
        self, score: Score, retriever: Served, signature: str, inputs: Arrays
    ) -> dict[str, np.ndarray]:
        ranker, wanted, first = self.ranker.served, inputs["k"], SIGNATURES[signature]
        own = {name: inputs[name] for name in retriever.model.inputs[first]}
        found = score(retriever, first, own | {"k": np.maximum(wanted, self._candidates)})
        shape = len(wanted), min(wanted.max(initial=0), found["items"].shape[1])
        items, scores = np.full(shape, b"", object), np.full(shape, NO_ITEM, np.float32)
        second = "rank" if "rank" in ranker.model.inputs else "serving_default"
        for row, listed in enumerate(found["items"]):
            if len(candidates := listed[listed != b""]):
                user = {name: column[row : row + 1] for name, column in inputs.items()}
                ranked = score(ranker, second, self._inputs(ranker, user, candidates))["score"]
                best = np.argsort(-ranked, kind="stable")[: max(wanted[row], 0)]
                items[row, : len(best)], scores[row, : len(best)] = candidates[best], ranked[best]
        return {"items": items, "scores": scores, "known": found["known"]}

    def _inputs(self, ranker: Served, user: Arrays, candidates: np.ndarray) -> Arrays:
        """A shared table of which the user decides all has one row."""
        specs, inputs = ranker.model.inputs["serving_default"], {}
        history, schema = user["history"][user["history"] != b""], ranker.model.schema
        rows = functools.cache(lambda of_history: self._rows(history if of_history else candidates))
        for name, spec in specs.items():
            if not self._is_filled(name):
                inputs[name] = user[name]
                continue
            of_history = name not in (input_name(self._item), *self._cells)
            column = name.removeprefix("history_") if of_history else name
            texts = history if of_history else candidates
            if column in self._cells:
                texts = self._cells[column][rows(of_history)]
                if f"history_{column}" in specs:  # As `zoo data sequences` writes it.
                    texts = np.where(texts == b"", MISSING, texts)
            inputs[name] = texts[None] if of_history else self._as_input(name, spec, texts)
        layouts = schema.layouts if schema and "rank" in ranker.model.inputs else ()
        tables = [[input_name(f.name) for f in one.features] for one in layouts if one.name != MAIN]
        once = {n for names in tables if all(len(inputs[n]) == 1 for n in names) for n in names}
        weights = {f.weights for f in schema.features if f.name in once} if schema else set()
        return {
            name: array
            if name in once | weights
            else np.repeat(array, len(candidates) // len(array), 0)
            for name, array in inputs.items()
        }

    def _rows(self, items: np.ndarray) -> np.ndarray:
        return self._ids.get_indexer(cells.to_ids(pd.Series(items, dtype=object), self._id_rule)[0])

    def _as_input(self, name: str, spec: tf.TensorSpec, texts: np.ndarray) -> np.ndarray:
        if spec.shape.rank == 2:
            lists = split_texts(texts.tolist(), self.syntaxes()[name])
            width = spec.shape[1] or max(map(len, lists))
            texts = np.array([[*one, *[b""] * (width - len(one))] for one in lists], object)
        if spec.dtype == tf.string:
            return texts
        return cells.to_numbers(pd.Series(texts.ravel(), name=name)).reshape(texts.shape)
