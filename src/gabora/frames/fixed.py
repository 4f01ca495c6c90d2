"""The short cut for an STFT with one fixed window and a whole hop."""

from dataclasses import dataclass, field

import torch
from torch import Tensor

from gabora.dsp.blocks import CPU_VALUES
from gabora.dsp.windows import Window, segment_offsets


@dataclass(slots=True)
class Fixed:
    """Keeps the window, and transforms short clips directly: on those, the general path's bookkeeping would show.

    Attributes:
        longest_overhang: A last sample that lies further than this past the last centre gets another column.
    """

    window: Window
    n_fft: int
    win_length: float
    hop: int
    longest_overhang: float
    zero_padded: bool
    tapers: dict[tuple[torch.dtype, torch.device], Tensor] = field(default_factory=dict)

    def taper(self, x: Tensor) -> Tensor:
        """The window, made once for each precision and device."""
        key = x.dtype, x.device
        if key not in self.tapers:
            with torch.inference_mode(False):  # or it could not serve a later backward pass
                offsets = segment_offsets(self.n_fft, torch.float64)
                self.tapers[key] = self.window(offsets, offsets.new_tensor(self.win_length)).to(x.device, x.dtype)
        return self.tapers[key]

    def suits(self, x: Tensor) -> bool:
        """Whether `x` is a real signal that fits one block and needs no conversion or gradient."""
        return (
            self.zero_padded
            and (x.dtype is torch.float32 or x.dtype is torch.float64)
            and not x.requires_grad
            and x.ndim > 0
            and 0 < x.numel() * self.n_fft <= 2 * CPU_VALUES * self.hop
        )

    def transform(self, x: Tensor) -> Tensor:
        """`(..., time)` to `(..., frequency, time)`."""
        n_fft, hop = self.n_fft, self.hop
        overhang = (x.shape[-1] - n_fft % 2) % hop + n_fft % 2 - 1
        padded = torch.constant_pad_nd(x, (n_fft // 2, n_fft // 2 + hop * (overhang > self.longest_overhang)))
        return torch.fft.rfft(padded.unfold(-1, n_fft, hop) * self.taper(x)).mT
