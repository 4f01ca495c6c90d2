"""What a frozen front-end is made of: stages that act along the last axis, each knowing how far it looks."""

import math
from abc import ABC, abstractmethod
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import conv1d, max_pool2d, pad

from gabora.dsp.correlation import real_rows
from gabora.dsp.segments import mirror_images
from gabora.features.compression import PCEN, item_peak, normalised
from gabora.features.mel_filterbank import MelFilterbank
from gabora.frames.filterbank import Filterbank


class Reach(NamedTuple):
    """Column i depends on no input but that from `i * hop - before` to `i * hop + after`."""

    hop: float
    before: int
    after: int

    @classmethod
    def of_kernel(cls, span: int, stride: int, padding: tuple[int, int], pad_mode: str) -> "Reach":
        """That of a convolution or a pooling."""
        if pad_mode == "circular":
            raise ValueError(
                "Circular padding joins the end of a signal to its start, and a stream keeps only its latest samples. "
                f"Pad with zeros: for a Filterbank, padding=(0, {span - 1}) changes only the last columns."
            )
        mirrored = max(padding) if pad_mode == "reflect" else 0
        return cls(stride, max(padding[0], mirrored), max(span - 1 - padding[0], mirrored))


class Stage(nn.Module, ABC):
    """A step along time, from `(..., time)` to `(..., column)`."""

    @abstractmethod
    def reach(self) -> Reach:
        """How far a column looks. Raises a ValueError, with the remedy, if a stream could not keep up with it."""

    def excerpt(self, x: Tensor, origin: int, first: int, stop: int | None) -> Tensor:
        """Columns `first` to `stop` of a signal, from a part `x` that begins at `origin` and holds all they reach.

        With a whole hop, `origin` is a multiple of it. Without `stop`, the signal ends where `x` does.
        """
        skipped = origin // int(self.reach().hop)
        return self(x)[..., first - skipped : None if stop is None else stop - skipped]


class Correlation(Stage):
    """A `Filterbank`. Complex filters give their real rows and then their imaginary rows."""

    filters: Tensor

    def __init__(self, bank: Filterbank) -> None:
        super().__init__()
        self.register_buffer("filters", real_rows(bank.filters)[:, None].double())
        self.stride, self.dilation, self.span = bank.stride, bank.dilation, bank.span
        self.padding, self.pad_mode = bank.padding, bank.pad_mode

    def forward(self, x: Tensor) -> Tensor:
        """Transform `(..., time)` into `(..., row, column)`."""
        *batch, length = x.shape
        x = x.reshape(-1, 1, length)
        if self.padding is None:
            period = (length + self.stride - 1) // self.stride * self.stride
            steps = torch.arange(period - self.stride + self.span, device=x.device)
            x = pad(x, (0, self.stride)).index_select(-1, steps % steps.new_full((), period))
        else:
            x = pad(x, self.padding, self.pad_mode)
        c = conv1d(x, self.filters, stride=self.stride, dilation=self.dilation)
        return c.reshape(*batch, *c.shape[1:])

    def reach(self) -> Reach:
        """How far a column looks."""
        return Reach.of_kernel(
            self.span, self.stride, self.padding or (0, 0), self.pad_mode if self.padding else "circular"
        )


