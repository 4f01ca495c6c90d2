"""Tracking against librosa's pYIN, which also finds a best path, and against one spectrogram of a long signal."""

from functools import partial

import librosa
import torch

import gabora as gb
from benchmarks.harness import Case


def voice(seconds, rate):
    t = torch.arange(round(seconds * rate), dtype=torch.float64) / rate
    phase = 2 * torch.pi * 220 * t + 300 * torch.sin(t) + torch.sin(35 * t)
    return (phase.sin() + (2 * phase).sin()).float() + 0.3 * torch.randn(len(t))


def cases(device):
    for seconds in (1, 20):
        x = voice(seconds, 22_050)
        ours = partial(gb.track, x.to(device), sample_rate=22_050, f_min=80, f_max=800, orders=(1, 2, 3))
        pyin = partial(librosa.pyin, x.numpy(), sr=22_050, fmin=80, fmax=800)
        yield Case(f"Pitch, {seconds} s at 22 kHz", ours, {"librosa.pyin": pyin})
    x = voice(120, 48_000).to(device)
    ours = partial(gb.track, x, sample_rate=48_000, f_min=50, f_max=400, orders=(1, 2, 3))
    stft = partial(torch.stft, x, 4096, 1024, window=torch.hann_window(4096, device=device), return_complex=True)
    yield Case("Three orders, 120 s at 48 kHz", ours, {"torch.stft": stft})
