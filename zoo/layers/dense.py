"""Dense layers whose first product is taken once per distinct id and shared row."""

from collections.abc import Sequence
from typing import TypeAlias

import tensorflow as tf
import tf_keras as keras

from zoo.embedding.blocks import EMBEDDING
from zoo.layers.activations import activation_layer
from zoo.layers.features import Features, name_axis, rows_of
from zoo.ops import tower
from zoo.ops.library import using_twins

Inputs: TypeAlias = Features | tf.Tensor | Sequence[Features | tf.Tensor]


class SharedDense(keras.layers.Layer):
    """`Dense(units)(features.concat())`, without making that concatenation:

        [user, ad] @ W + b  =  expand(user @ W_user) + ad @ W_ad + b

    It takes Features, a [samples, width] tensor, or a list of these to be set side by side.

    Args:
        units: It gives [samples, units].

    Example:
        hidden = zoo.layers.SharedDense(64)([features, interest])
    """

    def __init__(self, units: int, **kwargs: object) -> None:
        super().__init__(**kwargs)
        self.units = units
        self.kernel: tf.Variable | None = None

    def call(self, inputs: Inputs) -> tf.Tensor:
        parts = _parts(inputs)
        widths = [_width(part) for part in parts]
        if self.kernel is None:  # Keras cannot tell `build` the shape of Features.
            self.kernel = self.add_weight("kernel", [sum(widths), self.units])
            self.bias = self.add_weight("bias", [self.units], initializer="zeros")
            if any(isinstance(part, Features) for part in parts):
                each = [
                    getattr(p, "column_names", range(n)) for p, n in zip(parts, widths, strict=True)
                ]
                name_axis(
                    self.kernel, 0, [f"{at} {n}" for at, some in enumerate(each) for n in some]
                )
        if _can_fuse(self, parts):
            return _fused(parts, [tower.Layer(self.kernel, self.bias)], "linear")
        kernels = tf.split(self.kernel, widths) if len(parts) > 1 else [self.kernel]
        products = [self._multiply(*pair) for pair in zip(parts, kernels, strict=True)]
        return tf.nn.bias_add(tf.add_n(products), self.bias)

    def _multiply(self, inputs: Features | tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
        if not isinstance(inputs, Features):
            return tf.matmul(inputs, kernel)
        pairs = zip(inputs.pieces, rows_of(kernel, inputs.pieces), strict=True)
        terms = [(piece.table, tf.matmul(piece.values, rows)) for piece, rows in pairs]
        return inputs.total(terms, self.units)


class MLP(keras.layers.Layer):
    """A stack of dense layers, each followed by batch norm, the activation and dropout.

    It takes Features, a [samples, width] tensor, or a list of these. It gives [samples, units[-1]].
    With Features, no batch norm, and `relu`, `sigmoid`, `tanh` or `linear`, all of it is one op.

    Args:
        units: Each layer's width.
        activation: `dice`, `prelu`, or any that Keras knows.
        dropout: The share of each layer's outputs that training drops.
        batch_norm: Whether to normalise before each activation.

    Example:
        hidden = zoo.layers.MLP([128, 64], dropout=0.1)(features)
    """

    def __init__(
        self,
        units: Sequence[int],
        activation: str = "relu",
        *,
        dropout: float = 0.0,
        batch_norm: bool = False,
        **kwargs: object,
    ) -> None:
        super().__init__(**kwargs)
        self.stack: list[keras.layers.Layer] = []
        for size in units:
            self.stack.append(keras.layers.Dense(size) if self.stack else SharedDense(size))
            if batch_norm:
                self.stack.append(keras.layers.BatchNormalization(momentum=0.9))
            self.stack.append(activation_layer(activation))
            if dropout:
                self.stack.append(keras.layers.Dropout(dropout))
        is_plain = units and not batch_norm and activation in tower.ACTIVATIONS
        self._activation, self._as_made = activation, is_plain and tuple(map(id, self.stack))

    def call(self, inputs: Inputs, training: bool | None = None) -> tf.Tensor:
        parts = _parts(inputs)
        is_plain = self._as_made == tuple(map(id, self.stack))  # A subclass may add layers.
        if not (is_plain and self.stack[-1].built and _can_fuse(self, parts)):
            for layer in self.stack:
                inputs = layer(inputs)
            return inputs
        layers: list[tower.Layer] = []
        for layer in self.stack:
            if isinstance(layer, SharedDense | keras.layers.Dense):
                layers.append(tower.Layer(layer.kernel, layer.bias))
            elif isinstance(layer, keras.layers.Dropout) and training is not False:
                ones = tf.ones([_samples(parts), layers[-1].kernel.shape[1]])
                layers[-1] = layers[-1]._replace(mask=layer(ones))
        return _fused(parts, layers, self._activation)


def _parts(inputs: Inputs) -> Sequence[Features | tf.Tensor]:
    return inputs if isinstance(inputs, list | tuple) else [inputs]


def _width(part: Features | tf.Tensor) -> int:
    return part.width if isinstance(part, Features) else part.shape[-1]


def _samples(parts: Sequence[Features | tf.Tensor]) -> tf.Tensor:
    return next(part.num_samples for part in parts if isinstance(part, Features))


def _can_fuse(layer: keras.layers.Layer, parts: Sequence[Features | tf.Tensor]) -> bool:
    tensors = [part for part in parts if not isinstance(part, Features)]
    return (
        not using_twins()
        and layer.compute_dtype == "float32"
        and any(isinstance(part, Features) and part.width for part in parts)
        and all(tf.is_tensor(one) and one.shape.rank == 2 and one.shape[1] for one in tensors)
    )


def _fused(
    parts: Sequence[Features | tf.Tensor], layers: Sequence[tower.Layer], activation: str
) -> tf.Tensor:
    inputs, start = [], 0
    for part in parts:
        inputs += [
            one._replace(columns=[start + column for column in one.columns])
            for one in _fields(part)
        ]
        start += _width(part)
    return tower.run_tower(inputs, _samples(parts), layers, activation)


def _fields(part: Features | tf.Tensor) -> list[tower.Fields]:
    if not isinstance(part, Features):
        return [tower.Fields(part, range(part.shape[1]))]
    lookups, pooled = part._lookups
    return [
        *(tower.Fields(b.rows[EMBEDDING], part._columns_of(b), *b.lists[:2]) for b in lookups),
        *(tower.Fields(p.values, p.columns, p.table.row_of) for p in pooled),
        *(
            tower.Fields(p.values, p.columns, p.table.row_of, is_constant=True)
            for p in part.numbers
        ),
    ]
