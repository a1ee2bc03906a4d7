"""The Keras models. Each loads on first use."""

from typing import TYPE_CHECKING

from zoo.models.registry import MODELS
from zoo.runtime import lazy_names

if TYPE_CHECKING:
    from zoo.models.deepctr import DeepCTR
    from zoo.models.dien import DIEN
    from zoo.models.din import DIN
    from zoo.models.esmm import ESMM
    from zoo.models.lr import LogisticRegression
    from zoo.models.mmoe import MMoE
    from zoo.models.rank import Ranker
    from zoo.models.skipgram import SkipGram
    from zoo.models.tagger import Tagger

__all__ = [
    "DIEN",
    "DIN",
    "ESMM",
    "DeepCTR",
    "LogisticRegression",
    "MMoE",
    "Ranker",
    "SkipGram",
    "Tagger",
]

_CLASSES = {entry.target.partition(":")[2]: entry.target for entry in MODELS.values()}
__getattr__, __dir__ = lazy_names(__name__, _CLASSES)
