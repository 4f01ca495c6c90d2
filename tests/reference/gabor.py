"""Gabor frames, the NSGT and scattering as their defining sums."""

import numpy as np
import torch

from tests.reference.stft import direct_stft


def gabor_atoms(window, n_fft, hop, period):
    """Every atom on a circle of `period` samples, `(channel, segment, time)`, with the phase of an STFT."""
    offsets = np.arange(len(window)) - len(window) // 2
    waves = np.exp(2j * np.pi * np.arange(n_fft)[:, None] * (offsets + n_fft // 2) / n_fft)
    atoms = np.zeros((n_fft, period // hop, period), complex)
    for segment in range(period // hop):
        atoms[:, segment, (segment * hop + offsets) % period] = np.asarray(window) * waves
    return torch.from_numpy(atoms)


def direct_nsgt(x, centres, hop, columns):
    """Filter the mirrored signal to each band, and sample that. Centres run from 0 to 0.5 cycles per sample."""
    size, centres = hop * (columns - 1), np.asarray(centres)
    x = np.pad(np.asarray(x), (0, size - len(x)))
    bins = np.arange(-size, 2 * size)
    spectrum, frequencies = np.fft.fft(np.r_[x, x[::-1]])[bins], bins / (2 * size)
    knots = np.r_[-centres[1], centres, 1 - centres[-2]]

    def windows(f):
        return np.sin(np.pi / 2 * np.stack([np.interp(f, knots, row) for row in np.eye(len(knots))[1:-1]])) ** 2

    total = sum((windows(f) ** 2).sum(0) for f in (frequencies, -frequencies, 1 - frequencies))
    waves = np.exp(2j * np.pi * frequencies[:, None] * (hop * np.arange(columns) - 0.5))
    c = (windows(frequencies) / np.sqrt(total + 1e-30) * spectrum) @ waves * np.sqrt(hop / 2) / size
    c[:, [0, -1]] /= np.sqrt(2)
    return torch.from_numpy(c)


def direct_scattering(x, frames):
    """Each order's outputs by path, and the energy left over. Frames are Hann: `(n_fft, hop, columns)`."""
    signals, outputs = {(): np.asarray(x)}, {}
    for n_fft, hop, columns in frames:
        centres, length = hop * np.arange(columns), len(next(iter(signals.values())))
        r = (np.arange(length) - centres[:, None]) / n_fft
        gain = n_fft * (np.cos(np.pi * r) ** 4 * (abs(r) < 0.5)).sum(0)
        parents, signals = signals, {}
        for path, signal in parents.items():
            c = direct_stft(signal / np.sqrt(gain), n_fft, centres, n_fft).numpy()
            outputs[path] = torch.from_numpy(c[0].real.copy())
            signals |= {(*path, j): abs(c[j]) * (1 if 2 * j == n_fft else np.sqrt(2)) for j in range(1, len(c))}
    return outputs, sum((signal**2).sum() for signal in signals.values())
