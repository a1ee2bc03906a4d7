"""Fast Keras models for ads, search and recommendation, on billions of sparse ids.

Names load on first use, so that `zoo --help` does not wait for TensorFlow.
"""

from zoo.errors import InputError, NotLearningWarning, TrainingError
from zoo.runtime import hide_tensorflow_noise, lazy_names

hide_tensorflow_noise()

_LAZY = {
    "Feature": "zoo.data.schema:Feature",
    "Schema": "zoo.data.schema:Schema",
    "Files": "zoo.data.formats:Files",
    "Features": "zoo.layers.features:Features",
    "Model": "zoo.models.base:Model",
    "ModelSettings": "zoo.models.settings:ModelSettings",
    "setting": "zoo.settings:setting",
    "load_model": "zoo.models.registry:load_model",
    "main": "zoo.cli.main:run_model",
    "keras": "tf_keras",
    "layers": "zoo.layers",
    "models": "zoo.models",
}
__getattr__, __dir__ = lazy_names(__name__, _LAZY)
__all__ = ["InputError", "NotLearningWarning", "TrainingError"]
__all__ += list(_LAZY)
