"""How far an extractor's features move when a signal is deformed."""

import math
from collections.abc import Callable
from typing import NamedTuple

import torch
from numpy.typing import ArrayLike
from torch import Tensor

from gabora.dsp.precision import widened, working
from gabora.frames.frame import Frame


class Movement(NamedTuple):
    """Distances for each signal, `(...)`, where Φ is the extractor and y the deformed x.

    Attributes:
        ratio: `features / signal`, which no scaling of Φ changes: 0 for invariance, and 1 for Φ(x) = x.
        features: |Φ(y) - Φ(x)| / |Φ(x)|.
        signal: |y - x| / |x|.
        expansion: |Φ(y) - Φ(x)| / |y - x|. It is at most 1 for `GaborScattering`.
    """

    ratio: Tensor
    features: Tensor
    signal: Tensor
    expansion: Tensor


def invariance(
    extractor: Callable[[Tensor], Tensor],
    x: Tensor | ArrayLike,
    deformation: Callable[[Tensor], Tensor] | Tensor | ArrayLike,
) -> Movement:
    """Measure how far features move under a deformation, relative to how far the signal does. Differentiable.

    Args:
        extractor: A module or function that takes `(..., time)` and keeps the leading axes.
        x: The signals, `(..., time)`.
        deformation: One from `deformations`, an augmentation in training mode, any function that keeps the
            shape of `x`, or the deformed signals themselves.

    Returns:
        A `Movement`. A ratio of two zeros, as for a signal that the deformation left alone, is zero.

    Examples:
        >>> import gabora as gb
        >>> from gabora.features.deformations import phase
        >>> tone = torch.sin(0.3 * torch.arange(8000)) * torch.hann_window(8000)
        >>> bool(invariance(gb.STFT(512).magnitude, tone, phase(1.0)).ratio < 1e-3)
        True
    """
    x = working(x)
    y = working(deformation(x.clone()) if callable(deformation) else deformation)
    if not x.ndim or y.shape != x.shape:
        raise ValueError(
            f"The signal has shape {tuple(x.shape)}, and the deformed one {tuple(y.shape)}. Make them equal."
        )
    if torch.equal(x, y):
        raise ValueError("The deformation changed nothing. If it is an augmentation, put it in training mode.")
    batch, before = x.shape[:-1], extractor(x)
    if not isinstance(before, Tensor) or before.shape[: len(batch)] != batch:
        raise ValueError(f"The extractor must give one tensor whose shape begins with {tuple(batch)}.")

    def norm(values: Tensor) -> Tensor:
        return torch.linalg.vector_norm(widened(values).reshape(*batch, math.prod(values.shape[len(batch) :])), dim=-1)

    def size(c: Tensor) -> Tensor:
        return extractor.energy(widened(c)).sqrt() if isinstance(extractor, Frame) else norm(c)

    moved, deformed = size(extractor(y) - before), norm(y - x)
    features, signal = _share(moved, size(before)), _share(deformed, norm(x))
    return Movement(_share(features, signal), features, signal, _share(moved, deformed))


def _share(part: Tensor, whole: Tensor) -> Tensor:
    return part / torch.where(part == 0, 1, whole)
