"""Mel bands and PCEN, one number at a time."""

import math

import torch


def triangles(n_fft, sample_rate, n_mels, f_min, f_max):
    low, high = (2595 * math.log10(1 + f / 700) for f in (f_min, f_max))
    edges = [700 * (10 ** ((low + (high - low) * i / (n_mels + 1)) / 2595) - 1) for i in range(n_mels + 2)]
    weights = torch.zeros(n_mels, n_fft // 2 + 1, dtype=torch.float64)
    for band in range(n_mels):
        left, centre, right = edges[band : band + 3]
        for k in range(n_fft // 2 + 1):
            f = k * sample_rate / n_fft
            if left < f < right:
                weights[band, k] = (f - left) / (centre - left) if f <= centre else (right - f) / (right - centre)
    return weights


def pcen(energy, smoothing, gain, bias, exponent, floor):
    smooth, columns = energy[..., :1], []
    for column in energy.split(1, -1):
        smooth = (1 - smoothing) * smooth + smoothing * column
        columns.append((column / (floor + smooth) ** gain + bias) ** exponent - bias**exponent)
    return torch.cat(columns, -1)


def dense_form(function, length):
    """The symmetric matrices `(..., length, length)` of a quadratic function of real signals, by polarisation."""
    basis = torch.eye(length, dtype=torch.float64)
    with torch.no_grad():
        alone, paired = function(basis), function(basis[:, None] + basis)
    return ((paired - alone - alone[:, None]) / 2).movedim((0, 1), (-2, -1))


def small_cnn(**options):
    nn = torch.nn
    return nn.Sequential(nn.Conv2d(1, 4, (3, 2), **options), nn.ReLU(), nn.MaxPool2d(2), nn.Conv2d(4, 2, 3)).double()
