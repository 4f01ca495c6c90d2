"""Time-frequency transforms that tune themselves, learn from data, invert exactly and state how stable they are."""

import lazy_loader

# The public names are listed once, in __init__.pyi, and load on first use, so that importing gabora is instant.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
