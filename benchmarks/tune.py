"""A whole default tuning, against one plain spectrogram on the grid that it chose."""

from functools import partial

import torch

import gabora as gb
from benchmarks.harness import Case
from gabora.dsp.signals import example


def case(seconds, rate, device, **settings):
    length = round(seconds * rate)
    x = example().repeat(length // len(example()) + 1)[:length].to(device)
    stft = gb.tune(x, rate, **settings)
    window = torch.hann_window(stft.n_fft, device=device)

    def plain():
        return torch.stft(x, stft.n_fft, stft.hop_length, window=window, pad_mode="constant", return_complex=True).abs()

    name = f"Tuning {seconds:g} s at {rate / 1000:g} kHz, n_fft {stft.n_fft}, hop {stft.hop_length}"
    return Case(
        name + " given" * bool(settings), partial(gb.tune, x, rate, **settings), {"one spectrogram": plain}, 1 / 75
    )


def cases(device):
    yield case(10, 16_000, device)
    yield case(10, 44_100, device)
    yield case(10, 16_000, device, n_fft=1024, hop_length=64)
    yield case(0.5, 8000, device)
