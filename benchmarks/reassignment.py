"""Synchrosqueezing against ssqueezepy, and reassignment against librosa. Both peers run on the CPU."""

from functools import partial

import librosa
import ssqueezepy
import torch

import gabora as gb
from benchmarks.harness import Case


def synchrosqueezing(length, n_fft, hop, target, device):
    x, window = torch.randn(length), torch.hann_window(n_fft).numpy()
    return Case(
        f"Synchrosqueezing, {length:,} samples, n_fft {n_fft}, hop {hop}",
        partial(gb.synchrosqueeze, gb.STFT(n_fft, hop).to(device), x.to(device)),
        {"ssqueezepy": partial(ssqueezepy.ssq_stft, x.numpy(), window, n_fft=n_fft, hop_len=hop)},
        target,
    )


def reassignment(length, n_fft, hop, device):
    """The peer gives only the new coordinates. Ours also adds the energy up on the grid."""
    x = torch.randn(length)
    return Case(
        f"Reassignment, {length:,} samples, n_fft {n_fft}, hop {hop}",
        partial(gb.reassign, gb.STFT(n_fft, hop).to(device), x.to(device)),
        {"librosa": partial(librosa.reassigned_spectrogram, x.numpy(), n_fft=n_fft, hop_length=hop)},
        2,
    )


def cases(device):
    yield synchrosqueezing(160_000, 512, 32, 3, device)
    yield synchrosqueezing(4000, 256, 32, 2, device)
    yield synchrosqueezing(2_880_000, 2048, 256, 2, device)
    yield reassignment(160_000, 512, 32, device)
    yield reassignment(4000, 256, 32, device)
