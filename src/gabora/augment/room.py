"""Reverberation from recorded impulse responses."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from gabora.augment.augmentation import Batch, Draws, ItemWise, Values
from gabora.augment.level import at_level_of
from gabora.augment.sounds import Recordings, Sounds
from gabora.dsp.convolution import Convolution
from gabora.dsp.devices import send

_KEPT_VALUES = 2**22


class Room(ItemWise):
    """Convolve each item with one of some impulse responses. The length stays, so the last echoes are cut.

    Args:
        responses: Impulse responses at the signal's sample rate. All of an item's channels get the same one.
        align: Put each response's peak at time zero, so that sounds stay where their labels say they are.
        keep_level: Give each item the energy that it had.
        p: The probability that an item is changed.

    Examples:
        >>> response = torch.randn(4000) * torch.logspace(0, -3, 4000)
        >>> Room([response])(torch.randn(4, 16000)).shape
        torch.Size([4, 16000])
    """

    def __init__(self, responses: Recordings, *, align: bool = True, keep_level: bool = True, p: float = 1.0) -> None:
        super().__init__(p=p)
        self.sounds, self.align, self.keep_level = Sounds("responses", responses), align, keep_level
        self._delays = np.array([int(sound.abs().argmax()) if align else 0 for sound in self.sounds.tolist()])
        self._last: tuple[object, Convolution] | None = None

    def change(self, batch: Batch) -> tuple[Tensor, Draws]:
        """Every item in its room, and the draw: `response`."""
        x, length = batch.x, batch.x.shape[-1]
        numbers = batch.below(len(self.sounds))
        if len(self.sounds) <= len(x) and len(self.sounds) * length <= _KEPT_VALUES:  # a batch draws most of them
            key = x.ndim, length, x.dtype, x.device
            if self._last is None or self._last[0] != key:
                with torch.inference_mode(False):  # or they could not serve a later backward pass
                    self._last = key, self._convolution(np.arange(len(self.sounds)), x)
            y = self._last[1](x, send(numbers, x.device))
        else:
            y = self._convolution(numbers, x)(x)
        y = batch.trim(y)
        return at_level_of(y, x) if self.keep_level else y, {"response": numbers}

    def _convolution(self, numbers: Values, x: Tensor) -> Convolution:
        delays, length = self._delays[numbers], x.shape[-1]
        tails = self.sounds.sizes[numbers] - delays
        # Taps further from the peak than the signal is long cannot reach any sample that is kept.
        before, after = min(length - 1, int(delays.max())), min(length, int(tails.max()))
        taps = send(self.sounds.looped(numbers, delays - before, before + after), x.device, x.dtype)
        if len(numbers) > 1:  # some have been looped to the length of others
            lags = torch.arange(-before, after, device=x.device)
            taps = taps * ((lags >= send(-delays[:, None], x.device)) & (lags < send(tails[:, None], x.device)))
        return Convolution(taps.view(len(numbers), *[1] * (x.ndim - 2), -1), length, delay=before)

    def arguments(self) -> dict[str, Any]:
        """The arguments that rebuild this module."""
        return {"responses": self.sounds.tolist(), "align": self.align, "keep_level": self.keep_level, "p": self.p}
