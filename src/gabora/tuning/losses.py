"""Losses that are lower for a sharper picture, a regulariser for window lengths, and two for filterbanks.

Each sharpness loss takes magnitudes, or complex coefficients, `(..., frequency, time)`. It is computed per item, does
not depend on level, and is zero on silence. All take the same two options:

- `lengths`: the number of true columns of each item, `(...)`. Padding beyond them is skipped.
- `reduction`: `"mean"` over items, the default, or `"none"` for one value each.
"""

from typing import Any, Literal

import torch
from torch import Tensor
from torch.nn.functional import pad

from gabora.dsp.fourier import modulus
from gabora.dsp.precision import working
from gabora.tuning.stability import condition, tightness

__all__ = ["condition", "entropy", "kurtosis", "l1_over_l2", "renyi_entropy", "tightness", "total_variation"]

Reduction = Literal["mean", "none"]

_PLANE = (-2, -1)
_TINY = 1e-30


def entropy(magnitude: Tensor, *, lengths: Tensor | None = None, reduction: Reduction = "mean") -> Tensor:
    """Shannon entropy in nats, -Σ p log p, where p is each bin's share of the total magnitude."""
    return _reduce(_Entropy.apply(_magnitudes(magnitude, lengths)), reduction)


def renyi_entropy(
    magnitude: Tensor, *, order: float = 3.0, lengths: Tensor | None = None, reduction: Reduction = "mean"
) -> Tensor:
    """Rényi entropy in nats, log(Σ pᵅ) / (1 - α), with p as in `entropy`, which is the limit at order α = 1.

    For the entropy of the energy distribution, pass squared magnitudes.
    """
    if not order > 0:
        raise ValueError(f"order={order} is not positive.")
    if order == 1:
        return entropy(magnitude, lengths=lengths, reduction=reduction)
    share = _shares(magnitude, lengths)
    peak = _nonzero(share.detach().amax(_PLANE))  # relative to the peak, high powers cannot underflow
    total = ((share / peak[..., None, None]).clamp_min(_TINY).pow(order) * (share > 0)).sum(_PLANE)
    return _reduce((_nonzero(total).log() + order * peak.log()) / (1 - order), reduction)


def kurtosis(
    magnitude: Tensor, *, weights: Tensor | None = None, lengths: Tensor | None = None, reduction: Reduction = "mean"
) -> Tensor:
    """Minus the kurtosis over frequency, E[m⁴] / E[m²]², averaged over segments with `weights` `(..., time)`.

    Segments weigh the same by default, and silent ones never count.
    """
    magnitude = _magnitudes(magnitude, lengths)
    peak = magnitude.detach().amax(-2, keepdim=True)
    energy = (magnitude / _nonzero(peak)).square()
    per_segment = energy.square().mean(-2) / _nonzero(energy.mean(-2)).square()
    weights = (peak[..., 0, :] != 0) * (magnitude.new_ones(()) if weights is None else weights)
    return _reduce(-(weights * per_segment).sum(-1) / _nonzero(weights.sum(-1)), reduction)


def l1_over_l2(magnitude: Tensor, *, lengths: Tensor | None = None, reduction: Reduction = "mean") -> Tensor:
    """The ratio of the ℓ¹ norm to the ℓ² norm: the root of the number of bins that are effectively in use."""
    share = _shares(magnitude, lengths)
    return _reduce(share.detach().sum(_PLANE).sign() * _nonzero(share.square().sum(_PLANE)).rsqrt(), reduction)


def total_variation(win_length: Tensor, *, radius: int = 1, guide: Tensor | None = None) -> Tensor:
    """Non-local total variation of a table of window lengths θ `(frequency, time)`.

    It is the sum over bins i of √(Σ_j γ_ij (θ_i - θ_j)²), where j ranges over the bins within `radius` of i in both
    directions. Pass `win_length.log()` to weigh ratios of lengths, not differences.

    Args:
        win_length: The table. Either axis may have size one.
        radius: The half-width of the neighbourhood, in bins.
        guide: Sets γ_ij = exp(-(g_i - g_j)²), so that lengths may change where the guide does. Without it γ = 1.
    """
    table = torch.atleast_2d(working(win_length))
    reach = [min(radius, size - 1) for size in table.shape[-2:]]
    total = 0 * table
    for up in range(-reach[0], reach[0] + 1):
        for later in range(-reach[1], reach[1] + 1):
            if up or later:
                squares = _differences(table, up, later).square()
                total = total + (squares if guide is None else squares / _differences(guide, up, later).square().exp())
    return (_nonzero(total).sqrt() * (total != 0)).sum()


class _Entropy(torch.autograd.Function):
    """Entropy with one temporary each way. It is the default loss, and plain autograd takes eight."""

    generate_vmap_rule = True

    @staticmethod
    def forward(magnitude: Tensor) -> Tensor:
        logs, total = _Entropy.log_shares(magnitude)
        return -logs.mul_(magnitude).sum(_PLANE) / total[..., 0, 0]

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Tensor], output: Tensor) -> None:
        ctx.save_for_backward(*inputs, output)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Tensor:
        magnitude, value = ctx.saved_tensors
        logs, total = _Entropy.log_shares(magnitude)
        return logs.add_(value[..., None, None]).mul_(-grad[..., None, None] / total)

    @staticmethod
    def log_shares(magnitude: Tensor) -> tuple[Tensor, Tensor]:
        total = _nonzero(magnitude.sum(_PLANE, keepdim=True))
        return (magnitude / total).add_(_TINY).log_(), total


def _differences(table: Tensor, up: int, later: int) -> Tensor:
    """Each entry less its neighbour at the given offsets, and zero where that neighbour does not exist."""
    here = (max(-later, 0), max(later, 0), max(-up, 0), max(up, 0))
    there = (here[1], here[0], here[3], here[2])
    return pad(pad(table, [-n for n in here]) - pad(table, [-n for n in there]), here)


def _magnitudes(magnitude: Tensor, lengths: Tensor | None) -> Tensor:
    magnitude = working(magnitude)
    if magnitude.ndim < 2:
        raise ValueError(f"A picture has shape (..., frequency, time), not {tuple(magnitude.shape)}.")
    if magnitude.is_complex():
        magnitude = modulus(magnitude)
    if lengths is None:
        return magnitude
    columns = torch.arange(magnitude.shape[-1], device=magnitude.device)
    return torch.where(columns < torch.as_tensor(lengths, device=magnitude.device)[..., None, None], magnitude, 0)


def _shares(magnitude: Tensor, lengths: Tensor | None) -> Tensor:
    magnitude = _magnitudes(magnitude, lengths)
    return magnitude * _nonzero(magnitude.sum(_PLANE, keepdim=True)).reciprocal()


def _nonzero(divisor: Tensor) -> Tensor:
    return torch.where(divisor == 0, 1, divisor)


def _reduce(per_item: Tensor, reduction: Reduction) -> Tensor:
    if reduction not in ("mean", "none"):
        raise ValueError(f"reduction={reduction!r} is not known. Use mean or none.")
    return per_item.mean() if reduction == "mean" else per_item
