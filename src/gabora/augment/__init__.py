"""Operators that act between analysis and synthesis, and random augmentations for training."""

from gabora.augment.augmentation import Augmentation, Report
from gabora.augment.blurring import blur, gaussian_kernel
from gabora.augment.blurs import Blur, SpectrogramBlur
from gabora.augment.composition import Compose, OneOf
from gabora.augment.deep_filtering import deep_filter
from gabora.augment.localisation import localise, localised_signals
from gabora.augment.masking import SpecAugment
from gabora.augment.mixing import CutMix, Mixup
from gabora.augment.noise import Noise
from gabora.augment.room import Room

__all__ = [
    "Augmentation",
    "Blur",
    "Compose",
    "CutMix",
    "Mixup",
    "Noise",
    "OneOf",
    "Report",
    "Room",
    "SpecAugment",
    "SpectrogramBlur",
    "blur",
    "deep_filter",
    "gaussian_kernel",
    "localise",
    "localised_signals",
]
