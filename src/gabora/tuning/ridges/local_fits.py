"""Weighted sums and straight-line fits under a Gaussian window that slides along a sequence."""

import math

import torch
from scipy.fft import next_fast_len
from torch import Tensor

from gabora.dsp.windows import gaussian

_STIFFNESS = 0.3  # holds back a slope where the data lie to one side, so that a fit does not run off past them


class Sliding:
    """A Gaussian window of unit area and `length` steps, centred on each value of sequences shaped as `like`."""

    def __init__(self, length: float, like: Tensor) -> None:
        self.count = len(like)
        self.size = next_fast_len(self.count + math.ceil(length), real=True)
        self._offsets = torch.fft.fftfreq(self.size, -length / self.size, dtype=like.dtype, device=like.device)
        self._spectra: list[Tensor] = []

    def moments(self, x: Tensor, count: int) -> Tensor:
        """Sums of real `(..., time)` times the powers from 0 of the offset in standard deviations, `(count, ...)`."""
        for power in range(len(self._spectra), count):
            window = gaussian(self._offsets)
            self._spectra.append(torch.fft.rfft(window / window.sum() * (6 * self._offsets) ** power))
        spectrum = torch.fft.rfft(x, self.size)
        return torch.stack([torch.fft.irfft(spectrum * w, self.size)[..., : self.count] for w in self._spectra[:count]])

    def sum(self, x: Tensor) -> Tensor:
        """The weighted sum of `(..., time)` about each value."""
        return self.moments(x, 1)[0]

    def fit(self, y: Tensor, weights: Tensor) -> Tensor:
        """`y` smoothed: the value at each centre of the line that fits best around it. `weights` are positive."""
        mass, first, second = self.moments(weights, 3)
        second = second + _STIFFNESS * mass
        level, slope = self.moments(weights * y, 2)
        return (second * level - first * slope) / (second * mass - first * first)
