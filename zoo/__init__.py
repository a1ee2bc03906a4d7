"""Fast Keras models for ads, search and recommendation, on billions of sparse ids.

Names load on first use, so that `zoo --help` does not wait for TensorFlow.
"""

from typing import TYPE_CHECKING

from zoo.errors import InputError, NotLearningWarning, TrainingError
from zoo.runtime import hide_tensorflow_noise, lazy_names

if TYPE_CHECKING:
    import tf_keras as keras

    from zoo import generated, layers, models
    from zoo.cli.main import run_model as main
    from zoo.data.feature import Feature
    from zoo.data.formats import Files
    from zoo.data.schema import Schema
    from zoo.layers.features import Features
    from zoo.models.base import Model
    from zoo.models.registry import load_model
    from zoo.models.settings import ModelSettings
    from zoo.settings import setting

__all__ = [
    "Feature",
    "Features",
    "Files",
    "InputError",
    "Model",
    "ModelSettings",
    "NotLearningWarning",
    "Schema",
    "TrainingError",
    "generated",
    "keras",
    "layers",
    "load_model",
    "main",
    "models",
    "setting",
]

hide_tensorflow_noise()

_LAZY = {
    "Feature": "zoo.data.feature:Feature",
    "Schema": "zoo.data.schema:Schema",
    "Files": "zoo.data.formats:Files",
    "Features": "zoo.layers.features:Features",
    "Model": "zoo.models.base:Model",
    "ModelSettings": "zoo.models.settings:ModelSettings",
    "setting": "zoo.settings:setting",
    "load_model": "zoo.models.registry:load_model",
    "main": "zoo.cli.main:run_model",
    "generated": "zoo.generated",
    "keras": "tf_keras",
    "layers": "zoo.layers",
    "models": "zoo.models",
}
__getattr__, __dir__ = lazy_names(__name__, _LAZY)
