"""The size of a frame's coefficients, raised to a power."""

import math
from collections.abc import Callable
from typing import Any

from torch import Tensor, nn

from gabora.dsp import fourier
from gabora.frames.frame import Frame
from gabora.frames.stft import STFT


class Spectrogram(nn.Module):
    """`|frame(x)| ** power`, from `(..., time)` to `(..., frequency, time)`.

    Over an STFT it has torchaudio's and librosa's column count: nothing is inverted here, so the further column that
    `cover_tail` may add is left out.

    Args:
        frame: An `STFT`, `ConstantQ` or any other frame whose rows share one hop. It may be learnable.
        power: 2 for power, 1 for magnitude, or any other positive exponent.
        compression: A module to apply last, such as `Log()`, `Decibels()` or `PCEN()`.

    Example:
        >>> import torch
        >>> Spectrogram(STFT(n_fft=400, hop_length=160))(torch.randn(3, 16000)).shape
        torch.Size([3, 201, 101])
    """

    def __init__(self, frame: Frame, power: float = 2.0, *, compression: nn.Module | None = None) -> None:
        super().__init__()
        if not isinstance(frame, Frame):
            raise ValueError(f"A spectrogram needs a frame, such as STFT(n_fft=1024), not {type(frame).__name__}.")
        if not 0 < power < math.inf:
            raise ValueError(f"power={power} is not a positive exponent. Use 2 for power or 1 for magnitude.")
        self.frame: Any = frame
        self.power, self.compression = float(power), compression

    @property
    def sample_rate(self) -> float | None:
        """In hertz."""
        return self.frame.sample_rate

    @property
    def frequencies(self) -> Tensor:
        """The frequency of each row in hertz."""
        return self.frame.frequencies

    def times(self, length: int) -> Tensor:
        """The centre of each column in seconds, for a signal of `length` samples."""
        times = self.frame.times(length)
        return times[: self.frame.lattice.count(length)] if isinstance(self.frame, STFT) else times

    def forward(self, x: Tensor, lengths: Tensor | None = None) -> Tensor:
        """Transform `(..., time)`. Given each item's length in samples, `(...)`, the compression skips its padding."""
        features = self._uncompressed(x)
        if self.compression is None:
            return features
        return compress(self.compression, features, lengths, self, x.shape[-1])

    def magnitude(self, x: Tensor) -> Tensor:
        """The picture on a linear scale, without the compression."""
        return raised(self._uncompressed(x), 1 / self.power)

    def arguments(self) -> dict[str, Any]:
        """The arguments that rebuild this module as it was before any training."""
        return {"frame": self.frame, "power": self.power, "compression": self.compression}

    def extra_repr(self) -> str:
        """The main settings, as `print` shows them."""
        return f"power={self.power:g}"

    def _uncompressed(self, x: Tensor) -> Tensor:
        if isinstance(self.frame, STFT):
            return self._map(x, lambda c: raised(c, self.power))
        c = self.frame(x)
        if not isinstance(c, Tensor):
            raise ValueError("A spectrogram needs one hop for all its rows, and this frame has a hop for each band.")
        return raised(c, self.power)

    def _map(self, x: Tensor, function: Callable[[Tensor], Tensor]) -> Tensor:
        """`STFT.map`, with `torch.stft`'s column count."""
        stft = self.frame
        features = stft.map(x, function)
        count = stft.lattice.count(x.shape[-1])
        return features if features.shape[-1] == count else features[..., :count]


def raised(c: Tensor, exponent: float) -> Tensor:
    """`|c| ** exponent`, with a finite gradient where `c` is zero."""
    if exponent == 2:
        return fourier.power(c)
    size = fourier.modulus(c)
    if exponent == 1:
        return size
    if exponent > 1 or not size.requires_grad:
        return size**exponent
    zero = size == 0
    return (size + zero) ** exponent * ~zero


def compress(compression: nn.Module, features: Tensor, lengths: Tensor | None, axes: Any, length: int) -> Tensor:
    """Compress what the module `axes` made of signals that were padded from `lengths` to `length` samples."""
    if lengths is None:
        return compression(features)
    centres = axes.times(length).detach().to(lengths.device) * (axes.sample_rate or 1)
    return compression(features, lengths=(centres < lengths[..., None] + 0.5).sum(-1))
