"""The augmentations against audiomentations, its torch port and torchaudio."""

from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import audiomentations
import soundfile
import torch
import torch_audiomentations
import torchaudio
from torch_audiomentations.utils.convolution import convolve as port_convolve

import gabora as gb
from benchmarks.floors import RATE, passes, stfts
from benchmarks.harness import OnArrays, Subject

FOLDER = TemporaryDirectory()


def item_by_item(transform):
    return {"audiomentations": OnArrays(lambda items: [transform(item, RATE) for item in items])}


def as_files(sounds):
    paths = [Path(FOLDER.name, f"{sounds.shape[1]}-{number}.wav") for number in range(len(sounds))]
    for path, sound in zip(paths, sounds, strict=True):
        soundfile.write(path, sound.numpy(force=True), RATE, "FLOAT")
    return paths


def add_noise(x, noise):
    return torchaudio.functional.add_noise(x, noise, 10 + 20 * torch.rand(len(x), device=x.device))


def white_noise(x):
    port = torch_audiomentations.AddColoredNoise(10, 30, 0, 0, p=1, sample_rate=RATE, output_type="tensor")
    peers = {
        "torchaudio": lambda x: add_noise(x, torch.randn_like(x)),
        "torch-audiomentations": lambda x: port(x[:, None]),
    }
    return Subject(gb.augment.Noise(), x, peers | item_by_item(audiomentations.AddGaussianSNR(10, 30, p=1)))


def recorded_noise(x):
    sounds = torch.randn(3, x.shape[1] + 10 * RATE, device=x.device)
    stretches, items = sounds.unfold(1, x.shape[1], 1), x.shape[:1]
    peers = {"torchaudio": lambda x: add_noise(x, stretches[torch.randint(3, items), torch.randint(10 * RATE, items)])}
    theirs = audiomentations.AddBackgroundNoise(as_files(sounds), 10, 30, p=1)
    return Subject(gb.augment.Noise(recordings=sounds), x, peers | item_by_item(theirs))


def room(x):
    """Responses of 0.5 s. The torch peers get them already in memory, and do not restore the level."""
    responses = torch.randn(8, RATE // 2, device=x.device) * torch.logspace(0, -3, RATE // 2, device=x.device)

    def with_(convolve, x):
        return convolve(x[:, None], responses[torch.randint(8, x.shape[:1]), None])[..., : x.shape[1]]

    peers = {
        "torchaudio": partial(with_, torchaudio.functional.fftconvolve),
        "torch-audiomentations": partial(with_, port_convolve),
    }
    theirs = audiomentations.ApplyImpulseResponse(as_files(responses), p=1)
    return Subject(gb.augment.Room(responses), x, peers | item_by_item(theirs))


def features(x):
    return torch.randn(len(x), 80, 1 + x.shape[1] // 160, device=x.device)


def spec_augment(x):
    peers = {"torchaudio": torchaudio.transforms.SpecAugment(2, 10, 2, 12)}
    return Subject(gb.augment.SpecAugment(frequency_width=12, time_width=10), features(x), peers)


def spectrogram_blur(x):
    """One pass along each axis."""
    return Subject(gb.augment.SpectrogramBlur(), features(x), floor=passes(features(x), 2))


def mixing(x, kind):
    return Subject(kind(), x, floor=passes(x)) if len(x) > 1 else None


SUBJECTS = {
    "Noise, white": white_noise,
    "Noise, recorded": recorded_noise,
    "Room": room,
    "SpecAugment": spec_augment,
    "SpectrogramBlur": spectrogram_blur,
    "Blur": lambda x: Subject(gb.augment.Blur(RATE), x, floor=stfts(x, 2)),
    "Mixup": partial(mixing, kind=gb.augment.Mixup),
    "CutMix": partial(mixing, kind=gb.augment.CutMix),
}


def cases(device):
    x = torch.randn(32, 16_000, device=device)
    for name in ("Noise, white", "Noise, recorded", "Room", "SpecAugment"):
        yield SUBJECTS[name](x).case(f"{name}, 32 × 1 s", 2)
