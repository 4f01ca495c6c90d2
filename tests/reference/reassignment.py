"""Synchrosqueezing and reassignment by their textbook formulas, one coefficient at a time, for a Hann window."""

import numpy as np
import torch


def _coefficients(x, n_fft, centres, lengths):
    """Each bin's row, column, value with phase at the centre, frequency in bins and time in samples."""
    k = np.arange(len(x))
    for (row, column), length in np.ndenumerate(np.broadcast_to(lengths, (n_fft // 2 + 1, len(centres)))):
        u = k - centres[column]
        wave = x * np.exp(-2j * np.pi * row * u / n_fft) * (abs(u) < length / 2)
        window = np.cos(np.pi * u / length) ** 2
        derivative = -np.pi / length * np.sin(2 * np.pi * u / length)
        value = wave @ window
        frequency = row - (wave @ derivative / value).imag * n_fft / (2 * np.pi)
        time = centres[column] + (wave @ (u * window) / value).real
        yield row, column, value, int(np.clip(round(frequency), 0, n_fft // 2)), time


def slow_synchrosqueeze(x, n_fft, centres, lengths):
    result = np.zeros((n_fft // 2 + 1, len(centres)), complex)
    for row, column, value, target, _ in _coefficients(x.numpy(), n_fft, centres.numpy(), lengths):
        result[target, column] += value * (1 if 2 * row in (0, n_fft) else 2) / n_fft
    return torch.from_numpy(result)


def slow_reassign(x, n_fft, centres, lengths):
    result = np.zeros((n_fft // 2 + 1, len(centres)))
    for _, _, value, target, time in _coefficients(x.numpy(), n_fft, centres.numpy(), lengths):
        result[target, abs(centres.numpy() - time).argmin()] += abs(value) ** 2
    return torch.from_numpy(result)
