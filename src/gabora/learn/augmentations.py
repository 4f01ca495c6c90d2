"""The augmentations that can be asked for by name."""

from collections.abc import Callable

import torch

from gabora.augment import Augmentation, Blur, CutMix, Mixup, Noise, Room, SpecAugment, SpectrogramBlur
from gabora.learn.names import check_name

_SHARE = 0.5  # of the clips that each one changes, so that training also sees clips as they will be tested
_BLUR_RATE = 8000  # below this, a blur keeps its size in samples, not in seconds


def augmentations(name: str, *, sample_rate: float, n_classes: int) -> list[Augmentation]:
    """The steps of a name such as `"noise"` or `"blur+specaugment"`. `"none"` has none."""
    for part in (parts := name.split("+")):
        check_name("augmentation", part, ["none", *AUGMENTATIONS])
    return [AUGMENTATIONS[part](sample_rate, n_classes) for part in parts if part != "none"]


def _rooms(sample_rate: float) -> Room:
    """Simulated rooms: a direct sound, then noise of as much energy that decays by 60 dB in 0.1 to 0.6 s."""
    generator, responses = torch.Generator().manual_seed(0), []
    for seconds in torch.linspace(0.1, 0.6, 16).tolist():
        length = max(2, round(seconds * sample_rate))
        tail = torch.randn(length, generator=generator) * torch.logspace(0, -3, length)
        responses.append(torch.cat([torch.ones(1), tail / tail.norm()]))
    return Room(responses, p=_SHARE)


AUGMENTATIONS: dict[str, Callable[[float, int], Augmentation]] = {
    "noise": lambda rate, classes: Noise(p=_SHARE),
    "blur": lambda rate, classes: Blur(max(rate, _BLUR_RATE), p=_SHARE),
    "room": lambda rate, classes: _rooms(rate),
    "mixup": lambda rate, classes: Mixup(n_classes=classes, p=_SHARE),
    "specaugment": lambda rate, classes: SpecAugment(p=_SHARE),
    "spectrogram-blur": lambda rate, classes: SpectrogramBlur(p=_SHARE),
    "cutmix": lambda rate, classes: CutMix(box=True, n_classes=classes, p=_SHARE),
}
