"""Classifiers on any front-end, their training, and a fair comparison between them. It takes tensors, never paths."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
