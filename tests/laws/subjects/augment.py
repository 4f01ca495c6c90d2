import torch

import gabora as gb
from gabora.augment import Blur, Compose, CutMix, Mixup, Noise, OneOf, Room, SpecAugment, SpectrogramBlur
from tests.laws.subject import Subject


def sounds():
    generator = torch.Generator().manual_seed(2)
    return [torch.randn(size, generator=generator) for size in (40, 90, 500)]


def after_stft(augmentation):
    return Compose([gb.STFT(32, 4), augmentation])


MODES = {
    "blur": lambda n: Blur(1000),
    "blur-absolute": lambda n: Blur(1000, phase="absolute", keep_level=False),
    "blur-twisted": lambda n: Blur(1000, phase="twisted", n_fft=30, hop_length=7),
    "white-noise": lambda n: Noise(),
    "recorded-noise": lambda n: Noise(recordings=sounds(), p=0.8),
    "room": lambda n: Room(sounds()),
    "spec-augment": lambda n: after_stft(SpecAugment()),
    "spectrogram-blur": lambda n: after_stft(SpectrogramBlur()),
    # Mixing copies of one signal changes nothing, so noise first makes them differ.
    "mixup": lambda n: Compose([Noise(), Mixup()]),
    "cutmix": lambda n: Compose([Noise(), CutMix()]),
    "one-of": lambda n: OneOf([Blur(1000), Noise(), Room(sounds())], weights=(2, 1, 1)),
}

SUBJECTS = [Subject(f"augment-{name}", make, random=True) for name, make in MODES.items()]
