"""An export and its deltas, as a model that `predict` can use."""

import contextlib
from collections.abc import Iterator, Sequence

import numpy as np
import tensorflow as tf

from zoo.artifacts.loaded import LoadedExport
from zoo.artifacts.lookups import request_schema
from zoo.artifacts.saved_model import input_name, output_names
from zoo.artifacts.versions import newest
from zoo.core.errors import InputError
from zoo.core.files import PathLike
from zoo.data.batch import Batch
from zoo.data.inputs import open_source
from zoo.data.schema import Schema
from zoo.data.tensors import decode_table
from zoo.models.unseen import WatchedReader
from zoo.ops.library import plain_errors
from zoo.tasks.base import BaseTask, Outputs
from zoo.tasks.choice import task_for


class _ExportedTask(BaseTask):
    """An export's outputs. They need no code of the task that it was trained for."""

    def __init__(self, schema: Schema, served: Sequence[str]) -> None:
        self.served = {name: name for name in sorted(served)}  # By the names of `predict`.
        with contextlib.suppress(InputError):
            if schema.targets:
                self.served = output_names(task_for(schema).output_names)

    @property
    def output_names(self) -> Sequence[str]:
        return list(self.served)

    @property
    def array_names(self) -> Sequence[str]:
        return [name for name in self.served if name.startswith("score")]


class ExportedModel:
    def __init__(self, folder: PathLike) -> None:
        self._loaded = LoadedExport(newest(folder))
        if self._loaded.schema and self._loaded.schema.events:
            raise InputError(f"{folder} recommends items and scores no samples; use `zoo serve`")
        if delta := self._loaded.export.combined_deltas():
            self._loaded = self._loaded.with_delta(delta)
        if not self._loaded.schema:
            raise InputError(f"{self._loaded.missing_file} is missing; copy the whole export")
        self.schema = request_schema(
            self._loaded.schema, self._loaded.export.about.get("joins", {})
        )
        if self.schema.takes_text or (not self.schema.labels and self.schema.texts):
            raise InputError(
                f"{folder} is the export of a tagger or a T5, for `zoo serve`; predict from its run"
            )
        # A linear model's export has no rows for weights of 0.
        self.keeps_all_ids = max(self._loaded.export.formats, default=0) > 1
        self.task = _ExportedTask(self.schema, list(self._loaded.outputs["serving_default"]))

    def predict_batches(
        self, x: object, batch_size: int | None = None, *, keep: Sequence[str] = ()
    ) -> Iterator[tuple[Batch, Outputs]]:
        """Single ids go in as they were spelled, as they would in a request."""
        source, schema = open_source(x), self.schema.replace(labels=(), weight=None, group=None)
        spelled = [f.name for f in schema.features if f.kind == "id" and source.keeps(f.name)]
        spelled += schema.texts
        watched = self if self._loaded.export.about else None
        reader = WatchedReader(
            watched, source, schema, batch_size or self.task.scoring_batch_size, [*keep, *spelled]
        )
        for batch in reader.read(scoring=True):
            columns = decode_table(batch.tables[0], schema.flat_layout)
            columns |= {name: batch.kept[:, at] for at, name in enumerate(spelled, len(keep))}
            with plain_errors():
                request = {input_name(name): column for name, column in columns.items()}
                scores = self._loaded.call("serving_default", request)
            yield (
                batch,
                {name: tf.convert_to_tensor(scores[one]) for name, one in self.task.served.items()},
            )

    def has_rows(self, vocabulary: str, ids: np.ndarray) -> np.ndarray:
        if vocabulary not in self._loaded.export.about.get("dims", [vocabulary]):
            return np.ones(len(ids), bool)  # It is only the key of a side table.
        return self._loaded.has_rows(vocabulary, ids)
