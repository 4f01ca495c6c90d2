"""The two figures of Halvdansson's poster: blurring in pictures, and one spoken word under each augmentation.

Needs `sounds/speech.ogg` (Heather Barnett, LibriSpeech, CC BY 4.0), `speech_commands/` (Pete Warden, Google, CC BY 4.0)
and `rooms/seminar_room.wav`, under the folder that GABORA_DATA names.
"""

import os
from pathlib import Path

import soxr
import torch
from matplotlib.figure import Figure

import gabora as gb
from gabora.augment import Blur, CutMix, Mixup, Noise, Room, SpecAugment, SpectrogramBlur, gaussian_kernel
from gabora.plot.images import decibels, draw

DATA, OUT = Path(os.environ.get("GABORA_DATA", "../shared/data")), Path("out/blurring")
RATE = 16000
STYLE = {"cmap": "magma", "vmin": -70, "vmax": 0}


def figure_1():
    """Signals, and what a Gaussian kernel makes of them. Colours are relative to each panel's own peak."""
    t = torch.arange(RATE) / RATE
    shapes = torch.sin(2 * torch.pi * 1000 * t) * ((t - 0.5).abs() < 0.3) + torch.sin(
        2 * torch.pi * 2500 * t * (t + 0.8)
    )
    shapes[RATE // 4 :: RATE // 2] += 30
    signals = {"Tone, chirp, clicks": shapes, "Speech": gb.read(DATA / "sounds/speech.ogg").samples[0, RATE : 2 * RATE]}
    stft, view = gb.STFT(512, 64), gb.STFT(1024, 32, 640, sample_rate=RATE)
    kernel = gaussian_kernel((41, 41), (1.5, 2))
    titles = {"local": "Local phase: a comb", "absolute": "Absolute phase: a tremolo", "twisted": "Twisted: both"}
    figure = Figure(figsize=(15, 7), layout="constrained")
    for axes, (name, x) in zip(figure.subplots(2, 4, sharex=True, sharey=True), signals.items(), strict=True):
        artist = gb.plot.spectrogram(view, x, ax=axes[0], **STYLE)
        axes[0].set_title(name)
        for ax, (phase, title) in zip(axes[1:], titles.items(), strict=True):
            y = gb.blur(x, stft, kernel, phase=phase)
            gb.plot.spectrogram(view, y, ax=ax, **STYLE)
            ax.set_title(f"{title} ({20 * (y.norm() / x.norm()).log10():.0f} dB)")
    finish(figure, artist, "figure_1.png")


def figure_2():
    """Log-mel spectrograms of one word, on one colour scale."""
    words = [gb.read(sorted(DATA.glob(f"speech_commands/{word}/*.wav"))[0]).samples[0] for word in ("seven", "house")]
    x = torch.stack([torch.nn.functional.pad(word, (0, RATE - len(word))) for word in words])
    room = gb.read(DATA / "rooms/seminar_room.wav")
    response = soxr.resample(room.samples[0].numpy(), room.sample_rate, RATE)
    mel = gb.MelSpectrogram(gb.STFT(1024, 128, sample_rate=RATE), n_mels=128)
    peak = float(mel.magnitude(x[0]).max())

    def picture(signal):
        return decibels(mel.magnitude(signal), peak).clamp_min(-80)

    blur = Blur(RATE, time_width=0.0064, frequency_width=15.6, n_fft=4096, hop_length=128)
    pictures = {
        "Original": picture(x),
        "White noise": picture(Noise(20)(x)),
        "SpecAugment": SpecAugment()(picture(x)),
        "Room": picture(Room([response])(x)),
        "Waveform blur": picture(blur(x)),
        "Spectrogram blur": SpectrogramBlur(time_width=3, frequency_width=2)(picture(x)),
        "Mixup": picture(Mixup(50)(x)),
        "CutMix": picture(CutMix(50)(x)),
    }
    figure = Figure(figsize=(15, 7), layout="constrained")
    for ax, (title, levels) in zip(figure.subplots(2, 4, sharex=True, sharey=True).flat, pictures.items(), strict=True):
        artist = draw(ax, levels[0], mel.times(RATE), torch.arange(128.0), **STYLE)
        ax.set(title=title, ylabel="Mel band")
    finish(figure, artist, "figure_2.png")


def finish(figure, artist, name):
    for ax in figure.axes:
        ax.label_outer()
    figure.colorbar(artist, ax=figure.axes, label="Level (dB)", pad=0.01)
    OUT.mkdir(parents=True, exist_ok=True)
    figure.savefig(OUT / name)
    print(OUT / name)


if __name__ == "__main__":
    if not DATA.is_dir():
        raise SystemExit(f"{DATA} is not a folder. Set GABORA_DATA to the folder of recordings.")
    torch.manual_seed(0)
    figure_1()
    figure_2()
