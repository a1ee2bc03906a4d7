"""The work behind `zoo data`: from raw logs to samples that train fast."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
