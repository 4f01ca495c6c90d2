"""Blurring with a kernel for each time-frequency position."""

import torch
from torch import Tensor

from gabora.dsp.convolution import convolve_varying
from gabora.dsp.precision import matched, working


def deep_filter(c: Tensor, kernels: Tensor, *, causal: bool = False) -> Tensor:
    """Replace each coefficient by its own weighted sum of its neighbours: `Σ kernels[q, p, f, t] c[f - q, t - p]`.

    Coefficients past the edges are zero, and phases are taken as they are in `c`. A 1 × 1 kernel is a mask.

    Args:
        c: Coefficients of any frame, `(..., frequency, time)`.
        kernels: `(..., frequency offset, time offset, frequency, time)`, real or complex. Offset zero is in the middle
            of each offset axis, whose size is odd. The other axes broadcast against `c`.
        causal: Use only the present and the past: time offsets run 0, 1, 2, ..., and their number may be even.

    Returns:
        `(..., frequency, time)`, to pass to the frame's `inverse`. Differentiable in `c` and `kernels`.

    Examples:
        >>> c = torch.randn(8, 257, 126, dtype=torch.complex64)
        >>> deep_filter(c, torch.randn(8, 3, 5, 257, 126), causal=True).shape
        torch.Size([8, 257, 126])
    """
    c, kernels = working(c), working(kernels)
    shape = tuple(kernels.shape)
    if c.ndim < 2 or len(shape) < 4 or any(n not in (1, m) for n, m in zip(shape[-2:], c.shape[-2:], strict=True)):
        raise ValueError(
            f"Kernels of shape {shape} do not fit coefficients of shape {tuple(c.shape)}. "
            "Give (..., frequency offset, time offset, frequency, time)."
        )
    height, width = shape[-4:-2]
    if not height % 2 or not width or not (causal or width % 2):
        raise ValueError(
            f"A kernel of {height} × {width} offsets has no middle. Use odd sizes, except in time if causal."
        )
    past = width - 1 if causal else width // 2
    padded = torch.constant_pad_nd(c, (past, width - 1 - past, height // 2, height // 2))
    return convolve_varying(padded, matched(kernels, c))
