"""Damped notes through a short and a long window: different spectrograms, which agree once each is smoothed.

Run `python examples/damped_notes.py`. It writes out/damped_notes.png.
"""

from pathlib import Path

import torch
from matplotlib.figure import Figure

import gabora as gb
from gabora.features.equivalence import window_equivalence
from gabora.plot.images import decibels, draw

RATE = 4000
T = torch.arange(2 * RATE, dtype=torch.float64) / RATE
NOTES = [(0.2, 220), (0.45, 330), (0.7, 277), (0.95, 440), (1.2, 220), (1.2, 277)]  # onset in seconds, pitch in hertz


def note(onset, pitch):
    age = (T - onset).clamp_min(0)
    return sum(torch.exp(-8 * n * age) / n * torch.sin(2 * torch.pi * n * pitch * age) for n in (1, 2, 3))


x = sum(note(*played) for played in NOTES)
stfts = [gb.STFT(512, 8, length, window="gaussian", scale="energy", sample_rate=RATE) for length in (96, 320)]
plain = [gb.Spectrogram(stft)(x) for stft in stfts]
equivalence = window_equivalence(*stfts)
smoothed = [equivalence.first(plain[0]), equivalence.second(plain[1])]

figure = Figure(figsize=(11, 7), layout="constrained")
rows = figure.subplots(2, 2, sharex=True, sharey=True)
for (label, pair), axes in zip({"As computed": plain, "Smoothed": smoothed}.items(), rows, strict=True):
    print(f"{label}: the spectrograms differ by {(pair[0] - pair[1]).norm() / pair[0].norm():.1e}")
    for stft, picture, ax in zip(stfts, pair, axes, strict=True):
        levels = decibels(picture.sqrt(), float(pair[1].max().sqrt()))
        draw(ax, levels, stft.times(len(x)), stft.frequencies, cmap="magma", vmin=-50, vmax=0)
        ax.set(title=f"{label}: window of {1000 * stft.win_length / RATE:.0f} ms", ylim=(0, 1500))
Path("out").mkdir(exist_ok=True)
figure.savefig("out/damped_notes.png", dpi=100)
