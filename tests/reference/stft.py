"""The STFT as its defining sum, and frames as dense matrices."""

import numpy as np
import torch

SHAPES = {
    "hann": lambda r: np.where(abs(r) < 0.5, 0.5 + 0.5 * np.cos(2 * np.pi * r), 0),
    "blackman": lambda r: np.where(abs(r) < 0.5, 0.42 + 0.5 * np.cos(2 * np.pi * r) + 0.08 * np.cos(4 * np.pi * r), 0),
    "gaussian": lambda r: np.exp(-18 * r**2),
}


def direct_stft(x, n_fft, centres, lengths, window="hann", scale="peak"):
    x, centres = np.asarray(x), np.asarray(centres, dtype=float)
    bins = np.arange(n_fft if np.iscomplexobj(x) else n_fft // 2 + 1)
    bins = np.where(bins > n_fft // 2, bins - n_fft, bins)
    lengths = np.broadcast_to(np.asarray(lengths, dtype=float), (len(bins), len(centres)))
    result = np.zeros(lengths.shape, complex)
    for i, t in enumerate(centres):
        k = np.arange(int(t) - n_fft, int(t) + n_fft)
        k = k[(k - t >= -n_fft / 2) & (k - t < n_fft / 2)]
        w = SHAPES[window]((k - t) / lengths[:, i, None])
        w /= {"peak": 1, "energy": np.linalg.norm(w, axis=1)[:, None], "area": w.sum(1)[:, None]}[scale]
        samples = np.where((k >= 0) & (k < len(x)), x[k.clip(0, len(x) - 1)], 0)
        result[:, i] = (w * samples * np.exp(-2j * np.pi * bins[:, None] * (k - t + n_fft // 2) / n_fft)).sum(1)
    return torch.from_numpy(result)


def dense_frame_operator(frame, length):
    """The Gram matrix of a frame on real signals, from `forward` and `energy` alone, by polarisation."""
    with torch.no_grad():
        c = frame(torch.eye(length, dtype=torch.float64))
        return torch.stack([(frame.energy(c + row) - frame.energy(c - row)) / 4 for row in c])


def relative_error(actual, expected):
    return float((actual.detach() - expected).norm() / expected.norm())
