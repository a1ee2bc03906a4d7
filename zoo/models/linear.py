"""What `lr` and `rank`'s linear scorer share: a sum of weights, each of which can be read."""

from collections.abc import Iterator

import pandas as pd
import tensorflow as tf

from zoo.core.errors import InputError
from zoo.embedding.linear import LinearEmbedder
from zoo.layers.features import Features
from zoo.layers.wide import wide_terms
from zoo.models.base import Model
from zoo.models.coefficients import weight_frames


class LinearModel(Model):
    takes_any_task = False

    def call(self, features: Features) -> tf.Tensor:
        return features.total(wide_terms(features), 1)

    def coefficients(self, data: object = None) -> pd.DataFrame:
        """The weights other than 0, as `feature`, `id` and `weight`, the largest first.

        Args:
            data: An id that came as text is kept as its hash. It is spelled out if it occurs here.
        """
        return pd.concat(self.coefficient_chunks(data), ignore_index=True)

    def coefficient_chunks(self, data: object = None) -> Iterator[pd.DataFrame]:
        if not isinstance(self.embedder, LinearEmbedder):
            raise InputError("only a linear scorer has a weight for each id")
        self.build_weights()
        return weight_frames(self.embedder, self.schema, data)
