"""Segments that line up with the change points of a piecewise-stationary signal. Writes out/positions.png."""

from pathlib import Path

import torch
from matplotlib import pyplot as plt

import gabora as gb

RATE = 8000
SPANS = torch.tensor([900, 350, 1400, 500, 250, 1100, 650, 1500])
HERTZ = torch.tensor([500, 1500, 900, 2600, 1800, 700, 3100, 1300], dtype=torch.float64)

torch.manual_seed(0)
x = torch.sin(2 * torch.pi / RATE * HERTZ.repeat_interleave(SPANS).cumsum(0)).float()
x += 0.02 * torch.randn_like(x)
changes = (SPANS.cumsum(0)[:-1] - 0.5) / RATE

alone = gb.tune_positions(x, sample_rate=RATE, vary="none")
transforms = {
    "Evenly spaced": gb.STFT(alone.n_fft, float(alone.win_length) / 4, alone.win_length, sample_rate=RATE),
    "Tuned positions, one window length": alone,
    "Tuned positions and lengths": gb.tune_positions(x, sample_rate=RATE),
}

figure, axes = plt.subplots(6, figsize=(11, 10), sharex=True, height_ratios=[3, 1] * 3, layout="constrained")
for (title, stft), above, below in zip(transforms.items(), axes[::2], axes[1::2], strict=True):
    centres = stft.times(len(x))
    borders = (centres[1:] + centres[:-1]) / 2
    miss = (borders[:, None] - changes).abs().amin(0).max() * RATE
    error = (stft.inverse(stft(x), length=len(x)) - x).abs().max()
    print(f"{title}: every change is within {miss:.0f} samples of a border; round-trip error {error:.0e}")

    gb.plot.spectrogram(stft, x, ax=above, range_db=50)
    above.set(title=title, xlabel="")
    above.vlines(changes, 0, RATE / 2, "white", "dashed", linewidth=0.8)
    r = torch.linspace(-0.5, 0.5, 101)[:, None]
    below.plot(centres + r * stft.win_length / RATE, stft.window.profile(r), "tab:blue", linewidth=0.7)
    below.vlines(changes, 0, 1, "black", "dashed", linewidth=0.8)
    below.set(ylabel="Windows", yticks=[], xlim=(0, len(x) / RATE))
axes[-1].set_xlabel("Time (s); dashed lines are the true change points")
Path("out").mkdir(exist_ok=True)
figure.savefig("out/positions.png", dpi=110)
