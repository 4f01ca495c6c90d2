"""Spectrograms in the signal's own units, whatever the window."""

import math

import torch
from torch import Tensor

from gabora.dsp.fourier import multiplicity, power
from gabora.dsp.interpolation import interpolate
from gabora.dsp.windows import segment_offsets
from gabora.frames.stft import STFT

# Raised to this power, the top of a window's main lobe is very nearly a parabola.
_PEAK_POWERS: dict[object, float] = {"hann": 0.23, "blackman": 0.13, "gaussian": 0.03}
_SUMS_PER_OCTAVE = 32


def amplitude(stft: STFT, x: Tensor) -> Tensor:
    """The spectrogram `(..., frequency, time)` in which a sine of amplitude A peaks at A, even between two bins."""
    table = stft.magnitude(x) / _window_sums(stft, x, 1)
    exponent = _PEAK_POWERS.get(stft.window.shape, 0.2)
    below, middle, above = table.clamp_min(torch.finfo(table.dtype).tiny).pow(exponent).unfold(-2, 3, 1).unbind(-1)
    bend = (2 * middle - below - above).clamp_min(torch.finfo(table.dtype).eps * middle)
    lift = (above - below).square() / (8 * bend) * (middle >= torch.maximum(below, above))
    correction = torch.nn.functional.pad((1 + lift / middle).pow(1 / exponent), (0, 0, 1, 1), value=1)
    return _one_sided(stft, table * correction)


def power_density(stft: STFT, x: Tensor) -> Tensor:
    """The spectrogram `(..., frequency, time)` in squared units per hertz: noise adds up to its variance."""
    return _one_sided(stft, stft.map(x, power) / (_window_sums(stft, x, 2) * (stft.sample_rate or 1)))


def _one_sided(stft: STFT, table: Tensor) -> Tensor:
    return table if table.shape[-2] == stft.n_fft else table * multiplicity(stft.n_fft, table)[:, None]


def _window_sums(stft: STFT, x: Tensor, exponent: int) -> Tensor:
    """The sum of a power of each bin's window, looked up from the sums at a few hundred lengths."""
    x = torch.as_tensor(x)
    dtype = torch.promote_types(x.dtype.to_real(), torch.float32)
    lengths = stft.lengths.table(dtype, stft.n_fft if x.is_complex() else None)
    low, high = math.log2(stft.lengths.low), math.log2(stft.lengths.high)
    known = torch.logspace(low, high, 1 + math.ceil(_SUMS_PER_OCTAVE * (high - low)), 2, dtype=dtype).to(lengths)
    sums = stft.window(segment_offsets(stft.n_fft, dtype, known.device), known[:, None]).pow(exponent).sum(-1)
    return (interpolate(sums, known, lengths.flatten(), 0).view_as(lengths) if len(known) > 1 else sums[None]).T
