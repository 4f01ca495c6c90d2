"""The frozen and the streaming mel spectrogram against the module that they were made from."""

from functools import partial

import torch

import gabora as gb
from benchmarks.harness import Case


def streamed(live, x, size):
    return torch.cat([*map(live.push, x.split(size, -1)), live.flush()], -1)


def cases(device):
    stft = gb.STFT(512, 160, 400, sample_rate=16000)
    mel = gb.MelSpectrogram(stft, 64, compression=gb.PCEN(reference=1)).to(device)
    for batch, seconds in ((1, 1), (32, 4)):
        x = torch.randn(batch, 16000 * seconds, device=device)
        work, offline = f"mel and PCEN, {batch} × {seconds} s", {"original": partial(mel, x)}
        yield Case(f"Frozen {work}", partial(gb.freeze(mel), x), offline)
        for size in (160, 16000):
            yield Case(f"Streamed {work}, blocks of {size}", partial(streamed, gb.stream(mel), x, size), offline)
