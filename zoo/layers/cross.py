"""The cross network of DCN V2 (Wang et al., 2021)."""

import tensorflow as tf
import tf_keras as keras

from zoo.layers.dense import SharedDense
from zoo.layers.features import Features, name_axis


class CrossNetwork(keras.layers.Layer):
    """DCN V2's crosses. Each layer does x ← x0 * (x @ U @ V + b) + x.

    It takes Features, with x0 = `features.concat()`, and gives [samples, features.width].

    Args:
        depth: How many layers.
        rank: The width of U. With 0, one full matrix stands for U @ V.

    Example:
        crossed = zoo.layers.CrossNetwork(2, rank=64)(features)
    """

    def __init__(self, depth: int, rank: int = 0, **kwargs: object) -> None:
        super().__init__(**kwargs)
        self.depth, self.rank = depth, rank
        self.down = [SharedDense(rank) for _ in range(depth if rank else 0)]
        self.up: list[SharedDense] = []

    def call(self, features: Features) -> tf.Tensor:
        if not self.up:
            self.up.extend(SharedDense(features.width) for _ in range(self.depth))
        first = crossed = features.concat()
        for level, up in enumerate(self.up):
            inputs = crossed if level else features
            crossed = first * up(self.down[level](inputs) if self.rank else inputs) + crossed
            reader = self.down[level] if self.rank else up
            for weight, axis in ((reader.kernel, 0), (up.kernel, 1), (up.bias, 0)):
                name_axis(weight, axis, features.column_names)
        return crossed
