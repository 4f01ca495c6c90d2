"""A filterbank as a dense matrix, and its bounds by brute force."""

import numpy as np
import torch


def dense_matrix(filters, stride, length, padding=None, dilation=1):
    """`(filter, column, sample)`. Without `padding` the signal is padded to a multiple of the stride, and wraps."""
    filters = np.asarray(filters.detach())
    span = (filters.shape[1] - 1) * dilation + 1
    columns = -(-length // stride) if padding is None else (length + 2 * padding - span) // stride + 1
    matrix = np.zeros((len(filters), columns, length), np.result_type(filters, float))
    for m in range(columns):
        for t in range(filters.shape[1]):
            k = m * stride + t * dilation
            k = k % (columns * stride) if padding is None else k - padding
            if 0 <= k < length:
                matrix[:, m, k] += filters[:, t]
    return torch.from_numpy(matrix)


def svd_bounds(matrix, real=True):
    rows = matrix.flatten(0, 1)
    rows = torch.cat([rows.real, rows.imag]) if real and rows.is_complex() else rows
    values = torch.linalg.svdvals(rows).square()
    return float(values[-1]) if len(rows) >= rows.shape[1] else 0.0, float(values[0])


def grid_bounds(filters, stride, count):
    """The extreme eigenvalues of the alias matrices at `count` frequencies: a route that uses no polyphase parts."""
    spectra = np.fft.fft(np.asarray(filters.detach()).astype(complex), count * stride)
    aliases = spectra.reshape(len(spectra), stride, count).transpose(2, 0, 1)
    values = np.linalg.eigvalsh(aliases.conj().transpose(0, 2, 1) @ aliases) / stride
    return values.min(), values.max()
