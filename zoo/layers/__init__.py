"""Keras layers that take a model's Features, and work on each sample table at its own size."""

from zoo.layers.activations import Dice
from zoo.layers.attention import LocalActivation
from zoo.layers.crf import CRF
from zoo.layers.cross import CrossNetwork
from zoo.layers.dense import MLP, SharedDense
from zoo.layers.fm import FactorizationMachine
from zoo.layers.recurrent import GRU
from zoo.layers.transformer import Transformer
from zoo.layers.wide import Wide

__all__ = [
    "CRF",
    "GRU",
    "MLP",
    "CrossNetwork",
    "Dice",
    "FactorizationMachine",
    "LocalActivation",
    "SharedDense",
    "Transformer",
    "Wide",
]
