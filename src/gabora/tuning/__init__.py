"""Fitting a transform to a signal. Takes samples, never paths."""

from gabora.tuning import losses

__all__ = ["losses"]
