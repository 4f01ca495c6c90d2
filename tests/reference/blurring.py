"""Blurring as it is defined: a dense analysis matrix, a sum over the kernel, and least squares."""

import numpy as np
import torch

from tests.reference.stft import direct_stft


def literal_blur(x, stft, kernel, phase):
    x, kernel, n_fft = np.asarray(x), np.asarray(kernel), stft.n_fft
    centres = stft.times(len(x)).detach().numpy()
    bins = np.arange(n_fft)
    bins = np.where(bins > n_fft // 2, bins - n_fft, bins)[:, None]
    lengths = np.atleast_2d(stft.win_length.detach().numpy())
    lengths = lengths[abs(bins[:, 0])] if len(lengths) > 1 else lengths
    margin = n_fft // 2 if stft.pad_mode == "reflect" else 0
    impulses = np.pad(np.eye(len(x), dtype=complex), ((0, 0), (margin, margin)), "reflect")
    window = stft.window
    atoms = np.stack(
        [direct_stft(e, n_fft, centres + margin, lengths, window.shape, window.scale) for e in impulses], -1
    )
    origins = 0 * centres if phase == "local" else centres
    atoms = atoms * np.exp(2j * np.pi * bins * (n_fft // 2 - origins) / n_fft)[..., None]
    c, blurred = atoms @ x, np.zeros(atoms.shape[:2], complex)
    for (row, column), weight in np.ndenumerate(kernel):
        q, p = row - kernel.shape[0] // 2, column - kernel.shape[1] // 2
        for n in range(max(0, p), min(len(centres), len(centres) + p)):
            source = np.roll(c[:, n - p], q)
            if phase == "twisted":  # from the source's origin of phase to this column's, shifted by q bins
                turns = np.roll(bins[:, 0], q) * centres[n - p] - (bins[:, 0] - q) * centres[n]
                source = source * np.exp(2j * np.pi * turns / n_fft)
            blurred[:, n] += weight * source
    y = np.linalg.lstsq(atoms.reshape(-1, len(x)), blurred.flatten())[0]
    return torch.from_numpy(y if np.iscomplexobj(x) else y.real.copy())
