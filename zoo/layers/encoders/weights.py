"""Gives a network the weights of a pretrained model, by their names there."""

from collections.abc import Mapping

import numpy as np
import tensorflow as tf
import tf_keras as keras

from zoo.core.errors import InputError, within
from zoo.core.hub import Pretrained
from zoo.core.settings import Json
from zoo.layers.transformer import LayerNorm

# By the name of a weight or a layer there. Several, joined by spaces, stand side by side here.
Names = Mapping[str, tf.Variable | keras.layers.Layer]
_ACTIVATIONS = {
    "gelu": "gelu",
    "relu": "relu",
    "gelu_new": lambda inputs: tf.nn.gelu(inputs, approximate=True),
}


def activation_of(name: str) -> object:
    if name not in _ACTIVATIONS:
        raise InputError(f"its activation {name!r} is none of {', '.join(_ACTIVATIONS)}")
    return _ACTIVATIONS[name]


def under(prefix: str, names: Names) -> Names:
    return {" ".join(prefix + one for one in some.split()): to for some, to in names.items()}


class Config(dict):
    """A model's config.json, over the defaults that transformers has for it."""

    def __init__(self, given: Json, **defaults: object) -> None:
        super().__init__(defaults | {name: one for name, one in given.items() if one is not None})

    def __missing__(self, name: str) -> None:
        raise InputError(f"the encoder's config.json lacks {name!r}")


def load_weights(pretrained: Pretrained, names: Names) -> None:
    arrays = pretrained.weights()

    def assign(
        weight: tf.Variable, layers: str, suffix: str = "", *, transposed: bool = False
    ) -> None:
        wanted = [name + suffix for name in layers.split()]
        for name in (name for name in wanted if name not in arrays):
            raise InputError(f"its weights lack {name}")
        array = np.concatenate([arrays[name] for name in wanted]).astype(np.float32, copy=False)
        if array.size != weight.shape.num_elements():
            raise InputError(f"its {wanted[0]} has another shape than its config.json says")
        array = tf.transpose(array.reshape(len(array), -1)) if transposed else array
        weight.assign(tf.reshape(array, weight.shape))

    with within(pretrained.origin):
        for name, target in names.items():
            if isinstance(target, tf.Variable):
                assign(target, name)
                continue
            is_norm = isinstance(target, LayerNorm)
            weight, bias = (target.gamma, target.beta) if is_norm else (target.kernel, target.bias)
            assign(weight, name, ".weight", transposed=not is_norm)
            if bias is not None:
                assign(bias, name, ".bias")
