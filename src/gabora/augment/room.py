"""Reverberation from recorded impulse responses."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from gabora.augment.augmentation import Batch, Draws, ItemWise
from gabora.augment.level import gain_to
from gabora.augment.sounds import Recordings, Sounds
from gabora.dsp.convolution import Convolution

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
        self._delays = [int(sound.abs().argmax()) if align else 0 for sound in self.sounds.tolist()]
        self._last: tuple[object, Convolution] | None = None

    def change(self, batch: Batch) -> tuple[Tensor, Draws]:
        """Every item in its room, and the draw: `response`."""
        x, length = batch.x, batch.x.shape[-1]
        numbers = batch.below(len(self.sounds))
        if len(self.sounds) <= len(x) and len(self.sounds) * length <= _KEPT_VALUES:  # a batch draws most of them
            key, which = (x.ndim, length, x.dtype, x.device), numbers
            if self._last is None or self._last[0] != key:
                with torch.inference_mode(False):  # or they could not serve a later backward pass
                    self._last = key, self._convolution(range(len(self.sounds)), x)
            convolution = self._last[1]
        else:
            used, which = numbers.unique(return_inverse=True)
            convolution = self._convolution(used.tolist(), x)
        y = batch.trim(convolution(x, which.to(x.device, non_blocking=True)))
        return y * gain_to(y, x) if self.keep_level else y, {"response": numbers}

    def _convolution(self, numbers: Iterable[int], x: Tensor) -> Convolution:
        rooms, length = [(self.sounds[number], self._delays[number]) for number in numbers], x.shape[-1]
        # Taps further from the peak than the signal is long cannot reach any sample that is kept.
        before = min(length - 1, max(delay for _, delay in rooms))
        after = min(length, max(len(sound) - delay for sound, delay in rooms))
        taps = torch.stack([pad(sound, (before - delay, after + delay - len(sound))) for sound, delay in rooms])
        taps = taps.to(x.device, x.dtype).view(len(rooms), *[1] * (x.ndim - 2), -1)
        return Convolution(taps, length, delay=before)

    def arguments(self) -> dict[str, Any]:
        """The arguments that rebuild this module."""
        return {"responses": self.sounds.tolist(), "align": self.align, "keep_level": self.keep_level, "p": self.p}
