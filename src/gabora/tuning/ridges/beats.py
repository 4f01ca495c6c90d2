"""Telling a second line beside a tracked one from the tracked line's own changes.

A bend or a vibrato moves a line's phase alone, and a fade or a tremolo its level alone. A second line circles around
the first, and so moves both alike for as long as it lasts.
"""

import math

import torch
from torch import Tensor

from gabora.dsp.fourier import power
from gabora.tuning.ridges.local_fits import Sliding

WIDER = 4
"""A second line is sought through a window this many times shorter than the one that is to keep it out."""

_SPAN = 3  # windows over which it must last
_FEWEST_BEATS = 2.5  # in a window, for that to keep it out
_FLATTEST = 0.35  # its orbit around the line: 0 for a circle, 1 for a stroke
_BURSTIEST = 1.6  # its kurtosis: 1 for one line, up to 1.5 for two, and 2 for noise
_MISFIT = 0.2  # the share of the beat in power that it may leave unexplained
_LEAST_HEIGHT = 2  # its power over that of noise


class Beats:
    """Finds lines that a window of `length` steps keeps out and a shorter one lets in. `present` weights each step."""

    def __init__(self, length: float, present: Tensor) -> None:
        self.length, self.present = length, present
        self.windows = Sliding(length, present), Sliding(length / WIDER, present)
        self.masses = [window.sum(present).clamp_min(1e-6) for window in self.windows]
        self.span = Sliding(_SPAN * length, present)
        # A window that an end cuts short keeps nothing out, so near an end the verdict comes from further in.
        count = len(present)
        margin = min(math.ceil(_SPAN * length * 2 / 3), (count - 1) // 2)
        self.inward = torch.arange(count, device=present.device).clamp(margin, count - 1 - margin)

    def found(self, line: Tensor, density: Tensor) -> Tensor:
        """Where a second line lies beside a complex one at zero hertz, in noise of `density`."""
        parts = self.present * torch.stack([line.real, line.imag, power(line)])
        narrow, wide = (window.sum(parts) / mass for window, mass in zip(self.windows, self.masses, strict=True))
        real, imag, beat = wide - narrow
        beside = torch.complex(real, imag)
        level, orbit = power(beside), beside * torch.complex(narrow[0], -narrow[1])
        square, misfit = orbit * orbit, (beat - 2 * orbit.real).square()
        speed = power(beside.diff(prepend=beside[:1])) * (self.length / (2 * math.pi)) ** 2
        local = torch.ones_like(level), level, level**2, speed, power(orbit), square.real, square.imag, misfit
        mass, level, squared, speed, size, real, imag, misfit = self.span.sum(self.present * torch.stack(local))
        found = (
            (speed > _FEWEST_BEATS**2 * level)
            & (torch.hypot(real, imag) < _FLATTEST * size)
            & (squared * mass < _BURSTIEST * level * level)
            & (misfit < _MISFIT * 2 * size)
            & (level > _LEAST_HEIGHT * mass * density * WIDER / self.length)
        )
        return found[self.inward]
