"""Redraws the scattering figures of Dörfler's lectures: envelopes, pitch, beats and frequency modulation.

Run `python examples/scattering.py`. It writes to out/scattering/.
"""

from pathlib import Path

import torch
from matplotlib.figure import Figure

import gabora as gb
from gabora.plot.scattering import scattering_order

OUT = Path("out/scattering")
RATE, SECONDS = 16000, 4
T = torch.arange(RATE * SECONDS, dtype=torch.float64) / RATE
FRAMES = [gb.STFT(512, 64, sample_rate=RATE), gb.STFT(128, 8), gb.STFT(8, 2)]


def wave(hertz):
    return torch.sin(2 * torch.pi * hertz * T)


def tone(pitch, envelope, cycles=0, harmonics=5):
    return sum(envelope / n * torch.sin(2 * torch.pi * n * (pitch * T + cycles)) for n in range(1, harmonics + 1))


def note(start, attack=0.3, stop=None):
    rise, fall = (T - start) / attack, ((stop or start + 1.4) - T) / 0.3
    return torch.sin(torch.pi / 2 * torch.minimum(rise, fall).clamp(0, 1)) ** 2


def tremolo(hertz):
    return 1 + 0.6 * wave(hertz)


LONG = note(0.3, stop=3.7)
SIGNALS = {
    "envelopes": (
        "One pitch: a sharp attack, then a 20 Hz tremolo",
        tone(500, note(0.3, attack=0.005) + note(2.3) * tremolo(20)),
    ),
    "pitch": (
        "One sharp attack at two pitches: order 1 moves, and order 2 stays",
        tone(500, note(0.3, attack=0.005)) + tone(750, note(2.3, attack=0.005)),
    ),
    "pitch_with_tremolo": (
        "One 20 Hz tremolo at two pitches",
        tone(500, note(0.3) * tremolo(20)) + tone(750, note(2.3) * tremolo(20)),
    ),
    "beats": (
        "500 Hz alone, then with 512 Hz: order 2 shows the beats of each harmonic",
        tone(500, LONG) + tone(512, note(2, stop=3.7)),
    ),
    "frequency_modulation": (
        "A steady tone, then an 8 Hz vibrato",
        tone(500, note(0.3)) + tone(500, note(2.3), cycles=0.15 * wave(8)),
    ),
}

scattering = gb.GaborScattering(FRAMES)
OUT.mkdir(parents=True, exist_ok=True)
for name, (title, x) in SIGNALS.items():
    figure = Figure(figsize=(13, 3.8), layout="constrained")
    plain, first, second = figure.subplots(1, 3, sharex=True)
    gb.plot.spectrogram(FRAMES[0], x, ax=plain, range_db=50)
    scattering_order(scattering, x, 1, ax=first, range_db=50)
    scattering_order(scattering, x, 2, ax=second, range_db=50)
    plain.set(title="Gabor transform", ylim=(0, 4000), xlim=(0, SECONDS))
    first.set(title="Order 1", ylim=(0, 4000))
    second.set(title="Order 2, over all carriers", ylim=(1, 80))
    figure.suptitle(title)
    figure.savefig(OUT / f"{name}.png", dpi=100)
    print(OUT / f"{name}.png")
