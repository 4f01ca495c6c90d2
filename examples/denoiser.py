"""One small causal network, trained to remove noise from speech with a mask and then with deep filtering.

It is scored on two speakers that it has not heard, in stretches of the noise recordings that it has not heard.
Needs the Free Spoken Digit Dataset in `fsdd/` and noise in `noise/`, under the folder that GABORA_DATA names.
"""

import os
from pathlib import Path

import soxr
import torch
from torch import nn

import gabora as gb
from gabora.io.audio import write_audio

DATA, OUT = Path(os.environ.get("GABORA_DATA", "../shared/data")), Path("out/denoiser")
RATE, STEPS, BATCH, HIDDEN = 8000, 2500, 16, 96
UNHEARD = ("nicolas", "theo")
STFT = gb.STFT(n_fft=256, hop_length=128)
BINS = len(STFT.frequencies)


class Denoiser(nn.Module):
    def __init__(self, outputs):
        super().__init__()
        self.recurrent, self.head = nn.GRU(BINS, HIDDEN, batch_first=True), nn.Linear(HIDDEN, outputs * BINS)

    def predict(self, c):
        """`(item, output, frequency, time)` from the log spectrogram."""
        hidden, _ = self.recurrent((c.abs() + 1e-2).log().mT / 2)
        return self.head(hidden).unflatten(-1, (-1, BINS)).permute(0, 2, 3, 1)


class Mask(Denoiser):
    """A gain from 0 to 1 for each coefficient."""

    def __init__(self):
        super().__init__(1)

    def forward(self, x):
        return gb.augment.localise(x, STFT, self.predict(STFT(x))[:, 0].sigmoid())


class DeepFilter(Denoiser):
    """The same gain, plus a complex kernel over three bins of the present column and the two before it."""

    def __init__(self):
        super().__init__(1 + 2 * 3 * 3)

    def forward(self, x):
        c = STFT(x)
        gain, real, imaginary = self.predict(c).split([1, 9, 9], 1)
        kernels = torch.complex(real, imaginary).unflatten(1, (3, 3))
        filtered = gain[:, 0].sigmoid() * c + gb.augment.deep_filter(c / 9, kernels, causal=True)
        return STFT.inverse(filtered, x.shape[-1])


def si_sdr(estimate, clean):
    """The scale-invariant signal-to-distortion ratio of each item, in decibels."""
    target = clean * (estimate * clean).sum(-1, keepdim=True) / clean.square().sum(-1, keepdim=True)
    return 10 * (target.square().sum(-1) / (estimate - target).square().sum(-1)).log10()


def speech(unheard):
    """Clips of unit level, end to end."""
    paths = [path for path in sorted(DATA.glob("fsdd/*.wav")) if (path.stem.split("_")[1] in UNHEARD) == unheard]
    clips = [gb.read(paths[number]).samples[0] for number in torch.randperm(len(paths))]
    return torch.cat([clip / clip.std() for clip in clips])


def noises():
    recordings = [gb.read(path) for path in sorted(DATA.glob("noise/*.wav"))]
    return [torch.from_numpy(soxr.resample(each.samples[0].numpy(), each.sample_rate, RATE)) for each in recordings]


def train(model, stream, noise):
    optimiser = torch.optim.Adam(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 5e-3, total_steps=STEPS)
    seconds = stream.unfold(0, RATE, 1)
    for _ in range(STEPS):
        clean = seconds[torch.randint(len(seconds), (BATCH,))]
        optimiser.zero_grad()
        (-si_sdr(model(noise(clean)), clean).mean()).backward()
        nn.utils.clip_grad_norm_(model.parameters(), 5)
        optimiser.step()
        schedule.step()


def main():
    if not all(DATA.joinpath(name).is_dir() for name in ("fsdd", "noise")):
        raise SystemExit(f"{DATA} lacks fsdd/ or noise/. Set GABORA_DATA to the folder that holds them.")
    torch.manual_seed(0)
    stream, clean = speech(unheard=False), speech(unheard=True).unfold(0, RATE, RATE)
    heard, unheard = zip(*(sound.tensor_split([len(sound) * 7 // 10]) for sound in noises()), strict=True)
    results = {"noisy": gb.augment.Noise((-5, 10), recordings=unheard)(clean)}
    for name, kind in (("mask", Mask), ("deep-filter", DeepFilter)):
        torch.manual_seed(1)
        model = kind()
        train(model, stream, gb.augment.Noise((-5, 10), recordings=heard))
        with torch.no_grad():
            results[name] = model(results["noisy"])
        print(f"{name}: {sum(parameter.numel() for parameter in model.parameters()):,} weights", flush=True)

    print(f"SI-SDR on {len(clean)} s of unheard speakers, with its standard error over those seconds:")
    for name, result in results.items():
        scores = si_sdr(result, clean)
        print(f"{name:12} {scores.mean():5.2f} ± {scores.std() / len(scores) ** 0.5:.2f} dB")
        write_audio(OUT / f"{name}.wav", result[:8].flatten() / (1.1 * result[:8].abs().max()), RATE)


if __name__ == "__main__":
    main()
