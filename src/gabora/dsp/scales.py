"""Frequency scales: maps from hertz to a coordinate in which bands are evenly spaced, and back."""

import math
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor


class FrequencyScale(NamedTuple):
    """An increasing map from hertz, and its inverse."""

    from_hertz: Callable[[Tensor], Tensor]
    to_hertz: Callable[[Tensor], Tensor]

    def spaced(self, f_min: float, f_max: float, count: int) -> Tensor:
        """`count` frequencies from `f_min` to `f_max` that are evenly spaced on this scale, in float64."""
        low, high = self.from_hertz(torch.tensor([f_min, f_max], dtype=torch.float64)).tolist()
        return self.to_hertz(torch.linspace(low, high, count, dtype=torch.float64)).clamp(f_min, f_max)


_SLANEY_STEP = math.log(6.4) / 27

SCALES = {
    "linear": FrequencyScale(torch.clone, torch.clone),
    "log": FrequencyScale(torch.log2, torch.exp2),
    # HTK's formula, the default in torchaudio.
    "mel": FrequencyScale(lambda hz: 2595 * (1 + hz / 700).log10(), lambda mel: 700 * (10 ** (mel / 2595) - 1)),
    # Linear to 1 kHz and logarithmic above, the default in librosa.
    "slaney": FrequencyScale(
        lambda hz: 0.015 * hz.clamp_max(1000) + (hz.clamp_min(1000) / 1000).log() / _SLANEY_STEP,
        lambda mel: mel.clamp_max(15) / 0.015 * (_SLANEY_STEP * (mel - 15).clamp_min(0)).exp(),
    ),
    # The number of equivalent rectangular bandwidths below a frequency, after Glasberg and Moore.
    "erb": FrequencyScale(lambda hz: 21.4 * (1 + 0.00437 * hz).log10(), lambda erb: (10 ** (erb / 21.4) - 1) / 0.00437),
}


def frequency_scale(name: str) -> FrequencyScale:
    """The scale with this name. Keep the name in a module, not the scale, which cannot be pickled."""
    if name not in SCALES:
        raise ValueError(f"scale={name!r} is not known. Use one of {', '.join(SCALES)}.")
    return SCALES[name]
