"""The DFT of real or complex segments, its adjoint, and powers of the result's modulus."""

from typing import Any

import torch
from torch import Tensor

from gabora.dsp.blocks import is_small
from gabora.dsp.precision import real_dtype


def dft(x: Tensor) -> Tensor:
    """The DFT along the last axis: one-sided for real `x`, two-sided for complex."""
    if x.is_complex():
        return torch.fft.fft(x)
    return _RealDFT.apply(x) if x.requires_grad and not is_small(x.numel()) else torch.fft.rfft(x)


def dft_adjoint(c: Tensor, n_fft: int) -> Tensor:
    """The adjoint of `dft`, for the norm in which a one-sided bin counts for its mirror too."""
    if c.shape[-1] == n_fft:
        return torch.fft.ifft(c, norm="forward")
    return torch.fft.irfft(c, n_fft, norm="forward")


def multiplicity(n_fft: int, like: Tensor) -> Tensor:
    """How many bins of the full spectrum each one-sided bin stands for: 1 at DC and Nyquist, 2 between."""
    counts = torch.ones(n_fft // 2 + 1, dtype=real_dtype(like.dtype), device=like.device)
    counts[1 : (n_fft + 1) // 2].fill_(2)
    return counts


def signed_bins(n_fft: int, rows: int, device: torch.device) -> Tensor:
    """The frequency of the first `rows` bins in cycles per segment. Those past Nyquist are negative."""
    bins = torch.arange(rows, device=device)
    return torch.where(bins > n_fft // 2, bins - n_fft, bins)


def power(c: Tensor) -> Tensor:
    """The squared modulus of a real or complex tensor."""
    if not c.is_complex():
        return c * c
    return _Power.apply(c) if c.requires_grad and not is_small(c.numel()) else _Power.forward(c)


def modulus(c: Tensor) -> Tensor:
    """`c.abs()`, several times faster on complex data. The gradient is zero where `c` is."""
    if not c.is_complex():
        return c.abs()
    return _Modulus.apply(c) if c.requires_grad else _Modulus.forward(c)


def raised(c: Tensor, exponent: float) -> Tensor:
    """`|c| ** exponent`, with a finite gradient where `c` is zero."""
    if exponent == 2:
        return power(c)
    size = modulus(c)
    if exponent == 1:
        return size
    if exponent > 1 or not size.requires_grad:
        return size**exponent
    present = size.detach().sign()
    return (size + (1 - present)) ** exponent * present


class _RealDFT(torch.autograd.Function):
    """`rfft` with a real inverse FFT as its backward pass, where torch pads and runs a complex one."""

    generate_vmap_rule = True

    @staticmethod
    def forward(x: Tensor) -> Tensor:
        return torch.fft.rfft(x)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Tensor], output: Tensor) -> None:
        ctx.n_fft = inputs[0].shape[-1]

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Tensor:
        return dft_adjoint(grad * multiplicity(ctx.n_fft, grad).reciprocal(), ctx.n_fft)


class _Power(torch.autograd.Function):
    generate_vmap_rule = True

    @staticmethod
    def forward(c: Tensor) -> Tensor:
        real, imag = torch.view_as_real(c.resolve_conj()).square().unbind(-1)
        return real + imag

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Tensor], output: Tensor) -> None:
        ctx.save_for_backward(*inputs)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Tensor:
        return ctx.saved_tensors[0] * (2 * grad)


class _Modulus(torch.autograd.Function):
    generate_vmap_rule = True

    @staticmethod
    def forward(c: Tensor) -> Tensor:
        return _Power.forward(c).sqrt_()

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Tensor], output: Tensor) -> None:
        ctx.save_for_backward(*inputs, output)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Tensor:
        c, size = ctx.saved_tensors
        return c * (grad / size.clamp_min(torch.finfo(size.dtype).tiny ** 0.5))