class AveragedPower(Stage):
    """A `MelFilterbank`, before its compression."""

    filters: Tensor
    windows: Tensor

    def __init__(self, bank: MelFilterbank) -> None:
        super().__init__()
        self.register_buffer("filters", real_rows(bank.filters)[:, None])
        self.register_buffer("windows", bank.averaging_windows[:, None])
        self.hop, self.stride, self.side = bank.hop, bank.stride, bank.reach
        stft = bank.mel.frame
        self.margin, self.odd = stft.n_fft // 2 if stft.pad_mode == "reflect" else 0, stft.n_fft % 2

    def forward(self, x: Tensor) -> Tensor:
        """Transform `(..., time)` into `(..., band, column)`."""
        *batch, length = x.shape
        x, zeros = x.reshape(-1, 1, length), self.side - self.margin
        x = extended(x, self.margin, (zeros, zeros + 1 - self.odd))
        real, imag = conv1d(x, self.filters, stride=self.stride).square().chunk(2, 1)
        c = conv1d(real + imag, self.windows, stride=self.hop // self.stride, groups=len(self.windows))
        return c.reshape(*batch, *c.shape[1:])

    def reach(self) -> Reach:
        """How far a column looks."""
        return Reach(self.hop, self.side, self.side)


class Size(nn.Module):
    """`|c| ** exponent`, from rows that are real, or are real parts and then imaginary parts."""

    def __init__(self, exponent: float, *, paired: bool) -> None:
        super().__init__()
        self.exponent, self.paired = exponent, paired

    def forward(self, c: Tensor) -> Tensor:
        """Transform `(..., row, time)`."""
        squares = c * c
        if self.paired:
            squares = squares.unflatten(-2, (2, -1)).sum(-3)
        return squares if self.exponent == 2 else squares ** (self.exponent / 2)


class Bands(nn.Module):
    """Weighted sums of rows."""

    weights: Tensor

    def __init__(self, weights: Tensor) -> None:
        super().__init__()
        self.register_buffer("weights", weights)

    def forward(self, features: Tensor) -> Tensor:
        """Sum `(..., frequency, time)` into `(..., band, time)`."""
        return self.weights @ features


class MaxPool(nn.MaxPool1d):
    """`nn.MaxPool1d` by way of two dimensions. Torch's own fixes the length when it is exported."""

    def forward(self, input: Tensor) -> Tensor:
        """Pool along the last axis."""
        kernel, stride, padding, dilation = (
            (rows, size if isinstance(size, int) else size[0])
            for rows, size in ((1, self.kernel_size), (1, self.stride), (0, self.padding), (1, self.dilation))
        )
        return max_pool2d(input[..., None, :], kernel, stride, padding, dilation, self.ceil_mode)[..., 0, :]


class Normalisation(nn.Module):
    """A `PCEN`, whose smoother takes the same steps at every length, and can go on from where it stopped."""

    settings: Tensor

    def __init__(self, pcen: PCEN) -> None:
        super().__init__()
        settings = (pcen.smoothing, pcen.gain, pcen.bias, pcen.exponent)
        self.register_buffer("settings", torch.stack([setting(torch.float64) for setting in settings]))
        self.floor, self.reference = pcen.floor, pcen.reference
        # After so many columns, the weight of a value is below the least number that float32 holds.
        self.memory = -math.log(torch.finfo(torch.float32).tiny) / float(self.settings[0].min())

    def forward(self, features: Tensor) -> Tensor:
        """Compress `(..., frequency, time)`."""
        energy = features / (self.reference or item_peak(features, None, self.floor))
        return self._compress(energy, self._smooth(energy, energy[..., :1], self.memory))

    def resume(self, features: Tensor, level: Tensor | None) -> tuple[Tensor, Tensor]:
        """Compress the columns that follow those which left the smoother at `level`. Also gives its new level."""
        energy = features / (self.reference or 1)
        exact = energy.double()  # a level that is rounded at every column would drift
        smooth = self._smooth(exact, exact[..., :1] if level is None else level, min(self.memory, exact.shape[-1]))
        return self._compress(energy, smooth.to(energy)), smooth[..., -1:].clone()

    def _smooth(self, energy: Tensor, level: Tensor, memory: float) -> Tensor:
        """Each pass doubles the number of earlier columns that are summed."""
        smoothing = self.settings[0].to(energy)
        rate = (1 - smoothing).clamp_min(torch.finfo(torch.float32).tiny).log()
        total = torch.cat([torch.zeros_like(level), level, smoothing * energy], -1)
        steps = torch.arange(total.shape[-1], device=total.device)
        for lag in (2**k for k in range(int(memory).bit_length())):
            total = total + (rate * lag).exp() * total.index_select(-1, (steps - lag).clamp_min(0))
        return total[..., 2:]

    def _compress(self, energy: Tensor, smooth: Tensor) -> Tensor:
        return normalised(energy, smooth + self.floor, *self.settings[1:])


def extended(x: Tensor, margin: int, zeros: tuple[int, int]) -> Tensor:
    """The signal with `margin` samples of its mirror image at each end, and zeros beyond those."""
    if margin:
        before, after = mirror_images(x.shape[-1], margin, x.device)
        x = torch.cat([x[..., before], x, x[..., after]], -1)
    return pad(x, zeros)
