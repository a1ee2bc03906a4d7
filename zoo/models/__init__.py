"""The Keras models. Each loads on first use."""

from zoo.models.registry import MODELS
from zoo.runtime import lazy_names

_CLASSES = {entry.target.partition(":")[2]: entry.target for entry in MODELS.values()}
__getattr__, __dir__ = lazy_names(__name__, _CLASSES)
