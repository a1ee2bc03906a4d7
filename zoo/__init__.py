"""Fast Keras models for ads, search and recommendation, on billions of sparse ids.

The names in `__init__.pyi` load on first use, so that `zoo --help` does not wait for TensorFlow.
"""

import lazy_loader

from zoo.core.runtime import hide_tensorflow_noise

hide_tensorflow_noise()
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
