"""Pictures. Each function takes `ax=`, reads its axes from the module, and returns the artist."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
