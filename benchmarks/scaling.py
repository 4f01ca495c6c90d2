"""Ten times the input against the input, both too large for the cache: 60 s and ten minutes at 16 kHz."""

from functools import partial

import torch

import gabora as gb
from benchmarks.harness import Case

RATE = 16_000


def cases(device):
    stft = gb.STFT(1000, 250, sample_rate=RATE).to(device)
    works = {
        "STFT": stft,
        "MelSpectrogram": gb.MelSpectrogram(stft, 64),
        "ConstantQ": gb.ConstantQ(RATE),
        "GaborScattering": gb.GaborScattering([gb.STFT(128, 32), gb.STFT(16, 8)]),
        "Filterbank": gb.Filterbank.random(32, 251, 8),
        "synchrosqueeze": partial(gb.synchrosqueeze, stft),
        "blur": partial(gb.blur, stft=stft, kernel=gb.augment.gaussian_kernel((11, 11), (4, 0.8))),
        "Room": gb.augment.Room(torch.randn(RATE)),
        "track": partial(gb.track, sample_rate=RATE, f_min=50, f_max=200, orders=(1, 2)),
    }
    long = torch.randn(9_600_023, device=device)
    for name, work in works.items():
        work = work.to(device) if isinstance(work, torch.nn.Module) else work
        yield Case(name, partial(work, long), {"a tenth of it": partial(work, long[:960_017])}, 1 / 12)
