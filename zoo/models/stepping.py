"""From a model's `train_step`, `test_step` and `predict_step` to the steps that loops call."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from zoo.cluster.batches import BatchDispatcher
from zoo.cluster.dispatch import Dispatcher
from zoo.data.batch import Batch
from zoo.data.reader import BatchReader
from zoo.data.schema import Schema
from zoo.loop.loops import Step
from zoo.models.compiling import Compiling, TracedSteps
from zoo.models.rows import RowModel
from zoo.ops.library import plain_errors


class Stepping(Compiling, RowModel):
    schema: Schema

    def use_schema(self, schema: Schema) -> None:
        """Takes on the same features with other scales and boundaries, which are constants."""
        self.schema, self._traced_steps = schema, TracedSteps()

    def weighted(self, batch: Batch, by_class: tuple[float, ...] = ()) -> Batch:
        """With the weights that training uses."""
        if not by_class and self.weight_scale == 1:
            return batch
        factors = tf.gather(by_class, tf.cast(batch.labels[:, 0], tf.int32)) if by_class else 1
        return batch._replace(weights=batch.weights * factors * self.weight_scale)

    def _unscaled(self, outputs: dict[str, Any]) -> dict[str, Any]:
        """The loss is shown under the given weights, as that of validation is."""
        is_scaled = self.weight_scale != 1 and "loss" in outputs
        return outputs | {"loss": outputs["loss"] / self.weight_scale} if is_scaled else outputs

    def traced_step(self, mode: str, reader: BatchReader, by_class: tuple[float, ...] = ()) -> Step:
        self.build_weights()
        method: Callable[[Batch], dict[str, Any]] = getattr(self, f"{mode}_step")
        counter = getattr(self, f"_{mode}_counter")  # The TensorBoard callback's step.

        def step(batch: Batch) -> dict[str, Any]:
            counter.assign_add(1)
            if mode != "train":
                return method(batch)
            return self._unscaled(method(self.weighted(batch, by_class)))

        traced: dict[Any, Any] = {}
        is_eager = self.run_eagerly  # Keras asks every layer each time.

        def run(batch: Batch) -> dict[str, Any]:
            with plain_errors():
                if is_eager:
                    return step(batch)
                if not traced:
                    state = self.weight_scale, self.trainable, len(self.trainable_weights)
                    key, seed = (mode, by_class, *state), self.settings.seed
                    traced[mode] = self._traced_steps.get(step, key, reader.spec, seed)
                # An ordinary call would spend a millisecond on checking the tensors' specs.
                return traced[mode]._call_flat(batch.tensors(), traced[mode].captured_inputs)

        def run_and_keep_up(batch: Batch) -> dict[str, Any]:
            outputs = run(batch)
            self.embedder.upkeep.after_step(self.steps, batch.kept.numpy()[:, :1].reshape(-1))
            return outputs

        keeps_up = mode == "train" and self.trainable and self.embedder.upkeep.is_active
        return run_and_keep_up if keeps_up else run

    def _dispatched(self, reader: BatchReader) -> tuple[Dispatcher, Step]:
        """The workers take the steps, and what is left for the chief is the upkeep."""
        assert self.cluster
        device, upkeep = self.cluster.dense_device, self.embedder.upkeep

        def on_worker(batch: Batch) -> dict[str, Any]:
            own, self.dense_device = self.dense_device, device
            try:
                return self._unscaled(self.train_step(self.weighted(batch)))
            finally:
                self.dense_device = own

        def settled_step() -> int:
            self.settle()
            return self.steps

        dispatcher = BatchDispatcher(self.cluster, reader, on_worker, self.embedder.steps)
        if upkeep.is_active:
            dispatcher.on_times = upkeep.see_task
            dispatcher.keep_up = lambda: upkeep.after_tasks(self.steps, settled_step)
        return dispatcher, dict
