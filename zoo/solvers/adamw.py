"""AdamW (Loshchilov and Hutter, 2019), as Transformers are trained with it."""

from collections.abc import Iterable, Sequence
from typing import Any

import tensorflow as tf
import tf_keras as keras

from zoo.core.errors import InputError
from zoo.embedding.optimizers import scheduled_rate

_WARM_UP, _LAST_SHARE = 0.1, 0.02  # Of the planned updates, and of the rate.
_BETAS, _EPSILON = (0.9, 0.999), 1e-8


class AdamW(keras.optimizers.legacy.Optimizer):
    """The gradient is clipped to a norm of 1. Of an embedding matrix, only the rows in use move.

    Without a `schedule`, the rate rises over the start of the planned steps, and then falls.
    """

    def __init__(
        self, rate: float, schedule: str, decay: float, accumulate: int, factors: dict[Any, float]
    ) -> None:
        """`factors` are on the rates of some weights, by their `ref()`."""
        super().__init__("AdamW")
        self._set_hyper("learning_rate", rate)
        self._schedule, self._decay, self._accumulate = schedule, decay, accumulate
        object.__setattr__(self, "_factors", factors)  # Keras would track it.
        self._plan: tf.Variable | None = None

    def plan(self, steps: int) -> None:
        """From now on. With 0, there is no end in sight, and the rate stays as it is."""
        assert self._plan is not None
        if self._accumulate > 1 and 0 < steps < 2 * self._accumulate:
            raise InputError(
                f"accumulate: {self._accumulate} is too much for the {steps} steps of this "
                "training; lower it, or raise --epochs"
            )
        self._plan.assign([int(self.iterations), steps])

    def _create_slots(self, var_list: Sequence[tf.Variable]) -> None:
        for weight in var_list:
            for name in ("m", "v", "sum")[: 2 + (self._accumulate > 1)]:
                self.add_slot(weight, name)
        if self._plan is None:  # It is stored with the slots, so a resumed run keeps it.
            self._plan = self.add_weight("plan", [2], tf.int64, "zeros")
            self._weights.append(self._plan)

    def apply_gradients(self, grads_and_vars: Iterable[tuple[Any, tf.Variable]]) -> None:
        pairs = list(grads_and_vars)
        with tf.init_scope():
            self._create_all_weights([weight for _, weight in pairs])
        steps = self.iterations.assign_add(1)
        if self._accumulate == 1:
            return self._update(pairs, steps)
        sums = [self.get_slot(weight, "sum") for _, weight in pairs]
        for total, (gradient, _) in zip(sums, pairs, strict=True):
            is_sparse = isinstance(gradient, tf.IndexedSlices)
            (total.scatter_add if is_sparse else total.assign_add)(gradient)

        def update() -> None:
            means = (
                _like(one, total / self._accumulate)
                for (one, _), total in zip(pairs, sums, strict=True)
            )
            self._update(list(zip(means, (weight for _, weight in pairs), strict=True)), steps)
            for total in sums:
                total.assign(tf.zeros_like(total))

        return tf.cond(steps % self._accumulate == 0, update, lambda: None)

    def _share_of_rate(self, steps: tf.Tensor) -> tf.Tensor:
        if self._schedule:
            return scheduled_rate(1, self._schedule, steps - 1)
        first, planned = tf.unstack(self._plan)
        done = tf.cast((steps - first) / tf.maximum(planned, 1), tf.float32)
        share = tf.minimum(done / _WARM_UP, tf.maximum((1 - done) / (1 - _WARM_UP), _LAST_SHARE))
        return tf.where(planned > 0, share, 1.0)

    def _update(self, pairs: Sequence[tuple[Any, tf.Variable]], steps: tf.Tensor) -> None:
        gradients = [_once_each(gradient) for gradient, _ in pairs]
        norm = tf.maximum(tf.linalg.global_norm(gradients), 1)
        usual = self._get_hyper("learning_rate", tf.float32) * self._share_of_rate(steps)
        powers = [beta ** tf.cast(steps // self._accumulate, tf.float32) for beta in _BETAS]

        def move(weight: tf.Variable, gradient: Any) -> None:
            rate = usual * self._factors.get(weight.ref(), 1)
            m, v = self.get_slot(weight, "m"), self.get_slot(weight, "v")
            if isinstance(gradient, tf.IndexedSlices):
                rate *= tf.sqrt(1 - powers[1]) / (1 - powers[0])
                _update_rows(weight, m, v, gradient.indices, gradient.values / norm, rate)
                return
            if self._decay and weight.shape.rank > 1:
                weight.assign_sub(rate * self._decay * weight)
            tf.raw_ops.ResourceApplyAdam(
                var=weight.handle,
                m=m.handle,
                v=v.handle,
                lr=rate,
                beta1_power=powers[0],
                beta2_power=powers[1],
                epsilon=_EPSILON,
                beta1=_BETAS[0],
                beta2=_BETAS[1],
                grad=gradient * (1 / norm),
            )

        for gradient, (_, weight) in zip(gradients, pairs, strict=True):
            with tf.device(weight.device):  # On a cluster, its server.
                move(weight, gradient)

    def get_config(self) -> dict[str, Any]:
        return {
            "name": self._name,
            "learning_rate": self._serialize_hyperparameter("learning_rate"),
        }


def _like(gradient: Any, mean: tf.Tensor) -> Any:
    """An embedding matrix's is sparse, with the rows that were in use."""
    if not isinstance(gradient, tf.IndexedSlices):
        return mean
    rows = tf.where(tf.reduce_any(mean != 0, 1))[:, 0]
    return tf.IndexedSlices(tf.gather(mean, rows), rows)


def _once_each(gradient: Any) -> Any:
    if not isinstance(gradient, tf.IndexedSlices):
        return gradient
    rows, places = tf.unique(gradient.indices)
    return tf.IndexedSlices(
        tf.math.unsorted_segment_sum(gradient.values, places, tf.size(rows)), rows
    )


def _update_rows(
    weight: tf.Variable,
    m: tf.Variable,
    v: tf.Variable,
    rows: tf.Tensor,
    gradient: tf.Tensor,
    rate: tf.Tensor,
) -> None:
    means = []
    for slot, beta, new in zip((m, v), _BETAS, (gradient, tf.square(gradient)), strict=True):
        means.append(beta * tf.gather(slot, rows) + (1 - beta) * new)
        slot.scatter_update(tf.IndexedSlices(means[-1], rows))
    weight.scatter_sub(tf.IndexedSlices(rate * means[0] / (tf.sqrt(means[1]) + _EPSILON), rows))
