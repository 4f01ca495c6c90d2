"""Noise at a given signal-to-noise ratio."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from gabora.augment.augmentation import Batch, Draws, ItemWise, Range, span
from gabora.augment.level import gain_to
from gabora.augment.sounds import Recordings, Sounds
from gabora.dsp.devices import send
from gabora.dsp.memory import allocate, out_for

_FEW_SAMPLES = 2**12
_HALF_STEP = torch.tensor(2**-16, dtype=torch.float32, device="cpu")


class Noise(ItemWise):
    """Add white or recorded noise. The ratio is exact for each item, and silence stays silent.

    Args:
        snr: The energy of the item over that of the noise, in decibels: a number, or a range to draw from.
        recordings: Noise at the signal's sample rate; Gaussian white noise by default. An item gets a random stretch
            of one, the same in all its channels and never all zeros. One that is too short is looped.
        p: The probability that an item is changed.

    Examples:
        >>> x = torch.randn(16000)
        >>> round(float(20 * (x.norm() / (Noise(snr=10)(x) - x).norm()).log10()), 3)
        10.0
    """

    def __init__(self, snr: Range = (10.0, 30.0), *, recordings: Recordings | None = None, p: float = 1.0) -> None:
        super().__init__(p=p)
        self.snr = span("snr", snr)
        self.sounds = None if recordings is None else Sounds("recordings", recordings)

    def change(self, batch: Batch) -> tuple[Tensor, Draws]:
        """Every item with its noise, and the draws: `snr`, and for recorded noise `recording` and `start`."""
        x, snr = batch.x, batch.uniform(*self.snr)
        noise, draws = (_white(x, batch.generator), {}) if self.sounds is None else _stretches(batch, self.sounds)
        noise = batch.trim(noise)
        gain = gain_to(noise, x) * batch.per_item(10 ** (snr / -20))
        return torch.addcmul(x, noise, gain, out=out_for(x, noise, gain)), {"snr": snr} | draws

    def arguments(self) -> dict[str, Any]:
        """The arguments that rebuild this module."""
        return {"snr": self.snr, "recordings": None if self.sounds is None else self.sounds.tolist(), "p": self.p}


def _white(like: Tensor, generator: torch.Generator | None) -> Tensor:
    """Gaussian noise of no particular level."""
    count = like.numel()
    if like.is_cpu and (count <= _FEW_SAMPLES or like.is_complex()):
        return like.new_empty(like.shape).normal_(generator=generator)
    seed = int(torch.randint(2**62, (), generator=generator, device="cpu").numpy())
    if not like.is_cpu:
        seeded = None if like.is_meta else torch.Generator(like.device).manual_seed(seed)
        return like.new_empty(like.shape).normal_(generator=seeded)
    # torch's CPU generator would take most of the time. This one gives the bits for four samples in one quick step:
    # 65,536 quantiles of the Gaussian, which reach 4.3 standard deviations.
    bits = torch.from_numpy(np.random.SFC64(seed).random_raw(-(-count // 4)).view(np.int16)[:count])
    steps = allocate(_HALF_STEP, (count,)).copy_(bits)
    uniform = torch.add(_HALF_STEP, steps, alpha=2**-15, out=steps)  # strictly between -1 and 1
    return uniform.erfinv_().view(like.shape).to(like.dtype)


def _stretches(batch: Batch, sounds: Sounds) -> tuple[Tensor, Draws]:
    x, numbers = batch.x, batch.below(len(sounds))
    sizes, needed = sounds.sizes[numbers], np.maximum(batch.sizes, 1)
    starts = sounds.audible(numbers, batch.below(np.where(sizes >= needed, sizes - needed + 1, sizes)), needed)
    noise = send(sounds.looped(numbers, starts, x.shape[-1]), x.device, x.dtype)
    if x.ndim > 2:
        noise = noise.view(len(x), *[1] * (x.ndim - 2), -1).expand_as(x)
    return noise, {"recording": numbers, "start": starts}
