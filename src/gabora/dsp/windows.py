"""Window shapes, sampled at any real length and offset."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, get_args

import torch
from torch import Tensor

Shape = Callable[[Tensor], Tensor]
Scale = Literal["peak", "energy", "area"]


def hann(r: Tensor) -> Tensor:
    """½ + ½ cos 2πr on |r| < ½."""
    return 0.5 + 0.5 * torch.cos(2 * math.pi * r.clamp(-0.5, 0.5))


def blackman(r: Tensor) -> Tensor:
    """0.42 + 0.5 cos 2πr + 0.08 cos 4πr on |r| < ½."""
    raised = hann(r)
    return raised * (0.36 + 0.64 * raised)


def gaussian(r: Tensor) -> Tensor:
    """exp(-18 r²), so that the length spans six standard deviations. Only the segment's ends cut it."""
    # Beyond r = 1.5 it is under 3e-18. Holding it there avoids subnormal numbers, which are very slow.
    return torch.exp(-18 * r.clamp(-1.5, 1.5).square())


SHAPES: dict[str, Shape] = {"hann": hann, "gaussian": gaussian, "blackman": blackman}


@dataclass(frozen=True)
class Window:
    """A window shape and how it is scaled.

    Attributes:
        shape: A name in `SHAPES`, or a function of r = offset / length, which is used on -½ ≤ r < ½.
        scale: What equals one: the window's `"peak"`, its `"energy"` or its `"area"`.
    """

    shape: str | Shape = "hann"
    scale: Scale = "peak"

    def __post_init__(self) -> None:
        if not (callable(self.shape) or (isinstance(self.shape, str) and self.shape in SHAPES)):
            raise ValueError(
                f"window={self.shape!r} is not known. Use one of {', '.join(SHAPES)}, "
                "or a function of r that gives the window on -0.5 <= r < 0.5."
            )
        if callable(self.shape):
            try:
                self.profile(torch.zeros(1))
            except TypeError as error:
                raise ValueError(
                    "A window of your own must map a tensor of r = offset / length to its values, such as "
                    "lambda r: torch.cos(torch.pi * r). torch's window functions take a size instead."
                ) from error
        if self.scale not in get_args(Scale):
            raise ValueError(f"scale={self.scale!r} is not known. Use one of {', '.join(get_args(Scale))}.")

    def __call__(self, offsets: Tensor, lengths: Tensor) -> Tensor:
        """Sample windows at `offsets` `(..., n)` from their centres; `lengths` `(..., 1)` broadcasts against them."""
        return self._scaled(self.profile(offsets / lengths))

    def profile(self, r: Tensor) -> Tensor:
        """The shape at `r`, with a peak of one."""
        if isinstance(self.shape, str):
            return SHAPES[self.shape](r)
        peak = self.shape(torch.linspace(-0.5, 0.5, 1025, dtype=r.dtype, device=r.device)).max()
        return self.shape(r.clamp(-0.5, 0.5)) * ((r >= -0.5) & (r < 0.5)) / peak

    def reach(self, height: float) -> float:
        """How far past its centre, in lengths, the window stays above `height` times its peak."""
        r = torch.linspace(0, 0.5, 2001, dtype=torch.float64)
        return float((r * (self.profile(r) >= height)).max())

    def _scaled(self, values: Tensor) -> Tensor:
        if self.scale == "energy":
            return values * values.square().sum(-1, keepdim=True).rsqrt()
        return values / values.sum(-1, keepdim=True) if self.scale == "area" else values


def segment_offsets(n_fft: int, dtype: torch.dtype, device: torch.device | None = None) -> Tensor:
    """The offset of each sample of a segment from its centre."""
    return torch.arange(-(n_fft // 2), n_fft - n_fft // 2, dtype=dtype, device=device)
